"""The labels of threads' values. They are made after the runs, which so pay nothing for them.

A search takes each thread whose labels are out of date for a possible match, and reads it. So its
result never depends on how far the labelling has got.
"""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from stepwell.runs.access.filters import Sql
from stepwell.runs.errors import Unavailable
from stepwell.runs.storage.database import Database, Reader, Row, Transaction
from stepwell.runs.storage.search.labels import RARE_LABEL, LabelTable
from stepwell.runs.storage.search.leaves import UNKNOWN, Wanted, labels_of
from stepwell.runs.storage.values.classes import Classes
from stepwell.runs.storage.values.codec import Decoder
from stepwell.runs.to_json import jsonable

LABELS = "labels"
"""The topic of the chore."""

BATCH_THREADS, BATCH_LABELS = 64, 2000
# Until the first search by values, labels get only the time that a process has to spare.
SPARE_BELOW_CPU = 0.3
EAGER_SECONDS = 0.2
_AT_ONCE = 4
_QUICK_BYTES = 16 * 1024
_TABLE = LabelTable("value_labels", "thread")
# The words of the index `threads_to_label`.
_IS_STALE = "hidden = 0 AND output IS NOT NULL AND labelled_at <> state_updated_at"


async def holding(sql: Reader, owner: str, wanted: Wanted) -> tuple[Sql, set[int] | None]:
    """The test for threads whose values may have what is wanted, and any short list of them."""
    # In this order, or a thread that is labelled in between would be in neither list.
    stale = await _stale(sql, owner, RARE_LABEL)
    listed = await _TABLE.holding(sql, wanted) if len(stale) < RARE_LABEL else None
    test, values = _TABLE.may_hold(wanted)
    return (f"({_IS_STALE} OR {test})", values), None if listed is None else listed.union(stale)


def is_unsure(wanted: Wanted) -> Sql:
    test, values = _TABLE.is_unsure(wanted)
    return f"({_IS_STALE} OR {test})", values


async def _stale(sql: Reader, owner: str | None, most: int) -> list[int]:
    test, values = ("1 = 1", []) if owner is None else ("owner = ?", [owner])
    query = f"SELECT id FROM threads WHERE {_IS_STALE} AND {sql.project.sees} AND {test}"
    # The order is the index's, which keeps the database from choosing another.
    rows = await sql.all(f"{query} ORDER BY project, owner LIMIT ?", *values, most)
    return [row["id"] for row in rows]


class _Labelled(NamedTuple):
    version: str
    labels: set[int]


class _NotingClasses(Classes):
    """An object's JSON depends on its class, which another process may have loaded."""

    lacks_one = False

    def find(self, module: str, name: str) -> type | None:
        found = super().find(module, name)
        self.lacks_one |= found is None
        return found


class Labeller:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = asyncio.Lock()
        self._is_wanted = False
        self._looked = time.monotonic(), time.process_time()

    async def keep_up(self) -> float | None:
        """A chore. It leaves what is less than a batch, which a search makes up for quickly."""
        if not (self._is_wanted or self._has_time()):
            return None
        has_worked = await self._label(None, least=BATCH_THREADS)
        self._looked = time.monotonic(), time.process_time()
        if self._is_wanted:
            return 0.001 if has_worked else EAGER_SECONDS
        # Long enough to see whether the process has found other work.
        return 0.02 if has_worked else None

    def _has_time(self) -> bool:
        (then, spent), self._looked = self._looked, (time.monotonic(), time.process_time())
        return self._looked[1] - spent < SPARE_BELOW_CPU * (self._looked[0] - then)

    async def catch_up(self, owner: str, threads: int) -> None:
        """For a search that is about to read so many threads. It works on a full disk too."""
        if not self._is_wanted:
            self._is_wanted = True
            self._database.signals.wake(LABELS)
        with suppress(Unavailable):
            while threads > 0 and await self._label(owner, least=1):
                threads -= BATCH_THREADS

    async def _label(self, owner: str | None, *, least: int) -> bool:
        """Label one batch. Return whether it was a full one."""
        sql = self._database.reader
        if len(await _stale(sql, owner, least)) < least:
            return False
        async with self._lock:
            keys = await _stale(sql, owner, BATCH_THREADS)
            query = "SELECT id, owner, state_updated_at, output FROM threads WHERE id IN ?"
            made: dict[int, _Labelled] = {}
            threads = await sql.all(query, keys)
            for start in range(0, len(threads), _AT_ONCE):
                some = threads[start : start + _AT_ONCE]
                made.update(await asyncio.gather(*(_of(sql, thread) for thread in some)))
                if sum(len(each.labels) for each in made.values()) > BATCH_LABELS:
                    await self._database.write(partial(_store, made))
                    made = {}
            if made:
                await self._database.write(partial(_store, made))
        return len(keys) == BATCH_THREADS


async def _of(sql: Reader, thread: Row) -> tuple[int, _Labelled]:
    decoder = Decoder(sql, thread["id"], classes := _NotingClasses())

    def label(values: object) -> set[int]:
        return labels_of(thread["owner"], UNKNOWN if classes.lacks_one else jsonable(values))

    try:
        values = await decoder.load(thread["output"])
        is_small = decoder.decoded_bytes <= _QUICK_BYTES
        labels = label(values) if is_small else await asyncio.to_thread(label, values)
    except Unavailable:
        raise
    except Exception:
        # A class's own code may raise anything. The search that needs this thread will say so.
        labels = labels_of(thread["owner"], UNKNOWN)
    return thread["id"], _Labelled(thread["state_updated_at"], labels)


async def _store(made: dict[int, _Labelled], sql: Transaction) -> None:
    """Under the threads' locks, and only for those that are still there and still the same."""
    query = "SELECT id, state_updated_at FROM threads WHERE id IN ? ORDER BY id FOR UPDATE"
    rows = await sql.all(query, list(made))
    keys = [row["id"] for row in rows if row["state_updated_at"] == made[row["id"]].version]
    held: defaultdict[int, set[int]] = defaultdict(set)
    for row in await sql.all("SELECT label, thread FROM value_labels WHERE thread IN ?", keys):
        held[row["thread"]].add(row["label"])
    for key in keys:
        if gone := held[key] - made[key].labels:
            query = "DELETE FROM value_labels WHERE thread = ? AND label IN ?"
            await sql.run(query, key, list(gone))
    added = sorted((label, key) for key in keys for label in made[key].labels - held[key])
    await sql.insert("value_labels (label, thread)", added)
    await sql.run("UPDATE threads SET labelled_at = state_updated_at WHERE id IN ?", keys)
