"""The seam between the storage logic and a database.

Queries are written once, with `?` for a value, `IN ?` for a list, and PostgreSQL's `FOR UPDATE`
and `FOR SHARE`, which SQLite has no need of: it runs one write transaction at a time.
"""

import asyncio
import contextvars
import uuid
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from stepwell.runs.errors import Disconnected
from stepwell.runs.storage.project import Project
from stepwell.runs.streaming.signals import Signals

T = TypeVar("T")
Row = Any
"""The driver's own row, which gives each column by name. Its columns depend on the query."""

LISTED_LENGTH = 8192


class Reader(ABC):
    project: Project
    """Whose rows the queries are about."""

    @abstractmethod
    async def all(self, query: str, *values: object) -> list[Row]: ...

    async def one(self, query: str, *values: object) -> Row | None:
        rows = await self.all(query, *values)
        return rows[0] if rows else None

    async def value(self, query: str, *values: object) -> Any:
        """The column named `value` of the first row, or None."""
        row = await self.one(query, *values)
        return None if row is None else row["value"]


class LightRows:
    """The columns for a query of many rows, with each large text left out until it is wanted."""

    def __init__(self, table: str, small: str, *large: str) -> None:
        cut = [f"CASE WHEN length({name}) <= {LISTED_LENGTH} THEN {name} END" for name in large]
        size = " + ".join(f"coalesce(length({name}), 0)" for name in large)
        named = [f"{text} AS {name}" for text, name in zip(cut, large, strict=True)]
        self.columns = ", ".join([small, *named, f"{size} > {LISTED_LENGTH} AS is_cut"])
        self._query = f"SELECT *, 0 AS is_cut FROM {table} WHERE id = ?"

    async def whole(self, sql: Reader, row: Row) -> Row | None:
        """The row with nothing left out, or None if it has been deleted since."""
        return await sql.one(self._query, row["id"]) if row["is_cut"] else row


class Transaction(Reader):
    def __init__(self, signals: Signals) -> None:
        self.topics: set[str] = set()
        self.repeated = False
        """Whether an earlier try at this work may have been committed."""

        self._signals = signals
        self._callbacks: list[Callable[[], object]] = []

    async def run(self, query: str, *values: object) -> None:
        await self.all(query, *values)

    @abstractmethod
    async def insert(self, into: str, rows: Sequence[Sequence[object]], conflict: str = "") -> None:
        """Add rows to `table (columns)`. `conflict` is what follows ON CONFLICT."""

    async def add(self, table: str, **columns: object) -> Row:
        """Insert one row, and return it with the id that it was given."""
        marks = ", ".join("?" * len(columns))
        query = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks}) RETURNING *"
        return await self.one(query, *columns.values())

    async def update(self, table: str, key: int, **columns: object) -> None:
        changes = ", ".join(f"{column} = ?" for column in columns)
        await self.run(f"UPDATE {table} SET {changes} WHERE id = ?", *columns.values(), key)

    def after_commit(self, callback: Callable[[], object]) -> None:
        self._callbacks.append(callback)

    def signal(self, topic: str, news: object = None, size: int = 0) -> None:
        """Wake the topic's watchers in every process on commit. Those here also get the news."""
        self.topics.add(topic)
        if news is None:
            self.after_commit(lambda: self._signals.wake(topic))
        else:
            self.after_commit(lambda: self._signals.deliver(topic, news, size))

    def committed(self) -> None:
        # Emptied, or a callback and this object would keep each other, and the news, in memory.
        callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            callback()


Work = Callable[[Transaction], Awaitable[T]]


class Database(ABC):
    reader: Reader
    """For queries that an index answers at once."""

    scanner: Reader
    """For queries that may take long."""

    def __init__(self, role: str, project: Project) -> None:
        self.project = project
        self.worker = f"{role}-{project.key:x}-{uuid.uuid4().hex[:16]}"
        """This process's name on the runs that it holds."""

        self.signals = Signals()

    @abstractmethod
    async def open(self) -> None:
        """Connect, bring the schema up to date, and begin to show signs of life."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def write(self, work: Work[T], *, slow: bool = False) -> T:
        """Do the work in a transaction, and return once that is durable.

        It goes ahead even if the caller is cancelled. It awaits nothing but its transaction, and
        may be run again after a lost connection, when its first commit may have gone through.
        """

    async def erase(self, work: Work[T], *, slow: bool = False) -> T:
        """Like `write`, for work that makes room. It may use what is held back from the others."""
        return await self.write(work, slow=slow)

    @abstractmethod
    async def check_room(self) -> None:
        """Raise `Unavailable` if the disk is too full for new work."""

    async def write_patiently(self, work: Work[T]) -> T:
        """Like `write`, but wait as long as it takes for the database to come back."""
        while True:
            with suppress(Disconnected):
                return await self.write(work)

    @abstractmethod
    async def living(self) -> set[str]:
        """The workers that cannot be taken for dead."""

    async def servers(self) -> list[str]:
        """The living workers that execute this project's runs."""
        ours = f"server-{self.project.key:x}-"
        return [worker for worker in await self.living() if worker.startswith(ours)]

    @abstractmethod
    async def reclaim_space(self) -> None:
        """Give the space of deleted rows back to the file system."""


def spawn(work: Coroutine[object, None, T]) -> asyncio.Task[T]:
    """Start a task that inherits nothing from the request or run that happened to cause it."""
    return asyncio.create_task(work, context=contextvars.Context())


async def stop(*tasks: asyncio.Task[object]) -> None:
    # Again and again: Python 3.11's `wait_for`, which libraries use, can swallow a cancel.
    pending = set(tasks)
    while pending:
        for task in pending:
            task.cancel()
        _, pending = await asyncio.wait(pending, timeout=0.5)
    await asyncio.gather(*tasks, return_exceptions=True)
