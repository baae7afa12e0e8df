"""What a process does besides answering: rescue runs, keep time, and expire old data.

It runs beside the runs and takes none of their slots, so a full process still does it.
"""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from stepwell.runs.errors import Unavailable
from stepwell.runs.execution.queue import Queue
from stepwell.runs.execution.services import Services
from stepwell.runs.records import timestamp
from stepwell.runs.storage.database import Row, Transaction
from stepwell.runs.storage.project import WHOLE_DATABASE
from stepwell.runs.storage.room import erasing
from stepwell.runs.storage.thread_rows import lock_thread, prune_thread, remove_thread
from stepwell.runs.streaming.signals import Signals

logger = logging.getLogger("stepwell.runs")

BATCH_ROWS = 100
# Finding old threads reads them all, and giving space back rewrites part of the file.
SLOW_CHORE_SECONDS = 60
_HAS_NO_RUN = "NOT EXISTS (SELECT 1 FROM runs WHERE thread = threads.id AND stage IS NOT NULL)"


async def keep_doing(
    signals: Signals, topic: str, chore: Callable[[], Awaitable[float | None]], seconds: float
) -> None:
    """Do a chore now, on each signal, and at the latest after `seconds` or what it returns."""
    with signals.watch(topic) as watch:
        pause = 0.0
        while not signals.closed:
            await watch.changed(pause)
            pause = seconds
            try:
                pause = min(seconds, await chore() or seconds)
            except Unavailable as error:
                logger.warning("%s", error)
            except Exception:
                logger.exception("Upkeep failed, and will be tried again.")


async def rescue_runs(services: Services, queue: Queue, thread: int | None = None) -> None:
    """Free the runs of dead workers, on one thread or on all of the project's."""
    database = services.database
    ours = database.project.owns if thread is None else database.project.sees
    query = f"SELECT thread, worker FROM runs WHERE stage IS NOT NULL AND worker <> ? AND {ours}"
    rows = await database.reader.all(query, database.worker)
    rows = [row for row in rows if thread in (None, row["thread"])]
    # Asked second: a worker that starts between the two questions must not look dead.
    dead = {row["worker"] for row in rows} - await database.living() if rows else set()
    if dead:
        await _free(services, queue, [row for row in rows if row["worker"] in dead])
        facts = {"workers": sorted(dead)}
        logger.info("Runs were taken from dead workers.", extra={"facts": facts})


async def free_runs_of(services: Services, queue: Queue, worker: str) -> None:
    """For a worker that is known to be gone, or a departing command: nobody else runs its runs."""
    query = "SELECT thread, worker FROM runs WHERE stage IS NOT NULL AND worker = ?"
    with suppress(Unavailable):
        if runs := await services.database.reader.all(query, worker):
            await _free(services, queue, runs)


async def _free(services: Services, queue: Queue, runs: list[Row]) -> None:
    workers = {run["worker"] for run in runs}

    async def work(sql: Transaction) -> None:
        for thread in sorted({run["thread"] for run in runs}):
            await queue.rescue(sql, thread, workers)

    await services.database.write(work)


async def start_delayed_runs(services: Services, queue: Queue) -> None:
    ours = services.database.project.owns
    query = f"SELECT id, thread FROM runs WHERE stage = 'delayed' AND start_at <= ? AND {ours}"
    due = await services.database.reader.all(query, timestamp())

    async def work(sql: Transaction) -> None:
        for run in sorted(due, key=lambda run: (run["thread"], run["id"])):
            if thread := await lock_thread(sql, run["thread"]):
                query = "UPDATE runs SET stage = 'queued' WHERE id = ? AND stage = 'delayed'"
                await sql.run(query, run["id"])
                await queue.advance(sql, thread)

    if due:
        await services.database.write(work)


async def seconds_to_next_start(services: Services, since: str) -> float | None:
    """The wait for the first cron or delayed run that was not yet due at the given time."""
    sql, ours = services.database.reader, services.database.project.owns
    cron = f"SELECT min(due_at) AS value FROM crons WHERE due_at > ? AND {ours}"
    run = f"SELECT min(start_at) AS value FROM runs WHERE stage = 'delayed' AND {ours}"
    first = min(filter(None, [await sql.value(cron, since), await sql.value(run)]), default=None)
    if first is None:
        return None
    return max(0.001, (datetime.fromisoformat(first) - datetime.now(UTC)).total_seconds())


class Expiry:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._database = services.database
        self._last_slow = -float("inf")

    async def sweep(self) -> None:
        """A row's own deadline holds whoever sweeps. This process's retention is for its own."""
        now = timestamp()
        await erasing.finish_deletions(self._database)
        drop_events = partial(erasing.expire_events, self._database)
        await self._in_batches("runs WHERE events_expire_at <= ?", now, drop_events)
        await self._drop_threads("expires_at <= ? AND ttl_strategy = 'delete'", now)
        await erasing.expire_items(self._database, now)
        settings = self._services.settings
        days = settings.thread_retention_days
        pause = min(SLOW_CHORE_SECONDS, settings.event_retention_seconds, (days or 1) * 86_400)
        if time.monotonic() - self._last_slow >= pause:
            self._last_slow = time.monotonic()
            if days:
                project = self._database.project
                ours = project.sees if project.name == WHOLE_DATABASE else project.owns
                await self._drop_threads(f"{ours} AND updated_at <= ?", timestamp(-days * 86_400))
            await self._database.reclaim_space()
        await self._prune_threads(now)

    async def _in_batches(
        self, source: str, time: str, drop: Callable[[list[int]], Awaitable[None]]
    ) -> None:
        query = f"SELECT id FROM {source} LIMIT {BATCH_ROWS}"
        while keys := sorted(row["id"] for row in await self._database.scanner.all(query, time)):
            await drop(keys)

    async def _drop_threads(self, test: str, time: str) -> None:
        """Delete the threads that pass the test, unless a run or a cron still needs them."""
        source = (
            f"threads WHERE {test} AND {_HAS_NO_RUN}"
            " AND NOT EXISTS (SELECT 1 FROM crons WHERE thread = threads.id AND due_at IS NOT NULL)"
        )

        async def remove(keys: list[int], sql: Transaction) -> None:
            for key in keys:
                await lock_thread(sql, key)
                if thread := await sql.one(f"SELECT * FROM {source} AND id = ?", time, key):
                    await remove_thread(sql, thread)
                    if not thread["hidden"]:
                        sql.after_commit(self._services.forget_prompts)

        async def drop(keys: list[int]) -> None:
            await self._database.erase(partial(remove, keys))
            await erasing.finish_deletions(self._database)

        await self._in_batches(source, time, drop)

    async def _prune_threads(self, now: str) -> None:
        """Cut the history of `keep_latest` threads. A thread's next change starts its time anew."""
        source = f"threads WHERE expires_at <= ? AND ttl_strategy = 'keep_latest' AND {_HAS_NO_RUN}"

        async def prune(key: int, sql: Transaction) -> None:
            await lock_thread(sql, key)
            if thread := await sql.one(f"SELECT * FROM {source} AND id = ?", now, key):
                await prune_thread(sql, thread)
                await sql.update("threads", key, expires_at=None)

        query = f"SELECT id FROM {source} LIMIT {BATCH_ROWS}"
        while threads := await self._database.scanner.all(query, now):
            for thread in threads:
                await self._database.erase(partial(prune, thread["id"]), slow=True)
