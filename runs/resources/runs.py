"""Starting, following and stopping runs."""

import dataclasses
import json
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, Literal

import anyio

from stepwell.runs.errors import Conflict, Invalid, NotFound, Unavailable
from stepwell.runs.execution.attempt import has_started
from stepwell.runs.execution.queue import QUEUE_COLUMNS, NewRun, Queue, due, unfinished
from stepwell.runs.execution.services import Services
from stepwell.runs.execution.upkeep import rescue_runs
from stepwell.runs.records import (
    FIRST_PAGE,
    CancelAction,
    Event,
    Outcome,
    Page,
    Run,
    RunSpec,
    RunStatus,
    StreamMode,
)
from stepwell.runs.requests import specs
from stepwell.runs.resources.assistants import Assistants
from stepwell.runs.resources.states import States
from stepwell.runs.storage.database import Row, Transaction
from stepwell.runs.storage.thread_rows import find_thread, get_thread, lock_thread
from stepwell.runs.streaming.feeds import RunFeed, ThreadFeed, wait_for_outcome


def _record(row: Row, spec: RunSpec | None = None) -> Run:
    kwargs = specs.spec_fields(spec or specs.load_spec(row["spec"]))
    del kwargs["answering"]
    return {
        "run_id": row["run_id"],
        "thread_id": row["thread_id"],
        "assistant_id": kwargs.pop("assistant_id"),
        "created_at": row["created_at"],
        "updated_at": row["updated_at"],
        "status": row["status"],
        "metadata": kwargs.pop("metadata"),
        "multitask_strategy": kwargs.pop("multitask_strategy"),
        "cancel_reason": row["cancel_reason"],
        "kwargs": kwargs,
    }


