"""Fitting plain node and router functions to LangGraph, for async and blocking callers alike."""

import asyncio
import atexit
import functools
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime
from langgraph.types import Checkpointer

from stepwell.graphs.delegation import mark_delegated
from stepwell.langgraph_internals import DurableGraph, RunnableCallable, write_with_input
from stepwell.nodes.calls.stored import is_blocking_run
from stepwell.nodes.kit import Kit, LazyKit
from stepwell.state import Context, Input, Output, State, Update, blank_outcome, total_usage

T = TypeVar("T")


def bind(node: Callable[[T, Kit], Awaitable[Update]], kit: LazyKit) -> RunnableCallable:
    """Give a node its kit, narrowed by the run's context."""

    async def run(state: T, runtime: Runtime[Context], *, is_blocking: bool = False) -> Update:
        is_blocking_run.set(is_blocking)
        return await node(state, (await kit.get()).narrowed(runtime.context))

    def run_blocking(state: T, runtime: Runtime[Context]) -> Update:
        work = run(state, runtime, is_blocking=True)
        return asyncio.run_coroutine_threadsafe(work, _side_loop()).result()

    return RunnableCallable(run_blocking, run, name=node.__name__, trace=False)


def router(choose: Callable[[State], object]) -> RunnableCallable:
    """LangGraph would send a plain function to a worker thread, and trace it."""

    async def choose_here(state: State) -> object:
        return choose(state)

    return RunnableCallable(choose, choose_here, name=choose.__name__, trace=False)


class AgentGraph(DurableGraph[State, Context, Input, Output]):
    """Marks the input that a parent graph's model wrote."""

    def stream(self, input: object, *args: Any, **options: Any) -> Any:
        return super().stream(mark_delegated(input), *args, **options)

    def astream(self, input: object, *args: Any, **options: Any) -> Any:
        return super().astream(mark_delegated(input), *args, **options)


def compile_durably(
    graph: StateGraph[State, Context, Input, Output], name: str, checkpointer: Checkpointer
) -> CompiledStateGraph[State, Context, Input, Output]:
    compiled = graph.compile(checkpointer, name=name)
    compiled.__class__ = AgentGraph
    # Not in the first node, which writes nothing if it fails.
    write_with_input(compiled, _clear_outcome)
    return compiled


def _clear_outcome(graph_input: object) -> list[tuple[str, object]]:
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
