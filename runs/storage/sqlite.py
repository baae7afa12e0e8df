"""SQLite, with group commits.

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
from contextlib import AsyncExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from stepwell.errors import SettingsError
from stepwell.runs.errors import Invalid, Unavailable
from stepwell.runs.storage import schema
from stepwell.runs.storage.database import Database, Reader, Row, T, Transaction, Work, spawn, stop
from stepwell.runs.storage.project import Project
from stepwell.runs.storage.room.disk import Disk
from stepwell.runs.streaming.bell import Bell
from stepwell.runs.streaming.signals import Signals

DIALECT = {
    "key": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "name": "TEXT",
    "bytes": "BLOB",
    "narrow": "WITHOUT ROWID",
    "drop_jobs": "",
}
LOCK_WAIT_SECONDS = 30
SHRINK_PAGES = 64
QUICK_COMMIT_SECONDS = 0.001
# Where there is no bell, as on Windows, each process looks for the others' commits this often.
LOOK_SECONDS = 0.05
CHECK_SECONDS = 0.25
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)


class _NoRoom(Unavailable):
    """Nothing was committed. It never leaves this module."""


class _Connection(Reader):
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
            kind = _NoRoom if getattr(error, "sqlite_errorcode", 0) in _NO_ROOM else Unavailable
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


class _Transaction(Transaction):
    def __init__(self, signals: Signals, connection: _Connection) -> None:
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


class _Job(NamedTuple):
    work: Work[object]
    slow: bool
    makes_room: bool
    done: asyncio.Future[Any]


class Sqlite(Database):
    def __init__(self, path: Path, role: str, project: Project) -> None:
        super().__init__(role, project)
        self._path = path
        self._locks = path.with_name(f"{path.name}-workers")
        self._bell = Bell(self._locks, self.worker, self.signals)
        self._jobs: list[_Job] = []
        self._writing: asyncio.Task[None] | None = None
        self._slow_commits = 0
        self._version: int | None = None
        self._closed = False
        self._stack = AsyncExitStack()
        self._disk = Disk(path, keeps_reserve=role != "command")
        self._stack.callback(self._disk.release_reserve)

    async def open(self) -> None:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._locks.mkdir(exist_ok=True)
            # The system frees this lock the moment the process dies, however it dies.
            lock = FileLock(self._locks / self.worker, thread_local=False)
            lock.acquire(LOCK_WAIT_SECONDS)
            self._stack.callback(_discard, lock)
            if not self._path.exists():
                self._path.touch(mode=0o600)
            self._writer = self._connect(busy_seconds=0)
        except (OSError, sqlite3.Error) as error:
            raise SettingsError(
                f"Cannot open the database {self._path} ({getattr(error, 'strerror', error)}):"
                " set STEPWELL_HOME to a folder that you can write in."
            ) from error
        await self._prepare()
        self._disk.take_reserve(self._pages("page_count"))
        self._stack.callback(self._bell.close)
        self._bell.open()
        self._stack.push_async_callback(stop, spawn(self._look_for_others()))

    def _connect(self, *, busy_seconds: float, threaded: bool = False) -> _Connection:
        connection = _Connection(self._path, busy_seconds=busy_seconds, threaded=threaded)
        connection.project = self.project
        self._stack.callback(connection.close)
        return connection

    async def _prepare(self) -> None:
        for pragma in (
            "journal_size_limit = 16777216",
            "synchronous = FULL",
            "fullfsync = ON",
            "secure_delete = ON",
            "foreign_keys = ON",
            "temp_store = MEMORY",
        ):
            await self._writer.wait_for_lock(f"PRAGMA {pragma}")
        self.reader = self._connect(busy_seconds=LOCK_WAIT_SECONDS)
        self.scanner = self._connect(busy_seconds=LOCK_WAIT_SECONDS, threaded=True)
        built = await self.reader.one("SELECT 1 FROM sqlite_master WHERE name = 'migrations'")
        if not built or await schema.read_version(self.reader) < len(schema.MIGRATIONS):
            await self._writer.wait_for_lock("PRAGMA auto_vacuum = INCREMENTAL")
            await self._writer.wait_for_lock("PRAGMA journal_mode = WAL")
            await self.write(lambda sql: schema.migrate(sql, DIALECT), slow=bool(built))

    async def close(self) -> None:
        self._closed = True
        if self._writing:
            await self._writing
        await self._stack.aclose()

    async def write(self, work: Work[T], *, slow: bool = False) -> T:
        return await self._submit(work, slow=slow, makes_room=False)

    async def erase(self, work: Work[T], *, slow: bool = False) -> T:
        result = await self._submit(work, slow=slow, makes_room=True)
        if self._disk.is_tight(self._pages("page_count")):
            await self.reclaim_space()
        else:
            await asyncio.sleep(0)
        return result

    async def _submit(self, work: Work[T], *, slow: bool, makes_room: bool) -> T:
        if self._closed:
            raise Unavailable("The database is closed.")
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.append(_Job(work, slow, makes_room, done))
        self._writing = self._writing or spawn(self._write_groups())
        return await done

    async def _write_groups(self) -> None:
        try:
            while self._jobs:
                jobs, self._jobs = self._jobs, []
                error = await self._attempt(jobs)
                for job in jobs if error else ():
                    is_full = isinstance(error, _NoRoom) and not job.done.done()
                    failure = await self._write_when_full(job) if is_full else error
                    if failure and not job.done.done():
                        job.done.set_exception(_public(failure))
        finally:
            self._writing = None

    async def _attempt(self, jobs: list[_Job]) -> Exception | None:
        try:
            await self._write_group(jobs)
        except Exception as error:
            self._writer.raw.rollback()
            return error
        return None

    async def _write_when_full(self, job: _Job) -> Exception | None:
        """Try again alone, in the room that the log took. A deletion also gets the reserve."""
        if job.makes_room:
            self._disk.release_reserve()
        await self._empty_log()
        error = await self._attempt([job])
        if isinstance(error, _NoRoom) and job.makes_room:
            # There is no room to overwrite it all. `erase` then cuts the freed pages off the file.
            await self._empty_log()
            self._writer.raw.execute("PRAGMA secure_delete = FAST")
            error = await self._attempt([job])
            self._writer.raw.execute("PRAGMA secure_delete = ON")
        if error:
            await self._empty_log()
        return error

    def _pages(self, counter: str) -> int:
        """`page_count` or `freelist_count`, as last committed."""
        assert isinstance(self.reader, _Connection)
        return int(self.reader.raw.execute(f"PRAGMA {counter}").fetchone()[0])

    def _full(self) -> _NoRoom:
        return _NoRoom(
            f"The disk of the database {self._path.name} is full: delete threads, or make room."
        )

    async def check_room(self) -> None:
        if not self._disk.is_ready(self._pages("page_count"), self._pages("freelist_count")):
            raise _public(self._full())

    async def _write_group(self, jobs: list[_Job]) -> None:
        await self._writer.wait_for_lock("BEGIN IMMEDIATE")
        finished = []
        for job in jobs:
            sql = _Transaction(self.signals, self._writer)
            try:
                finished.append((job, sql, await self._try(job, sql, alone=len(jobs) == 1)))
            except Exception as error:
                # After some faults, a full disk among them, SQLite rolls back the whole group.
                if (
                    len(jobs) == 1
                    or isinstance(error, _NoRoom)
                    or not self._writer.raw.in_transaction
                ):
                    raise
                await sql.run("ROLLBACK TO job")
                if not job.done.done():
                    job.done.set_exception(error)
        [(pages,)] = self._writer.raw.execute("PRAGMA page_count")
        if not (all(job.makes_room for job in jobs) or self._disk.admits(pages)):
            raise self._full()
        threaded = self._slow_commits > 1 or any(job.slow for job in jobs)
        await self._writer.call(self._commit, threaded=threaded)
        self._bell.ring({topic for _, sql, _ in finished for topic in sql.topics})
        for job, sql, result in finished:
            sql.committed()
            if not job.done.done():
                job.done.set_result(result)

    async def _try(self, job: _Job, sql: Transaction, *, alone: bool) -> object:
        if not alone:
            await sql.run("SAVEPOINT job")
        self._writer.threaded = job.slow
        try:
            result = await job.work(sql)
        finally:
            self._writer.threaded = False
        if not alone:
            await sql.run("RELEASE job")
        return result

    def _commit(self) -> None:
        started = time.perf_counter()
        self._writer.raw.commit()
        slow = time.perf_counter() - started > QUICK_COMMIT_SECONDS
        self._slow_commits = self._slow_commits + 1 if slow else 0
        self._read_data_version()

    def _read_data_version(self) -> None:
        # The number moves only when another connection has committed.
        self._version = self._writer.raw.execute("PRAGMA data_version").fetchone()[0]

    async def _look_for_others(self) -> None:
        """Look for commits for as long as there is a process that cannot ring this one."""
        seen, members_at, hears_all = None, None, False
        while True:
            self._bell.check()
            with suppress(OSError, sqlite3.OperationalError):
                # The time also tells of a process that has come and gone since the last look.
                changed_at = self._locks.stat().st_mtime_ns
                if changed_at != members_at or not hears_all:
                    members_at, hears_all = changed_at, await self.living() <= self._bell.heard
                    if not self._writing:
                        self._read_data_version()
                    if self._version != seen or hears_all:
                        seen = self._version
                        self.signals.wake_all()
            await asyncio.sleep(CHECK_SECONDS if hears_all else LOOK_SECONDS)

    async def living(self) -> set[str]:
        others = (path for path in self._locks.iterdir() if path.name != self.worker)
        return {self.worker, *(path.name for path in others if _is_held(path))}

    async def reclaim_space(self) -> None:
        async def shrink(sql: Transaction) -> None:
            # Python steps this statement once, and each step frees one page.
            for _ in range(SHRINK_PAGES):
                await sql.run("PRAGMA incremental_vacuum(1)")

        free = self._pages("freelist_count")
        for _ in range(0, free, SHRINK_PAGES):
            await self._submit(shrink, slow=False, makes_room=True)
        if free and not self._writing:
            self._writing = spawn(self._empty_log_and_go_on())
            await asyncio.shield(self._writing)

    async def _empty_log(self) -> None:
        with suppress(Unavailable):
            await self._writer.call(
                self._writer.raw.executescript, "PRAGMA wal_checkpoint(TRUNCATE)", threaded=True
            )

    async def _empty_log_and_go_on(self) -> None:
        await self._empty_log()
        await self._write_groups()


def _public(error: Exception) -> Exception:
    """A failed run is named after its error's class."""
    return Unavailable(str(error)) if isinstance(error, _NoRoom) else error


def _is_held(path: Path) -> bool:
    lock = FileLock(path, thread_local=False)
    try:
        # A file that is new may belong to a process that is about to lock it.
        old = time.time() - path.stat().st_mtime > LOCK_WAIT_SECONDS
        lock.acquire(blocking=False)
    except FileNotFoundError:
        return False
    except Timeout:
        return True
    if old:
        _discard(lock)
    else:
        lock.release()
    return False


def _discard(lock: FileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
