"""The inverted index. A segment covers many spans of one user, and never changes.

Small segments are merged as they appear, so that a search reads a few rows for each term however
many threads there are. A segment's terms are spread over rows of `postings` by their hash.
"""

import asyncio
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import ormsgpack

from stepwell.runs.access.filters import Sql
from stepwell.runs.memory.spans import SCOPE, scope_of, unpack_span
from stepwell.runs.storage.database import Database, Reader, Row, Transaction
from stepwell.tools.memory.ranking import IndexBlock, index_block

SEGMENT_BYTES = 2**21
"""Deleting a thread makes the next search pack this much again."""

SEGMENT_SPANS = 10_000
LOOSE_BYTES, LOOSE_SPANS = 2**13, 32
"""This much is indexed anew by each search, which is quicker than storing a segment."""

QUICK_BYTES = 2**16
BYTES_A_BUCKET = 1024
LAYOUT = np.dtype([("id", "<i8"), ("thread", "<i8"), ("start", "<i4"), ("count", "u1")])
"""Each of a segment's spans, in the order of its passages."""

_BUCKET_BITS = 16
_IDS_A_QUERY = 10_000


class Overtaken(Exception):
    """Another process changed the index meanwhile."""


class Segment(NamedTuple):
    key: int
    size: int
    layout: bytes
    lengths: bytes
    postings: Mapping[str, bytes] | None = None
    """Only for one that is not stored."""


class PackedSegment(NamedTuple):
    columns: dict[str, object]
    buckets: list[bytes]
    spans: list[int]


async def segments_of(database: Database, of_spans: Sql, of_segments: Sql) -> list[Segment]:
    """Segments that hold all of those spans."""
    # One statement, so that both answers are of the same moment.
    query = (
        "SELECT id, size, layout AS data, lengths, 0 AS thread, 0 AS start, 0 AS count"
        f" FROM segments WHERE {of_segments[0]}"
        " UNION ALL SELECT id, size, data, NULL, thread, start, count FROM (SELECT * FROM spans"
        f" WHERE segment IS NULL AND {of_spans[0]} LIMIT {LOOSE_SPANS}) AS loose"
    )
    for _ in range(2):
        rows = await database.reader.all(query, *of_segments[1], *of_spans[1])
        loose = [row for row in rows if row["count"]]
        if len(loose) < LOOSE_SPANS and (size := sum(row["size"] for row in loose)) <= LOOSE_BYTES:
            found = [
                Segment(row["id"], row["size"], row["data"], row["lengths"])
                for row in rows
                if not row["count"]
            ]
            return [*found, Segment(0, size, _layout(loose), *_index(loose))] if loose else found
        await _pack_loose(database, of_spans)
    raise Overtaken


async def _pack_loose(database: Database, reach: Sql) -> None:
    """Put the spans that are in no segment into one."""
    test, values = reach
    query = (
        f"SELECT id, size, {', '.join(SCOPE)} FROM spans"
        f" WHERE segment IS NULL AND {test} ORDER BY thread, start"
    )
    scopes: defaultdict[tuple[object, ...], list[Row]] = defaultdict(list)
    for span in await database.reader.all(query, *values):
        scopes[scope_of(span)].append(span)
    for spans in scopes.values():
        for batch in _batches(spans):
            with suppress(Overtaken):
                await _pack(database, batch)


def _batches(spans: list[Row]) -> Iterator[list[Row]]:
    start, size = 0, 0
    for place, span in enumerate(spans):
        if size + span["size"] > SEGMENT_BYTES or place - start == SEGMENT_SPANS:
            yield spans[start:place]
            start, size = place, 0
        size += span["size"]
    yield spans[start:]


async def _pack(database: Database, loose: list[Row]) -> None:
    sql, scope = database.reader, scope_of(loose[0])
    size, merged = sum(span["size"] for span in loose), []
    test = " AND ".join(f"{name} = ?" for name in SCOPE)
    for other in await sql.all(f"SELECT id, size FROM segments WHERE {test} ORDER BY size", *scope):
        # Only with its like, so that a passage is packed again a few times in its life.
        if other["size"] > 2 * size or size + other["size"] > SEGMENT_BYTES:
            break
        size += other["size"]
        merged.append(other["id"])
    query = "SELECT id, thread, start, count, data FROM spans WHERE"
    spans = await sql.all(f"{query} id IN ?", [span["id"] for span in loose])
    spans += await sql.all(f"{query} segment IN ?", merged) if merged else []
    packed = await asyncio.to_thread(_build, spans, size)
    packed.columns.update(zip(SCOPE, scope, strict=True))
    await database.write(partial(_store, packed, merged), slow=size > QUICK_BYTES)


def _index(spans: list[Row]) -> IndexBlock:
    return index_block(text for span in spans for _, text, _ in unpack_span(span["data"]))


def _layout(spans: list[Row]) -> bytes:
    places = [(span["id"], span["thread"], span["start"], span["count"]) for span in spans]
    return np.array(places, LAYOUT).tobytes()


def _build(spans: list[Row], size: int) -> PackedSegment:
    block = _index(spans)
    buckets: list[dict[str, bytes]] = [{} for _ in range(_bucket_count(size))]
    for term, postings in block.postings.items():
        buckets[_hash(term) % len(buckets)][term] = postings
    columns = {"size": size, "layout": _layout(spans), "lengths": block.lengths}
    return PackedSegment(columns, [*map(ormsgpack.packb, buckets)], [s["id"] for s in spans])


async def _store(packed: PackedSegment, merged: list[int], sql: Transaction) -> None:
    if merged:
        await sql.run("DELETE FROM segments WHERE id IN ?", merged)
    key = (await sql.add("segments", **packed.columns))["id"]
    query = "UPDATE spans SET segment = ? WHERE id IN ? AND segment IS NULL RETURNING 1"
    for start in range(0, len(packed.spans), _IDS_A_QUERY):
        ids = packed.spans[start : start + _IDS_A_QUERY]
        if len(await sql.all(query, key, ids)) < len(ids):
            raise Overtaken
    rows = [(key << _BUCKET_BITS | n, key, data) for n, data in enumerate(packed.buckets)]
    await sql.insert("postings (bucket, segment, data)", rows)


async def read_blocks(
    sql: Reader, segments: list[Segment], terms: Sequence[str]
) -> list[IndexBlock]:
    """Each segment's postings of these terms."""
    hashes = [*map(_hash, terms)]
    counts = {each.key: _bucket_count(each.size) for each in segments if each.postings is None}
    wanted = list(
        {key << _BUCKET_BITS | h % count for key, count in counts.items() for h in hashes}
    )
    postings: dict[int, dict[str, bytes]] = {key: {} for key in counts}
    for start in range(0, len(wanted), _IDS_A_QUERY):
        some = wanted[start : start + _IDS_A_QUERY]
        rows = await sql.all("SELECT segment, data FROM postings WHERE bucket IN ?", some)
        if len(rows) < len(some):
            raise Overtaken
        for row in rows:
            bucket = ormsgpack.unpackb(row["data"])
            postings[row["segment"]] |= {term: bucket[term] for term in terms if term in bucket}
    return [
        IndexBlock(each.lengths, each.postings or postings.get(each.key, {})) for each in segments
    ]


def _bucket_count(size: int) -> int:
    return size // BYTES_A_BUCKET + 1


def _hash(term: str) -> int:
    return zlib.crc32(term.encode())
