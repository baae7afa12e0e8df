"""Starting, following and stopping runs."""

import dataclasses
import json
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from typing import Any, Literal

import anyio

from stepwell.runs.access.gate import Permit, Who, owner_of
from stepwell.runs.access.rules import Action, Refused
from stepwell.runs.errors import Conflict, Invalid, NotFound, Unavailable
from stepwell.runs.execution.queue import QUEUE_COLUMNS, NewRun, Queue, unfinished
from stepwell.runs.execution.services import Services
from stepwell.runs.records import (
    FIRST_PAGE,
    CancelAction,
    Event,
    Json,
    Outcome,
    Page,
    Run,
    RunSpec,
    RunStatus,
    StreamMode,
)
from stepwell.runs.requests import specs
from stepwell.runs.resources import leftovers
from stepwell.runs.resources.assistants import Assistants
from stepwell.runs.resources.webhooks.sender import Webhooks
from stepwell.runs.storage.database import LightRows, Row, Transaction
from stepwell.runs.storage.thread_rows import is_permitted, lock_thread, permitted_thread
from stepwell.runs.storage.values.requests import with_whole_spec
from stepwell.runs.streaming.feeds import RunFeed, wait_for_outcome

_LISTING = LightRows(
    "runs",
    "id, thread, run_id, thread_id, created_at, updated_at, status, cancel_reason, bulk",
    "spec",
)


def _reaches(permit: Permit, thread: Row, run: Row) -> bool:
    """Whether the permit covers the run. A stateless one is also open to whoever started it."""
    is_own = thread["hidden"] and run["user_id"] == permit.user_id
    return thread["owner"] == permit.owner and bool(is_own or is_permitted(permit, thread))


def _cancelling(action: CancelAction) -> Json:
    return {"action": action, "metadata": {}}


