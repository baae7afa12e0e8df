"""Delivering runs to the executor. A dispatcher holds no rule: the runs table is the truth."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from stepwell.runs.storage.database import Database, Row, Transaction, spawn
from stepwell.runs.streaming.signals import READY

Execute = Callable[[int], Awaitable[None]]


class Dispatcher(Protocol):
    async def submit(self, sql: Transaction, run: Row) -> None:
        """Arrange, as part of the transaction that makes the run ready, for it to be executed."""

    async def recover(self) -> None:
        """Deliver the ready runs whose delivery was lost."""

    async def start(self, execute: Execute) -> None: ...

    async def stop(self) -> None:
        """Deliver nothing more."""


class LocalDispatcher:
    """A task for each run, in this process.

    It takes the runs that are tied to this process, and its project's untied runs of these graphs.
    """

    def __init__(self, database: Database, graph_ids: Sequence[str], slots: int) -> None:
        self._database = database
        self._graph_ids = graph_ids
        self._slots = asyncio.Semaphore(slots)
        self._execute: Execute | None = None
        self._waiting: set[int] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, execute: Execute) -> None:
        self._execute = execute

    async def stop(self) -> None:
        self._execute = None

    async def submit(self, sql: Transaction, run: Row) -> None:
        if self._takes(run):
            key = run["id"]
            sql.after_commit(lambda: self._deliver(key))
        else:
            sql.signal(READY)

    async def recover(self) -> None:
        ours = self._database.project.owns
        query = f"SELECT id, worker, graph_id FROM runs WHERE stage = 'ready' AND {ours}"
        for run in sorted(await self._database.reader.all(query), key=lambda run: run["id"]):
            if self._takes(run):
                self._deliver(run["id"])

    def _takes(self, run: Row) -> bool:
        if run["worker"] is None:
            return run["graph_id"] in self._graph_ids
        return bool(run["worker"] == self._database.worker)

    def _deliver(self, run: int) -> None:
        if self._execute and run not in self._waiting:
            self._waiting.add(run)
            task = spawn(self.execute(run))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def execute(self, run: int) -> None:
        """Execute the run once a slot is free."""
        async with self._slots:
            self._waiting.discard(run)
            if self._execute:
                await self._execute(run)
