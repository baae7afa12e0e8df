"""A thread's state and history, and edits to them."""

import asyncio
import json
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, Literal, TypedDict, Unpack
from weakref import WeakValueDictionary

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START
from langgraph.types import PregelTask, StateSnapshot, StateUpdate

from stepwell.errors import StepwellError
from stepwell.runs.access.gate import Permit, Who, acting_for, auth_values
from stepwell.runs.catalog import Graph
from stepwell.runs.errors import Invalid, NotFound
from stepwell.runs.execution.attempt import write_claimed
from stepwell.runs.execution.claims import Result, describe_interrupt
from stepwell.runs.execution.queue import Queue, new_id
from stepwell.runs.execution.services import Services
from stepwell.runs.execution.state_repair import unvalidated
from stepwell.runs.records import Json, ThreadState
from stepwell.runs.requests.checks import with_checked_messages
from stepwell.runs.requests.edits import replacing
from stepwell.runs.requests.specs import address, to_command
from stepwell.runs.storage.checkpointer import Checkpointer
from stepwell.runs.storage.database import Transaction
from stepwell.runs.storage.history import undo_revision
from stepwell.runs.storage.journal import Claim, Superseded, Writer, insert_batches
from stepwell.runs.storage.outline import CheckpointLink, checkpoint_links
from stepwell.runs.storage.thread_rows import (
    ThreadRow,
    check_not_busy,
    lock_thread,
    permitted_thread,
)
from stepwell.runs.streaming.modes import checkpoint_of

_EMPTY = StateSnapshot({}, (), {"configurable": {}}, None, None, None, (), ())
_EDIT = "edit "
_EDIT_SECONDS = 10
_PAGE_BYTES = 4 * 2**20
_PAGE_STATES = 25


class _Past(TypedDict, total=False):
    """Which of a thread's states are wanted. `before` is a checkpoint's id."""

    limit: int
    before: str | None
    metadata: Json | None
    checkpoint: Json | None


def _describe(state: StateSnapshot) -> ThreadState:
    here = checkpoint_of(state.config) if state.created_at else None
    parent = checkpoint_of(state.parent_config)
    return {
        "values": state.values,
        "next": list(state.next),
        "tasks": [_describe_task(task) for task in state.tasks],
        "metadata": state.metadata,  # type: ignore[typeddict-item]
        "created_at": state.created_at,
        "checkpoint": here,
        "parent_checkpoint": parent,
        "interrupts": [describe_interrupt(interrupt) for interrupt in state.interrupts],
        "checkpoint_id": here["checkpoint_id"] if here else None,
        "parent_checkpoint_id": parent["checkpoint_id"] if parent else None,
    }


def _describe_task(task: PregelTask) -> Json:
    inner = task.state
    return {
        "id": task.id,
        "name": task.name,
        "path": task.path,
        "error": task.error,
        "interrupts": [describe_interrupt(interrupt) for interrupt in task.interrupts],
        "checkpoint": None if isinstance(inner, StateSnapshot) else checkpoint_of(inner),
        "state": _describe(inner) if isinstance(inner, StateSnapshot) else None,
        "result": task.result,
    }


def _config(thread: ThreadRow, checkpoint: Json | None = None) -> RunnableConfig:
    return {"configurable": {"thread_id": thread["thread_id"], **address(checkpoint)}}


