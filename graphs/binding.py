"""Fitting plain node and router functions to LangGraph, for async and blocking callers alike."""

import asyncio
import functools
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from langgraph._internal._constants import CONFIG_KEY_DURABILITY
from langgraph._internal._runnable import RunnableCallable
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime
from langgraph.types import Checkpointer

from stepwell.nodes.kit import Kit, LazyKit
from stepwell.state import Update

Node = Callable[[Any, Kit], Coroutine[Any, Any, Update]]


def bind(node: Node, kit: LazyKit) -> RunnableCallable:
    """Give a node its kit, narrowed by the run's context."""

    async def run(state: Any, runtime: Runtime[Any]) -> Update:
        return await node(state, (await kit.get()).narrowed(runtime.context))

    def run_blocking(state: Any, runtime: Runtime[Any]) -> Update:
        return asyncio.run_coroutine_threadsafe(run(state, runtime), _side_loop()).result()

    return RunnableCallable(run_blocking, run, name=node.__name__, trace=False)


def router(choose: Callable[[Any], Any]) -> RunnableCallable:
    """LangGraph would send a plain function to a worker thread, and trace it."""

    async def choose_here(state: Any) -> Any:
        return choose(state)

    return RunnableCallable(choose, choose_here, name=choose.__name__, trace=False)


def compile_durably(
    graph: StateGraph[Any, Any, Any, Any], name: str, checkpointer: Checkpointer
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """By default LangGraph starts a step before the last is stored, and a crash could repeat it."""
    compiled = graph.compile(checkpointer, name=name)
    if not checkpointer:
        return compiled
    return compiled.with_config(configurable={CONFIG_KEY_DURABILITY: "sync"})


@functools.cache
def _side_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="stepwell-nodes", daemon=True).start()
    return loop
