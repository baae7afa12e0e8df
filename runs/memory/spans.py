"""Keeping a thread's spans the same as its messages. A span is a few passages that never change."""

import asyncio
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import chain

import ormsgpack

from stepwell.runs.access.filters import Sql
from stepwell.runs.errors import NotFound
from stepwell.runs.memory.dates import dated, passages_in
from stepwell.runs.storage.database import Database, Reader, Row, Transaction
from stepwell.runs.storage.memory_rows import drop_spans
from stepwell.runs.storage.values.codec import Decoder
from stepwell.tools.memory.passages import Passage

SPAN_PASSAGES = 32
PASSAGE_OVERHEAD_BYTES = 64
"""Added to a span's size for each passage, so that a limit on size also limits their number."""

BATCH_THREADS, BATCH_PASSAGES, QUICK_PASSAGES = 200, 10_000, 500
RUNNING = "running"
"""A thread's `indexed_at` while its spans are those of a run's state. It equals no time."""

SCOPE = ("owner", "user_key", "project")
_INTO = f"spans ({', '.join(SCOPE)}, thread, start, count, size, digest, said_at, data)"


@dataclass(frozen=True)
class Respan:
    """What must change in one thread's spans."""

    thread: Row
    version: str
    kept: list[int]
    dropped: list[int]
    start: int
    added: list[Passage]

    def rows(self) -> Iterator[tuple[object, ...]]:
        head = [self.thread[name] for name in (*SCOPE, "id")]
        for offset in range(0, len(self.added), SPAN_PASSAGES):
            some = self.added[offset : offset + SPAN_PASSAGES]
            size = sum(len(each.text.encode()) + PASSAGE_OVERHEAD_BYTES for each in some)
            data = zlib.compress(ormsgpack.packb([tuple(each) for each in some]))
            yield *head, self.start + offset, len(some), size, _digest(some), some[-1].said_at, data


def unpack_span(data: bytes) -> list[list[str]]:
    """The fields of each passage."""
    passages: list[list[str]] = ormsgpack.unpackb(zlib.decompress(data))
    return passages


def scope_of(row: Row) -> tuple[object, ...]:
    return tuple(row[name] for name in SCOPE)


async def follow_stored(database: Database, threads: Sql) -> bool:
    """Bring up to date those threads whose state has changed. False if another process met one."""
    test, values = threads
    query = f"SELECT id FROM threads WHERE {test} AND indexed_at <> state_updated_at"
    stale = sorted(row["id"] for row in await database.scanner.all(query, *values))
    is_done, sql = True, database.reader
    for start in range(0, len(stale), BATCH_THREADS):
        keys = stale[start : start + BATCH_THREADS]
        spans, changes = await _spans_of(sql, keys), []
        for thread in await sql.all("SELECT * FROM threads WHERE id IN ? ORDER BY id", keys):
            with suppress(NotFound):
                passages = passages_in(await Decoder(sql, thread["id"]).load(thread["output"]))
                version = thread["state_updated_at"]
                changes.append(await _compare(sql, thread, version, spans[thread["id"]], passages))
            if sum(len(change.added) for change in changes) > BATCH_PASSAGES:
                is_done &= await _apply(database, changes)
                changes = []
            await asyncio.sleep(0)
        is_done &= await _apply(database, changes)
    return is_done


async def follow_running(database: Database, thread: Row, passages: Sequence[Passage]) -> bool:
    """The same for a thread whose run knows its messages better than its row does."""
    spans = (await _spans_of(database.reader, [thread["id"]]))[thread["id"]]
    change = await _compare(database.reader, thread, RUNNING, spans, passages)
    return not (change.added or change.dropped) or await _apply(database, [change])


async def _spans_of(sql: Reader, threads: list[int]) -> defaultdict[int, list[Row]]:
    columns = f"id, thread, start, count, digest, said_at, {', '.join(SCOPE)}"
    found: defaultdict[int, list[Row]] = defaultdict(list)
    query = f"SELECT {columns} FROM spans WHERE thread IN ? ORDER BY thread, start"
    for span in await sql.all(query, threads):
        found[span["thread"]].append(span)
    return found


async def _compare(
    sql: Reader, thread: Row, version: str, spans: list[Row], passages: Sequence[Passage]
) -> Respan:
    """Spans are kept up to the first that differs."""
    kept, end, since, scope = 0, 0, "", scope_of(thread)
    for span in spans:
        if (
            scope_of(span) != scope
            or _digest(passages[end : end + span["count"]]) != span["digest"]
        ):
            break
        kept, end, since = kept + 1, end + span["count"], span["said_at"]
    added = await dated(sql, thread, passages, end, since) if end < len(passages) else []
    ids = [span["id"] for span in spans]
    return Respan(thread, version, ids[:kept], ids[kept:], end, added)


def _digest(passages: Sequence[Passage]) -> bytes:
    return sha256("\0".join(chain.from_iterable(passages)).encode()).digest()[:16]


async def _apply(database: Database, changes: list[Respan]) -> bool:
    if not changes:
        return True
    rows = await asyncio.to_thread(lambda: [list(change.rows()) for change in changes])
    is_slow = any(c.dropped for c in changes) or sum(len(c.added) for c in changes) > QUICK_PASSAGES
    return await database.write(partial(_store, changes, rows), slow=is_slow)


async def _store(
    changes: list[Respan], rows: list[list[tuple[object, ...]]], sql: Transaction
) -> bool:
    """Under the threads' locks, so that nothing is stored for one that has just been deleted."""
    keys = [change.thread["id"] for change in changes]
    query = f"SELECT id, {', '.join(SCOPE)} FROM threads WHERE id IN ? ORDER BY id FOR UPDATE"
    scopes = {row["id"]: scope_of(row) for row in await sql.all(query, keys)}
    spans, is_done = await _spans_of(sql, keys), True
    for key, change, new in zip(keys, changes, rows, strict=True):
        is_same = [span["id"] for span in spans[key]] == change.kept + change.dropped
        if not is_same or scopes.get(key) != scope_of(change.thread):
            is_done = False
            continue
        if change.dropped:
            await drop_spans(sql, "thread = ? AND start >= ?", key, change.start)
        await sql.insert(_INTO, new)
        await sql.update("threads", key, indexed_at=change.version)
    return is_done
