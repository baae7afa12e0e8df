"""SQLite, with group commits."""

import asyncio
import sqlite3
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from stepwell.errors import SettingsError
from stepwell.runs.errors import Unavailable
from stepwell.runs.storage import schema
from stepwell.runs.storage.database import Database, T, Transaction, Work, spawn, stop
from stepwell.runs.storage.project import Project
from stepwell.runs.storage.room.disk import Disk
from stepwell.runs.storage.sqlite.bell import Bell
from stepwell.runs.storage.sqlite.connection import (
    LOCK_WAIT_SECONDS,
    NoRoom,
    SqliteConnection,
    SqliteTransaction,
)
from stepwell.runs.storage.sqlite.members import living_members, membership

DIALECT = {
    "key": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "name": "TEXT",
    "bytes": "BLOB",
    "narrow": "WITHOUT ROWID",
    "drop_jobs": "",
}
SHRINK_PAGES = 64
QUICK_COMMIT_SECONDS = 0.001
# Where there is no bell, as on Windows, each process looks for the others' commits this often.
LOOK_SECONDS = 0.05
CHECK_SECONDS = 0.25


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
            self._stack.enter_context(membership(self._locks, self.worker))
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

    def _connect(self, *, busy_seconds: float, threaded: bool = False) -> SqliteConnection:
        connection = SqliteConnection(self._path, busy_seconds=busy_seconds, threaded=threaded)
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
                    is_full = isinstance(error, NoRoom) and not job.done.done()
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
        if isinstance(error, NoRoom) and job.makes_room:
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
        assert isinstance(self.reader, SqliteConnection)
        return int(self.reader.raw.execute(f"PRAGMA {counter}").fetchone()[0])

    def _full(self) -> NoRoom:
        return NoRoom(
            f"The disk of the database {self._path.name} is full: delete threads, or make room."
        )

    async def check_room(self) -> None:
        if not self._disk.is_ready(self._pages("page_count"), self._pages("freelist_count")):
            raise _public(self._full())

    async def _write_group(self, jobs: list[_Job]) -> None:
        await self._writer.wait_for_lock("BEGIN IMMEDIATE")
        finished = []
        for job in jobs:
            sql = SqliteTransaction(self.signals, self._writer)
            try:
                finished.append((job, sql, await self._try(job, sql, alone=len(jobs) == 1)))
            except Exception as error:
                # After some faults, a full disk among them, SQLite rolls back the whole group.
                if (
                    len(jobs) == 1
                    or isinstance(error, NoRoom)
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
        return living_members(self._locks, self.worker)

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
    return Unavailable(str(error)) if isinstance(error, NoRoom) else error