class States:
    """A `checkpoint` argument holds any of `checkpoint_id`, `checkpoint_ns`, `checkpoint_map`."""

    def __init__(self, services: Services, queue: Queue) -> None:
        self._services = services
        self._database = services.database
        self._gate = services.gate
        self._queue = queue
        self._editing: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def _graph(
        self, permit: Permit, thread: ThreadRow, writer: Writer | None = None
    ) -> AsyncIterator[Graph]:
        """The thread's graph. What it raises was caused by the request or the thread's data."""
        services, owner = self._services, thread["owner"]
        metadata = json.loads(thread["metadata"])
        graph_id = metadata.get("graph_id")
        if not isinstance(graph_id, str):
            raise Invalid(
                "The thread has no graph yet: start a run, or set graph_id in its metadata."
            )
        config = json.loads(thread["config"])
        config["configurable"] = config.get("configurable", {}) | {
            "thread_id": thread["thread_id"],
            "graph_id": graph_id,
            "assistant_id": metadata.get("assistant_id"),
            **auth_values(permit),
        }
        purpose: Literal["threads.update", "threads.read"]
        purpose = "threads.update" if writer else "threads.read"
        store = services.store(owner)
        with acting_for(permit):
            try:
                async with services.catalog.open(graph_id, config, store, purpose) as graph:
                    yield services.bind(graph, owner, thread["id"], writer)
            except StepwellError:
                raise
            except Exception as error:
                cause = services.settings.redact(f"{type(error).__name__}: {error}")
                raise Invalid(cause) from error

    async def get(
        self, who: Who, thread_id: str, checkpoint: Json | None = None, *, subgraphs: bool = False
    ) -> ThreadState:
        permit = await self._gate.permit(who, "threads", "read", thread_id=thread_id)
        thread = await permitted_thread(self._database.reader, permit, thread_id)
        state = _EMPTY
        if thread["revision"]:
            async with self._graph(permit, thread) as graph:
                config = _config(thread, checkpoint)
                state = await unvalidated(graph).aget_state(config, subgraphs=subgraphs)
        _check_found(state, checkpoint)
        return _describe(state)

    async def branch(self, who: Who, thread_id: str, checkpoint_id: str) -> ThreadState:
        """The state as it would be read if the checkpoint were the latest: with unmerged writes."""
        permit = await self._gate.permit(who, "threads", "read", thread_id=thread_id)
        thread = await permitted_thread(self._database.reader, permit, thread_id)
        async with self._graph(permit, thread) as graph:
            assert isinstance(graph.checkpointer, Checkpointer)
            graph.checkpointer.head = checkpoint_id
            state = await unvalidated(graph).aget_state(_config(thread))
        _check_found(state, {"checkpoint_id": checkpoint_id})
        return _describe(state)

    async def links(self, who: Who, thread_id: str) -> list[CheckpointLink]:
        permit = await self._gate.permit(who, "threads", "read", thread_id=thread_id)
        thread = await permitted_thread(self._database.reader, permit, thread_id)
        return await checkpoint_links(self._database.reader, thread["id"])

    async def history(self, who: Who, thread_id: str, **query: Unpack[_Past]) -> list[ThreadState]:
        return [state async for state in self.stream_history(who, thread_id, **query)]

    async def stream_history(
        self, who: Who, thread_id: str, **query: Unpack[_Past]
    ) -> AsyncGenerator[ThreadState]:
        """States, newest first. LangGraph loads all that it is asked for, so ask for few."""
        permit = await self._gate.permit(who, "threads", "read", thread_id=thread_id)
        thread = await permitted_thread(self._database.reader, permit, thread_id)
        left, before, size = query.get("limit", 10), query.get("before"), 2
        while thread["revision"] and (size := min(size, left)) > 0:
            async with self._graph(permit, thread) as graph:
                states = unvalidated(graph).aget_state_history(
                    _config(thread, query.get("checkpoint")),
                    filter=query.get("metadata"),
                    before=_config(thread, {"checkpoint_id": before}),
                    limit=size,
                )
                page = deque([_describe(state) async for state in states])
            if len(page) == size:
                assert isinstance(graph.checkpointer, Checkpointer)
                fitting = size * _PAGE_BYTES // (graph.checkpointer.decoded_bytes + 1)
                left, before = left - size, page[-1]["checkpoint_id"]
                size = max(1, min(fitting, _PAGE_STATES))
            else:
                left = 0
            while page:
                yield page.popleft()

    async def update(
        self,
        who: Who,
        thread_id: str,
        values: Any,
        *,
        as_node: str | None = None,
        checkpoint: Json | None = None,
        replace: bool = False,
    ) -> Json:
        """Write a checkpoint as if the node had returned the values, and return its address.

        With `replace` no reducer runs, and with no node either, the same tasks come next.
        """
        steps = [[StateUpdate(values, as_node)]]
        return await self._edit(who, thread_id, steps, checkpoint, replace=replace)

    async def seed(self, who: Who, thread_id: str, supersteps: Sequence[Json]) -> None:
        """Apply steps of the form `{"updates": [{"values", "command", "as_node"}]}`."""
        steps = [[_update(update) for update in step["updates"]] for step in supersteps]
        await self._edit(who, thread_id, steps, None)

    async def _edit(
        self,
        who: Who,
        thread_id: str,
        steps: list[list[StateUpdate]],
        checkpoint: Json | None,
        *,
        replace: bool = False,
    ) -> Json:
        """An edit is a revision like a run's, except that a run may take the thread from it."""
        permit = await self._gate.permit(who, "threads", "update", thread_id=thread_id)
        token = f"{_EDIT}{self._database.worker} {new_id()}"
        async with self._editing.setdefault((permit.owner, thread_id), asyncio.Lock()):
            if address(checkpoint).get("checkpoint_id"):
                await self.get(permit, thread_id, checkpoint)
            thread = await self._claim(permit, thread_id, token)
            writer = self._services.writer(Claim(thread["id"], thread["revision"] + 1, token))
            try:
                async with self._graph(permit, thread, writer) as graph:
                    config = _config(thread, checkpoint)
                    if replace:
                        steps = [[await _as_replacement(steps[0][0], graph, config)]]
                    checked = [[_checked(update, graph) for update in step] for step in steps]
                    made = await unvalidated(graph).abulk_update_state(config, checked)
                    state = await graph.aget_state(_config(thread))
            except BaseException:
                await writer.close()
                with suppress(Superseded):
                    undo = partial(_undo_edit, writer.claim)
                    await write_claimed(self._services, writer.claim, undo)
                raise
            await self._publish(writer, Result.of("success", state, paused=True))
        return checkpoint_of(made) or {}

    async def _claim(self, permit: Permit, thread_id: str, token: str) -> ThreadRow:
        """Wait for another process's edit, unless it takes so long that it may have died."""
        ours: tuple[str, ...] = (f"{_EDIT}{self._database.worker}",)

        def is_in_use(thread: ThreadRow) -> bool:
            holder = thread["claim"] or ""
            return holder.startswith(_EDIT) and not holder.startswith(ours)

        async def claim(sql: Transaction) -> ThreadRow:
            thread = await permitted_thread(sql, permit, thread_id, lock=True)
            check_not_busy(thread)
            if not is_in_use(thread):
                revision = thread["revision"] + 1
                await sql.update("threads", thread["id"], claim=token, revision=revision)
            return thread

        seen, since = "", 0.0
        while is_in_use(thread := await self._database.write(claim)):
            if thread["claim"] != seen:
                seen, since = thread["claim"] or "", time.monotonic()
            elif time.monotonic() - since > _EDIT_SECONDS:
                ours += (seen,)
            await asyncio.sleep(0.01)
        return thread

    async def _publish(self, writer: Writer, result: Result) -> None:
        await writer.close()
        columns, batch = result.thread_columns(writer.encoder), writer.take()

        async def work(sql: Transaction) -> None:
            thread = await lock_thread(sql, writer.claim.thread)
            if thread is not None and thread["claim"] == writer.claim.token:
                await insert_batches(sql, [batch])
                await self._queue.advance(sql, thread, **columns)

        await self._database.write(work)


