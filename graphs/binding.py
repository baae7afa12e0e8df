"""Fitting plain node and router functions to LangGraph, for async and blocking callers alike."""

import asyncio
import atexit
import functools
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from langgraph._internal._runnable import RunnableCallable
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel._write import ChannelWrite, ChannelWriteTupleEntry
from langgraph.runtime import Runtime
from langgraph.types import Checkpointer

from stepwell.graphs.delegation import mark_delegated
from stepwell.nodes.calls.stored import is_blocking_run
from stepwell.nodes.kit import Kit, LazyKit
from stepwell.state import Update, blank_outcome, total_usage

Node = Callable[[Any, Kit], Coroutine[Any, Any, Update]]


def bind(node: Node, kit: LazyKit) -> RunnableCallable:
    """Give a node its kit, narrowed by the run's context."""

    async def run(state: Any, runtime: Runtime[Any], *, is_blocking: bool = False) -> Update:
        is_blocking_run.set(is_blocking)
        return await node(state, (await kit.get()).narrowed(runtime.context))

    def run_blocking(state: Any, runtime: Runtime[Any]) -> Update:
        work = run(state, runtime, is_blocking=True)
        return asyncio.run_coroutine_threadsafe(work, _side_loop()).result()

    return RunnableCallable(run_blocking, run, name=node.__name__, trace=False)


def router(choose: Callable[[Any], Any]) -> RunnableCallable:
    """LangGraph would send a plain function to a worker thread, and trace it."""

    async def choose_here(state: Any) -> Any:
        return choose(state)

    return RunnableCallable(choose, choose_here, name=choose.__name__, trace=False)


class DurableGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """Stores each step before it starts the next, whoever supplies the checkpointer.

    LangGraph's default lets the two overlap, so a crash could repeat a call with side effects.
    """

    def stream(self, input: Any, *args: Any, **options: Any) -> Any:
        return super().stream(mark_delegated(input), *args, **options)

    def astream(self, input: Any, *args: Any, **options: Any) -> Any:
        return super().astream(mark_delegated(input), *args, **options)

    def _defaults(self, *args: Any, **options: Any) -> Any:
        *others, checkpointer, store, cache, durability = super()._defaults(*args, **options)
        if checkpointer and durability == "async":
            durability = "sync"
        return *others, checkpointer, store, cache, durability


def compile_durably(
    graph: StateGraph[Any, Any, Any, Any], name: str, checkpointer: Checkpointer
) -> CompiledStateGraph[Any, Any, Any, Any]:
    compiled = graph.compile(checkpointer, name=name)
    compiled.__class__ = DurableGraph
    # With the input, since a first node that fails writes nothing, and a node for it costs a step.
    compiled.nodes[START].writers.append(ChannelWrite((ChannelWriteTupleEntry(_clear_outcome),)))
    return compiled


def _clear_outcome(graph_input: object) -> list[tuple[str, Any]]:
    # LangGraph draws a graph by calling its writers with None, and hashes what they write.
    if graph_input is None:
        return []
    return [*blank_outcome().items(), ("intent", ""), ("keywords", []), ("usage", total_usage())]


@functools.cache
def _side_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="stepwell-nodes", daemon=True).start()
    # This closes the loop's connections.
    atexit.register(
        lambda: asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result()
    )
    return loop
