"""Deleting much in small transactions, because a deletion needs room for what it overwrites.

A deleted thread loses its row at once, and is listed in `deletions` until the rest has gone too.
So whichever process comes next finishes the work after a crash.
"""

from collections.abc import Awaitable, Callable

from stepwell.runs.storage.database import Database, Row, Transaction
from stepwell.runs.storage.schema import TABLES
from stepwell.runs.storage.values.holds import FOR_EVENTS, LOOSE, let_go

STEP_BYTES = 512 * 1024
_STEP_ROWS = 512
_STEP_THREADS = 32
# What deleting a row rewrites besides the row, on average.
_ROW_BYTES = 512
_OF_THREADS = (
    ("events", "run IN (SELECT id FROM runs WHERE thread IN ?)", "length(data)"),
    ("value_labels", "thread IN ?", "0"),
    ("holds", "thread IN ?", "0"),
    ("parts", "thread IN ?", "length(data)"),
    ("writes", "thread IN ?", "length(data)"),
    ("checkpoints", "thread IN ?", "length(data)"),
    ("runs", "thread IN ?", "length(spec)"),
)


class Step:
    """One transaction's deletions. Each method returns whether it has deleted all there was."""

    def __init__(self, sql: Transaction) -> None:
        self.sql = sql
        self._left = STEP_BYTES

    async def _choose(self, query: str, *values: object) -> tuple[list[Row], bool]:
        rows = await self.sql.all(f"{query} LIMIT {_STEP_ROWS}", *values)
        for count, row in enumerate(rows):
            if self._left <= 0:
                return rows[:count], False
            self._left -= (row["size"] or 0) + _ROW_BYTES
        return rows, len(rows) < _STEP_ROWS

    async def delete(self, table: str, test: str, size: str, *values: object) -> bool:
        key = TABLES[table].split(", ")
        query = f"SELECT {TABLES[table]}, {size} AS size FROM {table} WHERE {test}"
        rows, is_all = await self._choose(query, *values)
        if is_all and rows:
            await self.sql.run(f"DELETE FROM {table} WHERE {test}", *values)
        # Tested again, since another process may have changed the row.
        one = " AND ".join([*(f"{column} = ?" for column in key), test])
        for row in () if is_all else rows:
            await self.sql.run(f"DELETE FROM {table} WHERE {one}", *(row[c] for c in key), *values)
        return is_all

    async def drop_events(self, runs: list[int]) -> bool:
        if not await self.delete("events", "run IN ?", "length(data)", runs):
            return False
        holds, is_all = await self._choose(
            "SELECT *, (SELECT length(data) FROM parts WHERE thread = holds.thread"
            f" AND digest = holds.digest AND revision = {LOOSE}) AS size"
            f" FROM holds WHERE run IN ? AND purpose = {FOR_EVENTS}",
            runs,
        )
        await let_go(self.sql, holds)
        return is_all


async def in_steps(database: Database, work: Callable[[Step], Awaitable[bool]]) -> None:
    """Repeat the work, in a transaction each time, until it says that it is done."""
    while not await database.erase(lambda sql: work(Step(sql))):
        pass


async def expire_events(database: Database, runs: list[int]) -> None:
    async def work(step: Step) -> bool:
        if is_done := await step.drop_events(runs):
            await step.sql.run("UPDATE runs SET events_expire_at = NULL WHERE id IN ?", runs)
        return is_done

    await in_steps(database, work)


async def expire_items(database: Database, now: str) -> None:
    test = "expires_at <= ?"
    size = "length(value) + coalesce(length(exact), 0)"
    if await database.reader.one(f"SELECT 1 FROM items WHERE {test} LIMIT 1", now):
        await in_steps(database, lambda step: step.delete("items", test, size, now))


async def finish_deletions(database: Database, thread: int | None = None) -> None:
    """Erase what is left of one deleted thread, or of them all."""
    query = f"SELECT thread FROM deletions WHERE thread = coalesce(?, thread) LIMIT {_STEP_THREADS}"

    async def work(step: Step) -> bool:
        locked = await step.sql.all(f"{query} FOR UPDATE", thread)
        threads = [row["thread"] for row in locked]
        for table, test, size in _OF_THREADS:
            if not await step.delete(table, test, size, threads):
                return False
        await step.sql.run("DELETE FROM deletions WHERE thread IN ?", threads)
        return True

    while await database.reader.one(query, thread):
        await in_steps(database, work)


async def remove_run(sql: Transaction, run: int) -> None:
    """Delete a run of a locked thread, with its request and its events."""
    await let_go(sql, await sql.all("SELECT * FROM holds WHERE run = ?", run))
    await sql.run("DELETE FROM events WHERE run = ?", run)
    await sql.run("DELETE FROM runs WHERE id = ?", run)
