"""Following a thread across its runs."""

from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing, suppress

from stepwell.runs.access.gate import Who
from stepwell.runs.errors import NotFound
from stepwell.runs.execution.services import Services
from stepwell.runs.records import Event
from stepwell.runs.resources.states import States
from stepwell.runs.storage.thread_rows import permitted_thread
from stepwell.runs.streaming.feeds import ThreadFeed
from stepwell.runs.streaming.run_logs import RunLog, follow_logs


class ThreadStreams:
    def __init__(self, services: Services, states: States) -> None:
        self._database = services.database
        self._gate = services.gate
        self._states = states

    async def follow(
        self,
        who: Who,
        thread_id: str,
        *,
        after: str | None = None,
        modes: Collection[str] = ("run_modes",),
    ) -> AsyncGenerator[list[Event]]:
        """The events of all the thread's runs: from now, after an id, or with "-" all."""
        sql = self._database.reader
        permit = await self._gate.permit(who, "threads", "read", thread_id=thread_id)
        thread = await permitted_thread(sql, permit, thread_id)
        feed = ThreadFeed(self._database, thread, modes, lambda: self._states.get(who, thread_id))
        async with aclosing(feed.follow(after)) as batches:
            async for events in batches:
                if permit.filter.parts:
                    # The stream has no end, and the thread may have been taken from its reader.
                    await permitted_thread(sql, permit, thread_id)
                yield events

    async def logs(self, who: Who, thread_id: str, revision: int) -> AsyncGenerator[RunLog]:
        """The thread's runs from a revision on, each once it begins. Waits for a missing thread."""
        permit = await self._gate.permit(who, "threads", "read", thread_id=thread_id)
        async with aclosing(follow_logs(self._database, permit, thread_id, revision)) as logs:
            async for log in logs:
                yield log

    async def last_revision(self, who: Who, thread_id: str) -> int:
        """Each run that begins on the thread from now on has a higher one."""
        permit = await self._gate.permit(who, "threads", "read", thread_id=thread_id)
        with suppress(NotFound):
            return (await permitted_thread(self._database.reader, permit, thread_id))["revision"]
        return 0
