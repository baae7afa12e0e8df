"""Delivery by Procrastinate, of the runs that the process which made them ready cannot execute.

A job carries a run's key and nothing else, and is added in the transaction that makes the run
ready. So jobs need no lock to keep a thread in order, and the insert wakes the workers. A job ends
once its run is in line, so one caller's waiting runs hold up no other's job.
"""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256

from procrastinate import App, PsycopgConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job, Notification, Status
from procrastinate.manager import JobManager, NotificationCallback

from stepwell.runs.errors import Unavailable
from stepwell.runs.execution.delivery.dispatch import Dispatcher
from stepwell.runs.execution.delivery.slots import Execute, Slots
from stepwell.runs.execution.upkeep import keep_doing
from stepwell.runs.storage.database import Database, Row, Transaction, spawn, stop
from stepwell.runs.storage.postgres.database import Postgres, PostgresTransaction
from stepwell.runs.storage.postgres.workspace import PROBE, report_probes
from stepwell.runs.storage.project import Project
from stepwell.settings import Settings

logger = logging.getLogger("stepwell.runs")

TASK = "stepwell.execute"
JOBS_AT_ONCE = 64


def queue_of(project: Project, graph_id: str) -> str:
    """Each graph of each project has a queue, so a worker is given only runs whose code it has."""
    return sha256(f"{project.key} {graph_id}".encode()).hexdigest()[:24]


class _Manager(JobManager):
    """A worker with no periodic task never notices that its listener or heartbeat has died."""

    _notified = False

    async def listen_for_jobs(
        self, *, on_notification: NotificationCallback, queues: Iterable[str] | None = None
    ) -> None:
        async def note(*, channel: str, notification: Notification) -> None:
            self._notified = True
            await on_notification(channel=channel, notification=notification)

        task = asyncio.current_task()
        while task and not task.cancelling():
            try:
                await super().listen_for_jobs(on_notification=note, queues=queues)
            except ConnectorException:
                await asyncio.sleep(0.2)

    async def update_heartbeat(self, worker_id: int) -> None:
        with suppress(ConnectorException):
            await super().update_heartbeat(worker_id)

    async def fetch_job(self, queues: Iterable[str] | None, worker_id: int) -> Job | None:
        # The worker forgets a notice that comes while it is fetching, and waits for its next poll.
        while True:
            self._notified = False
            job = await super().fetch_job(queues, worker_id)
            if job or not self._notified:
                return job

    async def finish_job(self, job: Job, status: Status, delete_job: bool) -> None:
        # The job of a worker that was taken for dead is gone, and one left behind is swept up.
        with suppress(ConnectorException):
            await super().finish_job(job, status, delete_job)


class JobDispatcher(Dispatcher):
    _database: Postgres

    def __init__(
        self, database: Database, graph_ids: Sequence[str], slots: Slots, settings: Settings
    ) -> None:
        assert isinstance(database, Postgres)
        super().__init__(database, graph_ids, slots)
        self._settings = settings
        self._app = App(connector=PsycopgConnector())
        self._app.job_manager = _Manager(self._app.connector)
        self._working: list[asyncio.Task[None]] = []

    async def start(self, execute: Execute) -> None:
        await super().start(execute)
        await self._app.open_async(self._database.pool)
        self._app.task(name=TASK)(self._receive)
        if self._graph_ids:
            report = partial(report_probes, self._database, self._settings.workspace)
            answer = keep_doing(self._database.signals, PROBE, report, 3600)
            self._working = [spawn(self._work()), spawn(answer)]

    async def stop(self) -> None:
        await super().stop()
        # With the database away, the worker's goodbye would hold up the drain.
        with suppress(TimeoutError):
            await asyncio.wait_for(stop(*self._working), 2)

    async def _work(self) -> None:
        """Procrastinate's worker stops when a fetch fails. The runs that it started go on."""
        timeout = self._settings.worker_timeout_seconds
        queues = [queue_of(self._database.project, graph_id) for graph_id in self._graph_ids]
        task = asyncio.current_task()
        while task and not task.cancelling():
            with suppress(ConnectorException):
                await self._app.run_worker_async(
                    queues=queues,
                    concurrency=JOBS_AT_ONCE,
                    fetch_job_polling_interval=1,
                    abort_job_polling_interval=3600,
                    update_heartbeat_interval=timeout / 5,
                    stalled_worker_timeout=timeout,
                    shutdown_graceful_timeout=0,
                    delete_jobs="always",
                    install_signal_handlers=False,
                )
            if not task.cancelling():
                logger.warning("The worker lost the database, and is starting again.")
                await asyncio.sleep(0.2)

    async def _receive(self, run: int) -> None:
        with suppress(Unavailable):
            for row in await self._ready_among([run]):
                self._place(row)

    async def _leave_to_others(self, sql: Transaction, run: Row) -> None:
        if run["worker"] is not None:
            return await super()._leave_to_others(sql, run)
        assert isinstance(sql, PostgresTransaction)
        job = Job(
            queue=queue_of(self._database.project, run["graph_id"]),
            lock=None,
            queueing_lock=None,
            task_name=TASK,
            task_kwargs={"run": run["id"]},
        )
        try:
            await self._app.job_manager.defer_job_async(job, connection=await sql.flush())
        except ConnectorException as error:
            # The transaction knows what to do about the driver's own errors.
            raise error.__cause__ or error from None

    async def recover(self) -> None:
        await super().recover()
        if not self._graph_ids:
            return
        await self._database.all(
            "DELETE FROM procrastinate_jobs WHERE status = 'doing' AND NOT EXISTS ("
            " SELECT 1 FROM procrastinate_workers AS workers WHERE workers.id = worker_id"
            " AND last_heartbeat > now() - make_interval(secs => ?))",
            self._settings.worker_timeout_seconds,
        )
