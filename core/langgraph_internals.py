"""Every private name of LangGraph and its SDK that Stepwell uses, and why no public one will do.

Check each of them when LangGraph's version bound is raised.
"""

# These imports are for other modules to use.
# ruff: noqa: F401
# mypy: implicit-reexport

from typing import TYPE_CHECKING, Any

# Where a running task's config holds its checkpointer, its id, the answers to its interrupts, its
# graph's state, and the stream and runtime of a parent graph. Also three markers in stored writes.
from langgraph._internal._constants import (
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_READ,
    CONFIG_KEY_RESUME_MAP,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_SCRATCHPAD,
    CONFIG_KEY_STREAM,
    CONFIG_KEY_TASK_ID,
    NO_WRITES,
    NULL_TASK_ID,
    RESUME,
)

# A node with a blocking and an async form, which is neither traced nor sent to a worker thread.
from langgraph._internal._runnable import RunnableCallable

# To read a saver's rows: the types that are safe to make, and a delta channel's value.
from langgraph.checkpoint.serde._msgpack import SAFE_MSGPACK_TYPES
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.graph import START
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel

# The callbacks behind the `messages` and `tools` stream modes, to catch events as they are emitted.
from langgraph.pregel._messages import StreamMessagesHandler

# Tells from a checkpoint's writes whether a task has finished, or waits at an interrupt.
from langgraph.pregel._task_status import TaskStatus, read_task_statuses
from langgraph.pregel._tools import StreamToolCallHandler
from langgraph.pregel._write import ChannelWrite, ChannelWriteTupleEntry
from langgraph.typing import ContextT, InputT, OutputT, StateT

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from langgraph.store.base import BaseStore
    from langgraph_sdk.runtime import AccessContext

DeltaSnapshot = _DeltaSnapshot


class DurableGraph(CompiledStateGraph[StateT, ContextT, InputT, OutputT]):
    """Stores each step before it starts the next, whoever supplies the checkpointer.

    LangGraph's default lets the two overlap, so a crash could repeat a call with side effects.
    Only `_defaults` knows whether a run has a checkpointer, which may be a parent graph's.
    """

    def _defaults(self, *args: Any, **options: Any) -> Any:
        *others, checkpointer, store, cache, durability = super()._defaults(*args, **options)
        if checkpointer and durability == "async":
            durability = "sync"
        return *others, checkpointer, store, cache, durability


def write_with_input(
    graph: CompiledStateGraph[StateT, ContextT, InputT, OutputT],
    writes: "Callable[[object], Sequence[tuple[str, object]]]",
) -> None:
    """Write to the state together with each input. A node for that would cost a step."""
    graph.nodes[START].writers.append(ChannelWrite((ChannelWriteTupleEntry(writes),)))


def allow_unsaved_subgraphs() -> None:
    """Let a graph with `checkpointer=False` run inside one whose durability is `sync`.

    It inherits that, and would wait for the saving of a checkpoint that nobody saves. The graph
    may be any object that a node calls, so this has to be done to the class.
    """
    Pregel._defaults = _defaults_unless_unsaved  # type: ignore[method-assign]


_stock_defaults = Pregel._defaults


def _defaults_unless_unsaved(self: Any, *args: Any, **options: Any) -> Any:
    *others, checkpointer, store, cache, durability = _stock_defaults(self, *args, **options)
    if not checkpointer and options.get("durability") is None:
        durability = "async"
    return *others, checkpointer, store, cache, durability


def server_runtime(
    purpose: "AccessContext", store: "BaseStore", context: object, user: Any
) -> object:
    """What a graph factory is given. The SDK's public `ServerRuntime` is only a union of these."""
    from langgraph_sdk.runtime import _ExecutionRuntime, _ReadRuntime

    if purpose == "threads.create_run":
        return _ExecutionRuntime(access_context=purpose, store=store, context=context, user=user)
    return _ReadRuntime(access_context=purpose, store=store, user=user)