def _update(sent: Json) -> StateUpdate:
    values: Any = to_command(sent["command"]) if sent.get("command") else sent.get("values")
    return StateUpdate(values, sent.get("as_node"))


async def _as_replacement(update: StateUpdate, graph: Graph, config: RunnableConfig) -> StateUpdate:
    """With no node, it also readies the graph, which is the thread's own copy."""
    if config["configurable"].get("checkpoint_ns"):
        raise Invalid("A subgraph's values cannot be replaced: update them as one of its nodes.")
    held = await unvalidated(graph).aget_state(config)
    values = replacing(update.values, held.values, graph)
    if update.as_node:
        return StateUpdate(values, update.as_node)
    # Only input leaves the next tasks alone. No edge leads to those that a command or a send chose.
    assert isinstance(graph.checkpointer, Checkpointer)
    graph.checkpointer.is_editing = True
    graph.input_channels = [START, *values]
    return StateUpdate(values, "__input__")


def _checked(update: StateUpdate, graph: Graph) -> StateUpdate:
    if update.as_node == "__copy__" and update.values and not isinstance(update.values, list):
        raise Invalid("A copy takes no values: copy the checkpoint, then update the copy.")
    return update._replace(values=with_checked_messages(update.values, graph))


async def _undo_edit(claim: Claim, sql: Transaction) -> None:
    thread, revision, _ = claim
    await undo_revision(sql, thread, revision)
    await sql.update("threads", thread, claim=None, revision=revision - 1)


def _check_found(state: StateSnapshot, checkpoint: Json | None) -> None:
    wanted = address(checkpoint).get("checkpoint_id")
    if wanted and state.created_at is None:
        raise NotFound(f"The thread has no checkpoint {wanted!r}.")
