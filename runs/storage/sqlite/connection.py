"""One connection to SQLite.

A statement takes microseconds and a hop to another thread takes far longer, so statements run on
the event loop. Only what can wait goes to a thread: a scan, a bulk change, another process's
lock, and the commit on a disk that is slow to flush.
"""

import asyncio
import re
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

from stepwell.runs.errors import Invalid, Unavailable
from stepwell.runs.storage.database import Reader, Row, T, Transaction
from stepwell.runs.streaming.signals import Signals

LOCK_WAIT_SECONDS = 30
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)


class NoRoom(Unavailable):
    """Nothing was committed. It never leaves this package."""


class SqliteConnection(Reader):
    """One connection, and the thread for its slow calls. One call runs at a time."""

    def __init__(self, path: Path, *, busy_seconds: float, threaded: bool = False) -> None:
        self.raw = sqlite3.connect(
            path,
            timeout=busy_seconds,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=256,
        )
        self.raw.row_factory = sqlite3.Row
        self.threaded = threaded
        self._path = path
        self._thread = ThreadPoolExecutor(1, "stepwell-sqlite")

    async def call(self, function: Callable[..., T], *arguments: object, threaded: bool) -> T:
        try:
            if not threaded:
                return function(*arguments)
            return await asyncio.wrap_future(self._thread.submit(function, *arguments))
        except (UnicodeEncodeError, OverflowError):
            raise Invalid("A name or a number in the request cannot be stored.") from None
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            kind = NoRoom if getattr(error, "sqlite_errorcode", 0) in _NO_ROOM else Unavailable
            raise kind(f"The database {self._path.name} failed: {error}.") from error

    async def all(self, query: str, *values: object) -> list[Row]:
        return await self.call(self._fetch, query, values, threaded=self.threaded)

    def _fetch(self, query: str, values: Sequence[object]) -> list[Row]:
        query = _dialect(query)
        if "IN ?" in query:
            marks = [f"({','.join('?' * len(v))})" if isinstance(v, list) else "?" for v in values]
            query = query.replace("?", "{}").format(*marks)
            values = [item for v in values for item in (v if isinstance(v, list) else [v])]
        return self.raw.execute(query, values).fetchall()

    async def wait_for_lock(self, statement: str) -> None:
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                await self.all(statement)
                return
            except Unavailable as error:
                code = getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF
                if code != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.001)

    def close(self) -> None:
        self._thread.shutdown()
        self.raw.close()


@lru_cache(maxsize=512)
def _dialect(query: str) -> str:
    query = query.replace("string_agg(", "group_concat(").replace("strpos(", "instr(")
    return re.sub(r" FOR (UPDATE|SHARE)$", "", query)


class SqliteTransaction(Transaction):
    def __init__(self, signals: Signals, connection: SqliteConnection) -> None:
        super().__init__(signals)
        self._connection = connection
        self.project = connection.project

    async def all(self, query: str, *values: object) -> list[Row]:
        return await self._connection.all(query, *values)

    async def insert(self, into: str, rows: Sequence[Sequence[object]], conflict: str = "") -> None:
        if rows:
            query = f"INSERT INTO {into} VALUES ({','.join('?' * len(rows[0]))})"
            query += conflict and f" ON CONFLICT {conflict}"
            writer = self._connection
            await writer.call(writer.raw.executemany, query, rows, threaded=writer.threaded)