class Runs:
    """Where a method takes `thread_id`, None means a stateless run, or a run of any thread."""

    def __init__(
        self,
        services: Services,
        queue: Queue,
        assistants: Assistants,
        webhooks: Webhooks,
    ):
        self._services = services
        self._database = services.database
        self._gate = services.gate
        self._queue = queue
        self._assistants = assistants
        self._webhooks = webhooks

    async def create(self, who: Who, thread_id: str | None, spec: RunSpec) -> Run:
        """Queue a run. Once this returns, the run survives a crash."""
        new_run = await self._assistants.check_run(who, thread_id, spec)
        if thread_id is not None and self._services.role == "command":
            owner = new_run.permit.owner
            await leftovers.check_not_stuck(self._services, self._queue, owner, thread_id, spec)
        return (await self._place([new_run]))[0]

    async def create_batch(self, who: Who, specs: Sequence[RunSpec]) -> list[Run]:
        """Queue stateless runs: all of them, or none."""
        new_runs = [await self._assistants.check_run(who, None, spec) for spec in specs]
        return await self._place(new_runs) if new_runs else []

    async def _place(self, new_runs: list[NewRun]) -> list[Run]:
        for url in {new.spec.webhook for new in new_runs}:
            await self._webhooks.check(url)

        async def work(sql: Transaction) -> list[Run]:
            await self._queue.check_room(sql, new_runs[0].permit, len(new_runs))
            placed = [(await self._queue.place(sql, new), new.spec) for new in new_runs]
            return [specs.run_record(row, spec) for row, spec in placed]

        return await self._database.write(work)

    async def _find(
        self,
        who: Who,
        action: Action,
        thread_id: str | None,
        run_id: str,
        /,
        columns: str = "runs.id, thread, runs.owner, runs.thread_id, user_id",
        **value: object,
    ) -> tuple[Permit, Row]:
        """A run is reached through its thread, so that is what the gate is asked about."""
        sql = self._database.reader
        query = (
            f"SELECT {columns}, hidden, metadata FROM runs JOIN threads ON threads.id = thread"
            f" WHERE run_id = ? AND runs.{sql.project.sees}"
        )
        run = await sql.one(query, run_id)
        if asked := thread_id or (run and run["thread_id"]):
            ids = {"thread_id": asked, "run_id": run_id}
            permit = await self._gate.permit(who, "threads", action, **ids, **value)
            if run and run["thread_id"] == asked and _reaches(permit, run, run):
                return permit, run
        raise NotFound(f"There is no run {run_id!r}.")

    async def get(self, who: Who, thread_id: str | None, run_id: str) -> Run:
        _, row = await self._find(who, "read", thread_id, run_id, "runs.*")
        return specs.run_record(await with_whole_spec(self._database.reader, row))

    async def delete(self, who: Who, thread_id: str | None, run_id: str) -> None:
        """Delete an ended run and its events. Its thread keeps the state."""
        permit, found = await self._find(who, "delete", thread_id, run_id)

        async def work(sql: Transaction) -> None:
            thread = await lock_thread(sql, found["thread"])
            run = await sql.one(f"SELECT {QUEUE_COLUMNS} FROM runs WHERE id = ?", found["id"])
            if thread and run and _reaches(permit, thread, found):
                if run["stage"] == "claimed":
                    raise Conflict(f"Run {run_id} is under way: cancel it first.")
                await self._queue.erase(sql, run)
                await self._queue.advance(sql, thread)

        await self._database.erase(work)

    async def cancel(
        self,
        who: Who,
        thread_id: str | None,
        run_id: str,
        *,
        action: CancelAction = "interrupt",
        wait: bool = False,
        reason: str | None = None,
    ) -> None:
        """Stop a run. `rollback` also deletes it, with all that it wrote."""
        permit, run = await self._find(who, "update", thread_id, run_id, **_cancelling(action))
        why = reason and reason.replace("\x00", "")
        if not await self._cancel([run], {run["thread_id"]: permit}, action, why):
            raise NotFound(f"Run {run_id} has already ended.")
        if wait:
            await wait_for_outcome(self._database, run["id"])

    async def cancel_many(
        self,
        who: Who,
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
            "SELECT id, thread, run_id, thread_id, status, user_id FROM runs"
            f" WHERE stage IS NOT NULL AND owner = ? AND {ours}",
            owner_of(who),
        )
        named = set(run_ids or ())
        chosen = [
            row
            for row in rows
            if thread_id in (None, row["thread_id"])
            and status in (None, "all", row["status"])
            and (not named or row["run_id"] in named)
        ]
        ask = partial(self._gate.permit, who, "threads", "update")
        permits = {}
        for each in {thread_id} if thread_id else {run["thread_id"] for run in chosen}:
            # A refusal about a thread that the caller did not name only leaves that thread out.
            with suppress(*() if thread_id else (Refused,)):
                permits[each] = await ask(thread_id=each, **_cancelling(action))
        count = await self._cancel(chosen, permits, action, None)
        if named and not count:
            raise NotFound("None of those runs is pending or running.")
        return count

    async def _cancel(
        self, runs: list[Row], permits: dict[str, Permit], action: CancelAction, reason: str | None
    ) -> int:
        """`permits` has one for each thread whose runs may be cancelled."""
        found = {run["id"]: run for run in runs if run["thread_id"] in permits}

        async def work(sql: Transaction) -> int:
            count = 0
            for key in sorted({run["thread"] for run in found.values()}):
                if (thread := await lock_thread(sql, key)) is None:
                    continue
                permit = permits[thread["thread_id"]]
                chosen = [
                    run
                    for run in await unfinished(sql, key)
                    if run["id"] in found and _reaches(permit, thread, found[run["id"]])
                ]
                for run in chosen:
                    await self._queue.cancel(sql, run, action, reason)
                if chosen:
                    await self._queue.advance(sql, thread)
                count += len(chosen)
            return count

        return await self._database.write(work)

    async def join(self, who: Who, thread_id: str | None, run_id: str) -> Outcome:
        """Wait for the run to end. A failed run is an outcome too, not an exception."""
        _, run = await self._find(who, "read", thread_id, run_id)
        return await wait_for_outcome(self._database, run["id"])

    async def stream(
        self,
        who: Who,
        thread_id: str | None,
        run_id: str,
        *,
        after: str | None = None,
        modes: Collection[str] | None = None,
    ) -> AsyncGenerator[list[Event]]:
        """Batches of the run's events after the one with the given id, until the run ends."""
        _, run = await self._find(who, "read", thread_id, run_id)
        feed = RunFeed(self._database, run["id"], modes or None)
        async with aclosing(feed.follow(after)) as batches:
            async for events in batches:
                yield events

    @asynccontextmanager
    async def follow(
        self, who: Who, run: Run, *, survives_outage: bool = False
    ) -> AsyncIterator[AsyncIterator[tuple[str, Any]]]:
        """Each event's name and decoded data, from the start.

        An exception in the block cancels the run, unless it is an outage that the run survives.
        """
        try:
            async with aclosing(self.stream(who, None, run["run_id"])) as batches:
                yield ((e.name, json.loads(e.data)) async for events in batches for e in events)
        except BaseException as error:
            if not (survives_outage and isinstance(error, Unavailable)):
                # Inside a cancelled anyio scope, as in the MCP SDK, every bare await is cancelled.
                with anyio.CancelScope(shield=True), suppress(NotFound, Refused, Unavailable):
                    await self.cancel(who, None, run["run_id"])
            raise

    async def ask(
        self, who: Who, thread_id: str | None, spec: RunSpec
    ) -> AsyncGenerator[tuple[str, Any]]:
        """Start a run, making its thread if need be, and follow it. Leaving early cancels it."""
        run = await self.create(who, thread_id, dataclasses.replace(spec, if_not_exists="create"))
        async with self.follow(who, run, survives_outage=True) as events:
            async for event in events:
                yield event

    async def resume(
        self, who: Who, thread_id: str, *, stream_mode: Sequence[StreamMode] = ("values",)
    ) -> Run | None:
        """Carry on where the thread stopped, or return None if it has nothing left to do.

        A run whose server has died is taken over. After one that was cancelled, failed or paused,
        a new run continues from its last checkpoint.
        """
        permit = await self._gate.permit(who, "threads", "create_run", thread_id=thread_id)
        if taken := await leftovers.take_over(
            self._services, self._queue, permit, thread_id, stream_mode
        ):
            return taken
        new_run = await leftovers.continuation(self._services, permit, thread_id, stream_mode)
        return (await self._place([new_run]))[0] if new_run else None

    async def list(
        self, who: Who, thread_id: str, page: Page = FIRST_PAGE, *, status: RunStatus | None = None
    ) -> Sequence[Run]:
        return [run async for run in self.stream_list(who, thread_id, page, status=status)]

    async def stream_list(
        self, who: Who, thread_id: str, page: Page, *, status: RunStatus | None = None
    ) -> AsyncGenerator[Run]:
        """The thread's runs, newest first."""
        sql = self._database.reader
        asked = {"thread_id": thread_id, "limit": page.limit, "offset": page.offset}
        permit = await self._gate.permit(who, "threads", "search", metadata={}, **asked)
        thread = await permitted_thread(sql, permit, thread_id)
        rows = await sql.all(
            f"SELECT {_LISTING.columns} FROM runs WHERE thread = ? AND status = coalesce(?, status)"
            " ORDER BY id DESC LIMIT ? OFFSET ?",
            *(thread["id"], status, page.limit, page.offset),
        )
        for found in rows:
            with suppress(NotFound):
                if row := await _LISTING.whole(sql, found):
                    yield specs.run_record(await with_whole_spec(sql, row))
