"""Reading a run's events and its outcome.

A reader that keeps up is handed each batch as it is committed. One that falls behind, rejoins or
sits in another process reads the log, so it holds up no run and no memory.
"""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterator
from contextlib import aclosing
from typing import NamedTuple

from stepwell.runs.records import Event, Outcome
from stepwell.runs.storage.database import Database, Reader, Row
from stepwell.runs.storage.thread_rows import ThreadRow
from stepwell.runs.storage.values.codec import Decoder
from stepwell.runs.storage.values.event_rows import PAGE_BYTES, Entries, LogReader
from stepwell.runs.streaming.modes import mode_of
from stepwell.runs.streaming.signals import run_topic, thread_topic
from stepwell.runs.to_json import dumps

_ROLLED_BACK = Outcome("interrupted", {}, None)


class Ending(NamedTuple):
    """News that a run has ended. `stored` is false when the database would not take even that."""

    outcome: Outcome
    stored: bool = True


def _gap(reason: str) -> list[Event]:
    return [Event(None, "gap", dumps({"reason": reason}))]


def _pages(events: list[Event]) -> Iterator[list[Event]]:
    """Each reader makes its own copy of what it is given, and may then stall."""
    start = size = 0
    for end, event in enumerate(events, 1):
        size += len(event.data)
        if size >= PAGE_BYTES or end == len(events):
            yield events[start:end]
            start, size = end, 0


async def last_logged(sql: Reader, run: int) -> int:
    return await sql.value("SELECT max(last) AS value FROM events WHERE run = ?", run) or 0


async def wait_for_outcome(database: Database, run: int) -> Outcome:
    query = "SELECT thread, stage, status, error, output FROM runs WHERE id = ?"
    with database.signals.watch(run_topic(run)) as watch:
        while True:
            for news in await watch.wait():
                if isinstance(news, Ending):
                    return news.outcome
            if watch.stale:
                watch.stale = False
                row = await database.reader.one(query, run)
                if row is None:
                    return _ROLLED_BACK
                if row["stage"] is None:
                    values = await Decoder(database.reader, row["thread"]).load(row["output"])
                    error = json.loads(row["error"] or "null")
                    return Outcome(row["status"], {} if values is None else values, error)


class RunFeed:
    """The events of one run after a given one, until the run ends."""

    def __init__(
        self, database: Database, run: int, modes: Collection[str] | None = None, prefix: str = ""
    ) -> None:
        self._database = database
        self._run = run
        self._modes = modes
        self._prefix = prefix
        self._cursor = 0
        self._ended = False
        self._log = LogReader(database.reader, run)
        self._row: Row | None = None

    async def follow(self, after: str | None = None) -> AsyncGenerator[list[Event]]:
        if after not in (None, "", "-", "-1") and not await self._seek(after or ""):
            yield _gap("unknown_id")
        with self._database.signals.watch(run_topic(self._run)) as watch:
            while not self._ended:
                events: list[Event] = []
                for news in await watch.wait():
                    if isinstance(news, Ending) and not news.stored:
                        yield [*events, Event(None, "error", dumps(news.outcome.error))]
                        return
                    if isinstance(news, Entries) and news.last - len(news.entries) <= self._cursor:
                        events += self._advance(news)
                    else:
                        watch.stale = True
                if watch.stale:
                    watch.stale = False
                    events += await self._catch_up(watch.wake)
                for page in _pages(events):
                    yield page

    async def _seek(self, after: str) -> bool:
        sql = self._database.reader
        ended_at = await sql.value("SELECT last_event AS value FROM runs WHERE id = ?", self._run)
        last = max(ended_at or 0, await last_logged(sql, self._run))
        known = re.fullmatch(r"[0-9]{1,10}", after) is not None and int(after) <= last
        self._cursor = int(after) if known else 0
        return known

    async def _catch_up(self, come_again: Callable[[], None]) -> list[Event]:
        sql = self._database.reader
        # The row first: if it says that the run has ended, the log that is read next is whole.
        if not self._log.is_under_way(self._cursor):
            self._row = await sql.one("SELECT stage, last_event FROM runs WHERE id = ?", self._run)
        is_late = self._log.is_under_way(self._cursor)
        run, events = self._row, self._advance(await self._log.page(self._cursor))
        if self._log.is_under_way(self._cursor):
            come_again()
            # A page that the reader's modes leave empty would not let others run.
            await asyncio.sleep(0)
        elif run is None or run["stage"] is None:
            self._ended = True
            if run is not None and self._cursor < run["last_event"]:
                events += _gap("expired")
        elif is_late:
            come_again()  # Whatever has happened since the row was read.
        return events

    def _advance(self, batch: Entries) -> list[Event]:
        numbered = enumerate(batch.entries, batch.last - len(batch.entries) + 1)
        events = [
            Event(f"{self._prefix}{number}", name, data)
            for number, (name, data) in numbered
            if number > self._cursor
            and (self._modes is None or mode_of(name) in (None, *self._modes))
        ]
        self._cursor = max(self._cursor, batch.last)
        return events


