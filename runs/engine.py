"""The engine that the commands, the HTTP server and the workers all go through."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from langgraph.store.base import SearchItem, SearchOp

from stepwell.errors import SettingsError
from stepwell.runs import projects
from stepwell.runs.access.gate import Who
from stepwell.runs.access.store import GatedStore
from stepwell.runs.catalog import Catalog, GraphConfig, Source, load_graphs
from stepwell.runs.errors import Unavailable
from stepwell.runs.execution import upkeep
from stepwell.runs.execution.delivery.dispatch import Dispatcher
from stepwell.runs.execution.delivery.slots import Slots
from stepwell.runs.execution.executor import Executor
from stepwell.runs.execution.host import Host
from stepwell.runs.execution.outbox import WEBHOOKS
from stepwell.runs.execution.queue import Queue
from stepwell.runs.execution.services import Role, Services
from stepwell.runs.memory.resource import Memory
from stepwell.runs.records import timestamp
from stepwell.runs.resources.assistants import Assistants
from stepwell.runs.resources.crons import Crons
from stepwell.runs.resources.runs import Runs
from stepwell.runs.resources.states import States
from stepwell.runs.resources.store import Stores
from stepwell.runs.resources.thread_streams import ThreadStreams
from stepwell.runs.resources.threads import Threads
from stepwell.runs.resources.webhooks.sender import Webhooks
from stepwell.runs.schedules.book import Schedules
from stepwell.runs.schedules.firing import Firing
from stepwell.runs.schedules.lending import lend_schedules
from stepwell.runs.schedules.notices import Notices
from stepwell.runs.storage.connect import choose_database
from stepwell.runs.storage.database import Database, spawn, stop
from stepwell.runs.storage.journal import Journal
from stepwell.runs.storage.search.states import LABELS
from stepwell.runs.storage.sqlite.database import Sqlite
from stepwell.runs.streaming.signals import CLOCK, READY, STOP
from stepwell.settings import Settings
from stepwell.tools.workspace import key_folders

if TYPE_CHECKING:
    from stepwell.runs.execution.metrics import Metrics

READY_TIMEOUT_SECONDS = 2

# A command shows a failed run itself. Without this, Python would print the log line as well.
logger = logging.getLogger("stepwell.runs")
logger.addHandler(logging.NullHandler())


class Engine:
    """Use it as `async with Engine(settings) as engine`.

    Each operation takes its caller first: a key's name ("" where there are no keys) or a user.
    `graphs` maps ids to graphs or factories, and defaults to those of `config`, or else the
    built-in ones. Leaving the block drains a server's runs, and cancels a command's.

    It reaches the data of one project: `settings.project`, or else the one whose code is in
    `folder` (by default the current one) and whose workspace is that of the settings.
    """

    def __init__(
        self,
        settings: Settings,
        graphs: Mapping[str, Source] | None = None,
        role: Role = "server",
        *,
        folder: Path | None = None,
        config: GraphConfig | None = None,
        host: Host | None = None,
    ) -> None:
        self.settings = settings
        self._role = role
        self.config = config
        self._host = host or Host()
        self._folder = folder or (config.project if config else None)
        self._catalog = Catalog(load_graphs(settings, config) if graphs is None else graphs)
        self.graph_ids = self._catalog.ids
        self._metrics: Metrics | None = None
        self._draining: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            database = choose_database(self.settings, self._role, self._folder)
            stack.push_async_callback(database.close)
            await database.open()
            await projects.enter(database, self.graph_ids)
            self.project = database.project.name
            for warning in self.config.warnings if self.config else ():
                logger.warning("%s", warning)
            self._assemble(database)
            if self._role != "command":
                await self._prepare_to_serve()
            await self._services.dispatcher.start(self._executor.execute)
            # PostgreSQL would take it for dead only after a silence.
            if self._host.crew and (dead := self._host.crew.succeed(database.worker)):
                await upkeep.free_runs_of(self._services, self._queue, dead)
            self._chores = self._start_chores()
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        async with self._stack:
            await self.drain()

    async def _prepare_to_serve(self) -> None:
        for name in self.settings.api_keys:
            try:
                await asyncio.to_thread(key_folders.reserve, self.settings.workspace, name)
            except OSError as error:
                # A project with no file tools may well run on a disk that it cannot write to.
                logger.warning("The folder of key %s could not be set apart: %s", name, error)
        if self._role == "server":
            await projects.adopt_work(self._services)
        if hint := await self.point_to_other_projects():
            logger.info("%s", hint)

    @property
    def services(self) -> Services:
        """For an operator's command, which passes no gate."""
        return self._services

    async def point_to_other_projects(self) -> str | None:
        """A sentence for the operator, if their threads may be in another project."""
        return await projects.point_to_others(self._services.database)

    async def project_names(self) -> list[str]:
        """The projects that have data in the database."""
        return [row["name"] for row in await projects.with_data(self._services.database.scanner)]

    def _assemble(self, database: Database) -> None:
        if self._role != "command":
            from stepwell.runs.execution.metrics import Metrics

            self._metrics = Metrics(self._host.crew)
        dispatcher = self._choose_dispatcher(database)
        self._stores = store = Stores(database)
        if self.config:
            store.configure(self.config, self.settings.redact, self._role)
        self._services = services = Services(
            self.settings,
            self._role,
            database,
            self._catalog,
            dispatcher,
            Journal(database),
            store,
            self.config,
            self._host,
        )
        self._queue = queue = Queue(services)
        self._executor = Executor(services, queue, self._metrics)
        self.memory = Memory(services)
        services.lenders.append(self.memory.lend)
        self.states = States(services, queue)
        self.threads = Threads(services, self.states)
        self.assistants = Assistants(services, self.threads)
        self._webhooks = webhooks = Webhooks(services, Notices(services).send)
        self.runs = Runs(services, queue, self.assistants, webhooks)
        self.thread_streams = ThreadStreams(services, self.states)
        self.crons = Crons(services, queue, self.assistants, webhooks)
        self.schedules = Schedules(services, self.crons)
        self._firing = Firing(services, queue, self.assistants, self.crons)
        services.lenders.append(partial(lend_schedules, services, self.schedules))

    def _choose_dispatcher(self, database: Database) -> Dispatcher:
        served = self.graph_ids if self._role == "server" else []
        has_callers = self.settings.api_keys or (self.config and self.config.sections.get("auth"))
        slots = Slots(self.settings.concurrent_runs, is_shared=bool(has_callers))
        if not isinstance(database, Sqlite):
            from stepwell.runs.execution.delivery.jobs import JobDispatcher

            return JobDispatcher(database, served, slots, self.settings)
        if self._role == "gateway":
            raise SettingsError(
                "A server without a worker needs PostgreSQL: set STEPWELL_DATABASE_URL."
            )
        return Dispatcher(database, served, slots)

    def _start_chores(self) -> list[asyncio.Task[None]]:
        services = self._services
        chores: dict[str, Callable[[], Awaitable[float | None]]] = {
            STOP: self._executor.check_claims,
            READY: self._recover,
            "expiry": upkeep.Expiry(services).sweep,
            **self._stores.chores,
        }
        if self._role != "command":
            chores[LABELS] = self.threads.labeller.keep_up
            chores[CLOCK] = self._start_due_runs
            chores[WEBHOOKS] = self._webhooks.send_due
        seconds = min(2, self.settings.worker_timeout_seconds / 5)
        return [
            spawn(upkeep.keep_doing(services.database.signals, topic, chore, seconds))
            for topic, chore in chores.items()
        ]

    async def rescue(self) -> None:
        """Free the runs of dead processes now. A server does this by itself; a command does not."""
        await upkeep.rescue_runs(self._services, self._queue)

    async def _recover(self) -> None:
        if self._role != "command":
            await self.rescue()
        await self._services.dispatcher.recover()

    async def _start_due_runs(self) -> float | None:
        began = timestamp()
        await upkeep.start_delayed_runs(self._services, self._queue)
        await self.crons.fire_due()
        await self._firing.fire_due()
        return await upkeep.seconds_to_next_start(self._services, began)

    def store(self, who: Who) -> GatedStore:
        return GatedStore(self._services.gate, who, self._services.store)

    async def search_store(self, who: Who, op: SearchOp) -> AsyncGenerator[SearchItem]:
        """Like the store's `asearch`, with one item in memory at a time."""
        owner, allowed = await self.store(who).allow(op)
        assert isinstance(allowed, SearchOp)
        async for item in self._stores(owner).stream_search(allowed):
            yield item

    async def drain(self) -> None:
        """Start no more runs and let those under way finish; then fail the open streams.

        A run that needs longer than `drain_seconds` is left for the next server to resume.
        """
        self._draining = self._draining or spawn(self._drain())
        await asyncio.shield(self._draining)

    async def _drain(self) -> None:
        services, executor = self._services, self._executor
        executor.draining = True
        self._host.is_ready.set()
        await services.dispatcher.stop()
        if self._role == "command":
            await executor.drain(0, then="interrupt")
            await upkeep.free_runs_of(services, self._queue, services.database.worker)
        else:
            await executor.drain(self.settings.drain_seconds, then="shutdown")
        await stop(*self._chores)
        await self._webhooks.close()
        services.database.signals.close()

    async def check_ready(self) -> None:
        """Raise `Unavailable` unless this process should be sent new work."""
        if self._draining:
            raise Unavailable("The server is stopping.")
        try:
            async with asyncio.timeout(READY_TIMEOUT_SECONDS):
                await self._services.database.reader.one("SELECT 1 FROM migrations")
                await self._services.database.check_room()
        except TimeoutError:
            raise Unavailable("The database does not answer.") from None

    async def metrics(self) -> bytes:
        """The metrics in Prometheus's text format. A command has none."""
        return await self._metrics.render(self._services.database.reader) if self._metrics else b""
