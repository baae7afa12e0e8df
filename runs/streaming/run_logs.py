"""A thread's runs one after another, each with its log, for a protocol that retells them."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from stepwell.runs.access.gate import Permit
from stepwell.runs.errors import NotFound
from stepwell.runs.records import Event, Outcome
from stepwell.runs.requests.specs import load_spec
from stepwell.runs.storage.database import Database, Row
from stepwell.runs.storage.thread_rows import permitted_thread
from stepwell.runs.streaming.feeds import RunFeed, wait_for_outcome
from stepwell.runs.streaming.signals import name_topic, thread_topic

_WORTH_TELLING = """
SELECT id, revision FROM runs WHERE thread = ? AND revision >= ? AND (
    stage IS NOT NULL OR events_expire_at IS NOT NULL
    OR revision = (SELECT max(revision) FROM runs WHERE thread = ?)
) ORDER BY revision
"""


class RunLog:
    """A run that has begun. A thread never gives a revision out twice."""

    def __init__(self, database: Database, permit: Permit, run: Row) -> None:
        self.run_id: str = run["run_id"]
        self.graph_id: str = run["graph_id"]
        self.revision: int = run["revision"]
        self.created_at: str = run["created_at"]
        self.spec = load_spec(run["spec"])
        self._database = database
        self._permit = permit
        self._key: int = run["id"]
        self._thread_id: str = run["thread_id"]

    async def events(self) -> AsyncGenerator[list[Event]]:
        """Batches of its events, from the first until it ends."""
        async with aclosing(RunFeed(self._database, self._key).follow()) as batches:
            async for events in batches:
                await self._check_permit()
                yield events

    async def outcome(self) -> Outcome:
        outcome = await wait_for_outcome(self._database, self._key)
        await self._check_permit()
        return outcome

    async def ended_at(self) -> str | None:
        """None if the run has been deleted, or its end could not be stored."""
        query = "SELECT updated_at AS value FROM runs WHERE id = ? AND stage IS NULL"
        moment: str | None = await self._database.reader.value(query, self._key)
        return moment

    async def _check_permit(self) -> None:
        """The thread may have been taken from its reader meanwhile."""
        if self._permit.filter.parts:
            await permitted_thread(self._database.reader, self._permit, self._thread_id)


async def follow_logs(
    database: Database, permit: Permit, thread_id: str, revision: int
) -> AsyncGenerator[RunLog]:
    """The runs from a revision on, until the thread is gone. It need not exist yet.

    Of those whose events have expired only the last is given, which says how the thread stands.
    """
    key, sql = await _wait_for_thread(database, permit, thread_id), database.reader
    query = "SELECT id, run_id, thread_id, graph_id, revision, created_at, spec FROM runs"
    with database.signals.watch(thread_topic(key)) as watch:
        while True:
            await watch.changed()
            begun = await sql.all(_WORTH_TELLING, key, revision, key)
            # Second, so that a run which begins after the reader has lost the thread is not given.
            if await _find(database, permit, thread_id) != key:
                return
            for run in begun:
                revision = run["revision"] + 1
                if row := await sql.one(f"{query} WHERE id = ?", run["id"]):
                    yield RunLog(database, permit, row)


async def _wait_for_thread(database: Database, permit: Permit, thread_id: str) -> int:
    with database.signals.watch(name_topic(thread_id)) as watch:
        while True:
            await watch.changed()
            if (key := await _find(database, permit, thread_id)) is not None:
                return key


async def _find(database: Database, permit: Permit, thread_id: str) -> int | None:
    with suppress(NotFound):
        return (await permitted_thread(database.reader, permit, thread_id))["id"]
    return None