class ThreadFeed:
    """The events of a thread's runs, in order. An id is the run's revision and the event's id."""

    def __init__(
        self,
        database: Database,
        thread: ThreadRow,
        modes: Collection[str],
        describe_state: Callable[[], Awaitable[object]],
    ) -> None:
        self._database = database
        self._thread = thread
        self._modes = modes
        self._describe_state = describe_state

    async def follow(self, after: str | None) -> AsyncGenerator[list[Event]]:
        sql, key = self._database.reader, self._thread["id"]
        if place := re.fullmatch(r"([0-9]{1,9})-(?:([0-9]{1,10})|done)", after or ""):
            cursor: str | None = place[2]
            revision = int(place[1]) if cursor else int(place[1]) + 1
        elif after == "-":
            revision, cursor = 0, None
        else:
            revision, cursor = await self._now()
            if after:
                yield _gap("unknown_id")
        shown = self._thread["state_updated_at"]
        with self._database.signals.watch(thread_topic(key)) as watch:
            while True:
                await watch.changed()
                query = "SELECT id, run_id, revision FROM runs WHERE thread = ? AND revision >= ?"
                for run in await sql.all(f"{query} ORDER BY revision", key, revision):
                    start = cursor if run["revision"] == revision else None
                    async with aclosing(self._run(run, start)) as feed:
                        async for events in feed:
                            yield events
                    revision, cursor = run["revision"] + 1, None
                query = "SELECT state_updated_at AS value FROM threads WHERE id = ?"
                changed = await sql.value(query, key)
                if changed is None:
                    return
                if changed != shown and "state_update" in self._modes:
                    shown = changed
                    state = await self._describe_state()
                    update = {"state": state, "thread_id": self._thread["thread_id"]}
                    yield [Event(None, "state_update", dumps(update))]

    async def _now(self) -> tuple[int, str | None]:
        sql, thread = self._database.reader, self._thread
        query = "SELECT id FROM runs WHERE thread = ? AND stage IS NOT NULL AND revision = ?"
        if run := await sql.one(query, thread["id"], thread["revision"]):
            return thread["revision"], str(await last_logged(sql, run["id"]))
        return thread["revision"] + 1, None

    async def _run(self, run: Row, cursor: str | None) -> AsyncGenerator[list[Event]]:
        modes = None if "run_modes" in self._modes else ()
        wanted = bool({"run_modes", "lifecycle"} & {*self._modes})
        feed = RunFeed(self._database, run["id"], modes, f"{run['revision']}-")
        async with aclosing(feed.follow(cursor)) as batches:
            async for events in batches:
                if wanted:
                    yield events
        if wanted:
            done = dumps({"status": "run_done", "run_id": run["run_id"]})
            yield [Event(f"{run['revision']}-done", "metadata", done)]