class Runs:
    """Where a method takes `thread_id`, None means a stateless run, or a run of any thread."""

    def __init__(self, services: Services, queue: Queue, assistants: Assistants, states: States):
        self._services = services
        self._database = services.database
        self._queue = queue
        self._assistants = assistants
        self._states = states

    async def create(self, owner: str, thread_id: str | None, spec: RunSpec) -> Run:
        """Queue a run. Once this returns, the run survives a crash."""
        new_run = await self._assistants.check_run(owner, thread_id, spec)
        if thread_id is not None and self._services.role == "command":
            await self._check_not_stuck(owner, thread_id, spec)
        return (await self._place(owner, [new_run]))[0]

    async def create_batch(self, owner: str, specs: Sequence[RunSpec]) -> list[Run]:
        """Queue stateless runs: all of them, or none."""
        new_runs = [await self._assistants.check_run(owner, None, spec) for spec in specs]
        return await self._place(owner, new_runs)

    async def _place(self, owner: str, new_runs: list[NewRun]) -> list[Run]:
        async def work(sql: Transaction) -> list[Run]:
            await self._queue.check_room(sql, owner, len(new_runs))
            return [_record(await self._queue.place(sql, new), new.spec) for new in new_runs]

        return await self._database.write(work)

    async def _check_not_stuck(self, owner: str, thread_id: str, spec: RunSpec) -> None:
        """A command executes no other's run, so it must not queue behind one that nobody will."""
        thread = await find_thread(self._database.reader, owner, thread_id)
        if thread is None or thread["status"] != "busy":
            return
        await rescue_runs(self._services, self._queue, thread["id"])
        runs = await due(self._database.reader, thread["id"])
        waiting = any(run["worker"] is None for run in runs)
        if waiting and spec.multitask_strategy == "enqueue" and not await self._database.servers():
            raise Conflict(
                f"Thread {thread_id} has an unfinished run: finish it with"
                f" `stepwell resume {thread_id}`, or start the server."
            )

    async def _find(self, owner: str, thread_id: str | None, run_id: str, columns: str) -> Row:
        seen = self._database.project.sees
        query = f"SELECT thread_id, {columns} FROM runs WHERE run_id = ? AND owner = ? AND {seen}"
        row = await self._database.reader.one(query, run_id, owner)
        if row is None or thread_id not in (None, row["thread_id"]):
            raise NotFound(f"There is no run {run_id!r}.")
        return row

    async def get(self, owner: str, thread_id: str | None, run_id: str) -> Run:
        return _record(await self._find(owner, thread_id, run_id, "runs.*"))

    async def delete(self, owner: str, thread_id: str | None, run_id: str) -> None:
        """Delete an ended run and its events. Its thread keeps the state."""
        found = await self._find(owner, thread_id, run_id, "id, thread")

        async def work(sql: Transaction) -> None:
            thread = await lock_thread(sql, found["thread"])
            run = await sql.one(f"SELECT {QUEUE_COLUMNS} FROM runs WHERE id = ?", found["id"])
            if thread and run:
                if run["stage"] == "claimed":
                    raise Conflict(f"Run {run_id} is under way: cancel it first.")
                await self._queue.erase(sql, run)
                await self._queue.advance(sql, thread)

        await self._database.write(work)

    async def cancel(
        self,
        owner: str,
        thread_id: str | None,
        run_id: str,
        *,
        action: CancelAction = "interrupt",
        wait: bool = False,
        reason: str | None = None,
    ) -> None:
        """Stop a run. `rollback` also deletes it, with all that it wrote."""
        run = await self._find(owner, thread_id, run_id, "id, thread")
        if not await self._cancel([run], action, reason and reason.replace("\x00", "")):
            raise NotFound(f"Run {run_id} has already ended.")
        if wait:
            await wait_for_outcome(self._database, run["id"])

    async def cancel_many(
        self,
        owner: str,
        *,
        thread_id: str | None = None,
        run_ids: Collection[str] | None = None,
        status: Literal["pending", "running", "all"] | None = None,
        action: CancelAction = "interrupt",
    ) -> int:
        if status is None and not run_ids:
            raise Invalid("Name the runs to cancel, by their ids or by a status.")
        project = self._database.project
        ours = project.sees if run_ids or thread_id else project.owns
        rows = await self._database.reader.all(
            "SELECT id, thread, run_id, thread_id, status FROM runs"
            f" WHERE stage IS NOT NULL AND owner = ? AND {ours}",
            owner,
        )
        named = set(run_ids or ())
        chosen = [
            row
            for row in rows
            if thread_id in (None, row["thread_id"])
            and status in (None, "all", row["status"])
            and (not named or row["run_id"] in named)
        ]
        count = await self._cancel(chosen, action, None)
        if named and not count:
            raise NotFound("None of those runs is pending or running.")
        return count

    async def _cancel(self, runs: list[Row], action: CancelAction, reason: str | None) -> int:
        keys = {run["id"] for run in runs}

        async def work(sql: Transaction) -> int:
            count = 0
            for key in sorted({run["thread"] for run in runs}):
                thread = await lock_thread(sql, key)
                chosen = [run for run in await unfinished(sql, key) if run["id"] in keys]
                for run in chosen:
                    await self._queue.cancel(sql, run, action, reason)
                if thread and chosen:
                    await self._queue.advance(sql, thread)
                count += len(chosen)
            return count

        return await self._database.write(work)

    async def join(self, owner: str, thread_id: str | None, run_id: str) -> Outcome:
        """Wait for the run to end. A failed run is an outcome too, not an exception."""
        run = await self._find(owner, thread_id, run_id, "id")
        return await wait_for_outcome(self._database, run["id"])

    async def stream(
        self,
        owner: str,
        thread_id: str | None,
        run_id: str,
        *,
        after: str | None = None,
        modes: Collection[str] | None = None,
    ) -> AsyncGenerator[list[Event]]:
        """Batches of the run's events after the one with the given id, until the run ends."""
        run = await self._find(owner, thread_id, run_id, "id")
        feed = RunFeed(self._database, run["id"], modes or None)
        async with aclosing(feed.follow(after)) as batches:
            async for events in batches:
                yield events

    async def stream_thread(
        self,
        owner: str,
        thread_id: str,
        *,
        after: str | None = None,
        modes: Collection[str] = ("run_modes",),
    ) -> AsyncGenerator[list[Event]]:
        """The events of all the thread's runs: from now, after an id, or with "-" all."""
        thread = await get_thread(self._database.reader, owner, thread_id)
        feed = ThreadFeed(self._database, thread, modes, lambda: self._states.get(owner, thread_id))
        async with aclosing(feed.follow(after)) as batches:
            async for events in batches:
                yield events

    @asynccontextmanager
    async def follow(
        self, owner: str, run: Run, *, survives_outage: bool = False
    ) -> AsyncIterator[AsyncIterator[tuple[str, Any]]]:
        """Each event's name and decoded data, from the start.

        An exception in the block cancels the run, unless it is an outage that the run survives.
        """
        try:
            async with aclosing(self.stream(owner, None, run["run_id"])) as batches:
                yield ((e.name, json.loads(e.data)) async for events in batches for e in events)
        except BaseException as error:
            if not (survives_outage and isinstance(error, Unavailable)):
                # Inside a cancelled anyio scope, as in the MCP SDK, every bare await is cancelled.
                with anyio.CancelScope(shield=True), suppress(NotFound, Unavailable):
                    await self.cancel(owner, None, run["run_id"])
            raise

    async def ask(
        self, owner: str, thread_id: str | None, spec: RunSpec
    ) -> AsyncGenerator[tuple[str, Any]]:
        """Start a run, making its thread if need be, and follow it. Leaving early cancels it."""
        run = await self.create(owner, thread_id, dataclasses.replace(spec, if_not_exists="create"))
        async with self.follow(owner, run, survives_outage=True) as events:
            async for event in events:
                yield event

    async def resume(
        self, owner: str, thread_id: str, *, stream_mode: Sequence[StreamMode] = ("values",)
    ) -> Run | None:
        """Carry on where the thread stopped, or return None if it has nothing left to do.

        A run whose server has died is taken over. After one that was cancelled, failed or paused,
        a new run continues from its last checkpoint.
        """
        sql = self._database.reader
        key = (await get_thread(sql, owner, thread_id))["id"]
        await rescue_runs(self._services, self._queue, key)
        if taken := await self._database.write(lambda tx: self._take_over(tx, key, stream_mode)):
            return taken
        thread = await get_thread(sql, owner, thread_id)
        query = "SELECT * FROM runs WHERE thread = ? AND stage IS NULL ORDER BY id DESC LIMIT 1"
        last = await sql.one(query, key)
        if last is None or (last["status"] == "success" and thread["end_status"] != "interrupted"):
            return None
        spec = specs.load_spec(last["spec"])
        if spec.command is not None or await has_started(self._services, last):
            spec = dataclasses.replace(spec, input=None, command=None, checkpoint=None)
        spec = dataclasses.replace(
            spec, stream_mode=stream_mode, multitask_strategy="reject", after_seconds=0
        )
        self._services.catalog.check(last["graph_id"])
        return (await self._place(owner, [NewRun(owner, thread_id, last["graph_id"], spec)]))[0]

    async def _take_over(
        self, sql: Transaction, thread: int, stream_mode: Sequence[StreamMode]
    ) -> Run | None:
        await lock_thread(sql, thread)
        query = "SELECT * FROM runs WHERE thread = ? AND stage IN ('ready', 'claimed')"
        run = await sql.one(query, thread)
        if run is None:
            return None
        if run["worker"] is not None:
            raise Conflict(f"Thread {run['thread_id']} is being run by another process.")
        self._services.catalog.check(run["graph_id"])
        spec = specs.load_spec(run["spec"])
        spec = dataclasses.replace(spec, stream_mode=sorted({*spec.stream_mode, *stream_mode}))
        await sql.update("runs", run["id"], spec=specs.dump_spec(spec))
        await self._queue.release(sql, run, self._queue.tied_to)
        return _record(run, spec)

    async def list(
        self,
        owner: str,
        thread_id: str,
        page: Page = FIRST_PAGE,
        *,
        status: RunStatus | None = None,
    ) -> Sequence[Run]:
        """The thread's runs, newest first."""
        sql = self._database.reader
        thread = await get_thread(sql, owner, thread_id)
        rows = await sql.all(
            "SELECT * FROM runs WHERE thread = ? AND status = coalesce(?, status)"
            " ORDER BY id DESC LIMIT ? OFFSET ?",
            *(thread["id"], status, page.limit, page.offset),
        )
        return [_record(row) for row in rows]
