"""Copying a SQLite installation into an empty PostgreSQL database."""

from bisect import bisect
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from hashlib import sha256
from itertools import accumulate
from pathlib import Path

from stepwell.errors import SettingsError, StepwellError
from stepwell.runs.errors import Conflict
from stepwell.runs.projects import with_data
from stepwell.runs.storage.connect import choose_database, default_path
from stepwell.runs.storage.database import Database, Reader, Transaction
from stepwell.runs.storage.project import Project, folder_name
from stepwell.runs.storage.room.erasing import finish_deletions
from stepwell.runs.storage.schema import OF_PROJECTS, TABLES
from stepwell.runs.storage.sqlite.database import Sqlite
from stepwell.settings import Settings

PAGE_ROWS = 500
PAGE_BYTES = 4 * 2**20
_LARGE = ("data", "spec", "metadata", "config", "interrupts", "output", "record", "value", "exact")


async def _pages(sql: Reader, table: str) -> AsyncIterator[list[dict[str, object]]]:
    """The table in the order of its key, which both databases compare byte by byte."""
    key = TABLES[table]
    sample = await sql.one(f"SELECT * FROM {table} LIMIT 1")
    if sample is None:
        return
    large = [f"coalesce(length({name}), 0)" for name in _LARGE if name in sample.keys()]  # noqa: SIM118
    after, last = "", list[object]()
    while sizes := await sql.all(
        f"SELECT {' + '.join(large) or 0} AS size FROM {table} {after} ORDER BY {key} LIMIT ?",
        *(*last, PAGE_ROWS),
    ):
        count = max(1, bisect(list(accumulate(row["size"] for row in sizes)), PAGE_BYTES))
        rows = await sql.all(f"SELECT * FROM {table} {after} ORDER BY {key} LIMIT ?", *last, count)
        yield [dict(row) for row in rows]
        last = [rows[-1][column] for column in key.split(", ")]
        after = f"WHERE ({key}) > ({', '.join('?' * len(last))})"


async def _fingerprint(sql: Reader, table: str) -> tuple[int, str]:
    count, digest = 0, sha256()
    async for page in _pages(sql, table):
        count += len(page)
        for row in page:
            digest.update(repr(sorted(row.items())).encode())
    return count, digest.hexdigest()


async def copy_to_postgres(settings: Settings, path: Path | None = None) -> dict[str, int]:
    """Copy every row, compare the two sides, and return each table's count. All or nothing."""
    path = path or default_path(settings)
    target = choose_database(settings, "command")
    if isinstance(target, Sqlite):
        raise SettingsError("Set STEPWELL_DATABASE_URL to the PostgreSQL database to copy into.")
    if not path.is_file():
        raise SettingsError(f"There is no SQLite database at {path}: name it with --from.")
    source = Sqlite(path.resolve(), "command", Project(settings.project or folder_name(settings)))
    async with AsyncExitStack() as stack:
        for database in (source, target):
            stack.push_async_callback(database.close)
            await database.open()
        return await _transfer(source, target)


async def _transfer(source: Database, target: Database) -> dict[str, int]:
    if await source.living() != {source.worker}:
        raise Conflict("The SQLite database is in use: stop the server and any command first.")
    await finish_deletions(source)  # Or a new thread could be given the id of a deleted one.
    moving = await _choose_project(source, target.project)
    query = "SELECT project, name FROM projects"
    names = [(row["project"], row["name"]) for row in await source.reader.all(query)]
    names.append((target.project.key, target.project.name))

    async def work(sql: Transaction) -> dict[str, int]:
        await sql.run("SET LOCAL idle_in_transaction_session_timeout = 0")
        await sql.run(f"LOCK TABLE {', '.join(TABLES)} IN EXCLUSIVE MODE")
        for table in TABLES:
            if not sql.repeated and await sql.one(f"SELECT 1 FROM {table} LIMIT 1"):
                raise Conflict(f"PostgreSQL already holds {table}: copy into an empty database.")
        for table in TABLES:
            async for page in _pages(source.scanner, table):
                rows = [tuple(row.values()) for row in page]
                await sql.insert(f"{table} ({', '.join(page[0])})", rows, "DO NOTHING")
        for table in ("threads", "runs", "assistants", "items", "segments", "spans"):
            await sql.run(
                f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}"
            )
        counts = {table: await _compare(source.scanner, sql, table) for table in TABLES}
        await sql.insert("projects (project, name)", names, "DO NOTHING")
        for table in OF_PROJECTS if moving != target.project.key else ():
            query = f"UPDATE {table} SET project = ? WHERE project = ?"
            await sql.run(query, target.project.key, moving)
        return counts

    return await target.write(work)


async def _choose_project(source: Database, target: Project) -> int:
    """The project that the target's servers will be. The others keep their names."""
    names = {row["project"]: row["name"] for row in await with_data(source.scanner)}
    for key in (target.key, source.project.key):
        if key in names:
            return key
    if len(names) > 1:
        raise SettingsError(
            f"The file holds several projects ({', '.join(names.values())}): copy from the folder"
            " of the one that is moving, or name it in STEPWELL_PROJECT."
        )
    return int(next(iter(names), target.key))


async def _compare(source: Reader, target: Reader, table: str) -> int:
    expected = await _fingerprint(source, table)
    if await _fingerprint(target, table) != expected:
        raise StepwellError(f"The copy of {table} differs from its source, so none was kept.")
    return expected[0]
