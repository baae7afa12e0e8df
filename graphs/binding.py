"""Fitting plain node and router functions to LangGraph, for async and blocking callers alike."""

import asyncio
import atexit
import functools
import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime
from langgraph.types import Checkpointer

from stepwell import langgraph_internals as internals
from stepwell.clock import current_zone
from stepwell.errors import ModelError
from stepwell.langgraph_internals import RunnableCallable
from stepwell.nodes.calls.stored import is_blocking_run
from stepwell.nodes.consulting.stopped import without_stopped_reply
from stepwell.nodes.kit import Kit, LazyKit
from stepwell.state import Context, Input, Output, State, Update, blank_outcome, total_usage
from stepwell.tools.web.provenance import as_delegated
from stepwell.turns import waiting_calls

T = TypeVar("T")


def bind(node: Callable[[T, Kit], Awaitable[Update]], kit: LazyKit) -> RunnableCallable:
    """Give a node its kit, narrowed by the run's context."""

    async def run(state: T, runtime: Runtime[Context], *, is_blocking: bool = False) -> Update:
        is_blocking_run.set(is_blocking)
        state, removals = without_stopped_reply(state)
        narrowed = (await kit.get()).narrowed(runtime.context)
        current_zone.set(narrowed.settings.timezone)
        if briefings := await narrowed.catalogue.briefings():
            narrowed = replace(narrowed, instructions=(*narrowed.instructions, *briefings))
        try:
            update = await node(state, narrowed)
        except ModelError:
            kit.note_model_fault()
            raise
        if removals:
            update["messages"] = [*removals, *update.get("messages", ())]
        return update

    def run_blocking(state: T, runtime: Runtime[Context]) -> Update:
        work = run(state, runtime, is_blocking=True)
        return asyncio.run_coroutine_threadsafe(work, _side_loop()).result()

    return RunnableCallable(run_blocking, run, name=node.__name__, trace=False)


def router(choose: Callable[[State], object]) -> RunnableCallable:
    """LangGraph would send a plain function to a worker thread, and trace it."""

    async def choose_here(state: State) -> object:
        return choose(state)

    return RunnableCallable(choose, choose_here, name=choose.__name__, trace=False)


class AgentGraph(internals.DurableGraph[State, Context, Input, Output]):
    """Marks the input that a parent graph's model wrote."""

    def stream(self, input: object, *args: Any, **options: Any) -> Any:
        return super().stream(_mark_delegated(input), *args, **options)

    def astream(self, input: object, *args: Any, **options: Any) -> Any:
        return super().astream(_mark_delegated(input), *args, **options)


def _mark_delegated(graph_input: object) -> Any:
    """A graph that starts while its parent's model waits for a call is serving that call."""
    if not isinstance(graph_input, dict) or not (given := graph_input.get("messages")):
        return graph_input
    if not waiting_calls(thread := _parents_thread()):
        return graph_input
    messages = convert_to_messages(given if isinstance(given, list) else [given])
    return graph_input | {"messages": [as_delegated(message, thread) for message in messages]}


def _parents_thread() -> Sequence[BaseMessage]:
    try:
        configurable = (var_child_runnable_config.get() or {})["configurable"]
        held = configurable[internals.CONFIG_KEY_READ]("messages")
    except KeyError:
        return ()
    return [m for m in held if isinstance(m, BaseMessage)] if isinstance(held, list) else ()


def compile_durably(
    graph: StateGraph[State, Context, Input, Output], name: str, checkpointer: Checkpointer
) -> CompiledStateGraph[State, Context, Input, Output]:
    compiled = graph.compile(checkpointer, name=name)
    compiled.__class__ = AgentGraph
    # Not in the first node, which writes nothing if it fails.
    internals.write_with_input(compiled, _clear_outcome)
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
