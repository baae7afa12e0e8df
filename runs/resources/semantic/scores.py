"""Scoring every stored vector of a search's scope, in this process."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator

import numpy as np
from numpy.typing import NDArray

from stepwell.runs.resources.semantic.embedder import STORED_TYPE, Vectors
from stepwell.runs.storage.database import Reader
from stepwell.runs.storage.item_rows import Scope

Scored = tuple[NDArray[np.int64], Vectors]
"""Items' ids, and the score of each item's best vector."""

CACHE_BYTES = 96 * 2**20
_ENTRY_BYTES = 200
_PAGE_ITEMS = 20_000
_FETCH_BYTES = 2 * 2**20
# Few enough to stay in the processor's cache between joining and multiplying.
_JOINED_ITEMS = 64
# Each is `id:count:token`. They come as one text, since a row for each would take longer.
_STAMPS = "string_agg(id || ':' || stamp, ' ') AS value"


class Scorer:
    """Reading vectors costs far more than multiplying them, so the latest are kept in memory.

    They are kept under their stamp, which is new at each write. Each search reads the stamps from
    the database, so no process need tell another what it has changed.
    """

    def __init__(self, sql: Reader) -> None:
        self._sql = sql
        self._kept: OrderedDict[str, bytes] = OrderedDict()
        self._kept_bytes = 0
        self._newest = 0

    async def read_ahead(self, scope: Scope, vector_bytes: int) -> None:
        """Keep the vectors of the items that any process has added, before a search needs them."""
        newest = await self._sql.value("SELECT max(item) AS value FROM vectors") or 0
        if newest <= self._newest:
            return
        added = scope.where("id > ?", self._newest)
        latest = f"SELECT id, stamp FROM items WHERE {added.test} ORDER BY id DESC LIMIT ?"
        stamps = await self._sql.value(
            f"SELECT {_STAMPS} FROM ({latest}) AS latest",
            *added.values,
            min(_PAGE_ITEMS, CACHE_BYTES // (vector_bytes + _ENTRY_BYTES)),
        )
        self._newest, room = newest, CACHE_BYTES
        missing = [stamp for stamp in (stamps or "").split() if stamp not in self._kept]
        for ids in _batches(missing, _FETCH_BYTES // vector_bytes):
            if (room := self._keep(await self._fetch(scope, ids), room)) < 0:
                return

    async def score(self, scope: Scope, query: Vectors) -> AsyncIterator[Scored]:
        # A search that outgrows the cache must not push out what it will need first next time.
        room = CACHE_BYTES
        async for stamps in self._stamps(scope):
            found = {stamp: data for stamp in stamps if (data := self._kept.get(stamp))}
            room -= sum(map(len, found.values())) + _ENTRY_BYTES * len(found)
            yield await asyncio.to_thread(_score, found, query)
            missing = [s for s in stamps if s not in found] if len(found) < len(stamps) else []
            for ids in _batches(missing, _FETCH_BYTES // query.nbytes):
                found = await self._fetch(scope, ids)
                room = self._keep(found, room)
                yield await asyncio.to_thread(_score, found, query)

    async def _stamps(self, scope: Scope) -> AsyncIterator[list[str]]:
        rest = scope
        while True:
            edge = await self._sql.one(
                f"SELECT namespace, key FROM items WHERE {rest.test}"
                f" ORDER BY namespace, key LIMIT 1 OFFSET {_PAGE_ITEMS}",
                *rest.values,
            )
            place = (edge["namespace"], edge["key"]) if edge else ()
            page = rest.where("(namespace, key) < (?, ?)", *place) if place else rest
            query = f"SELECT {_STAMPS} FROM items WHERE {page.test}"
            yield (await self._sql.value(query, *page.values) or "").split()
            if not place:
                return
            rest = scope.where("(namespace, key) >= (?, ?)", *place)

    async def _fetch(self, scope: Scope, ids: list[int]) -> dict[str, bytes]:
        rows = await self._sql.all(
            "SELECT id || ':' || stamp AS stamp, data"
            f" FROM {scope.listed} JOIN vectors ON item = id",
            ids,
            *scope.values,
        )
        return {row["stamp"]: row["data"] for row in rows}

    def _keep(self, found: dict[str, bytes], room: int) -> int:
        """Keep as many as fit in `room` bytes, in place of the oldest. Return the room left."""
        for stamp, data in found.items():
            room -= len(data) + _ENTRY_BYTES
            if room >= 0 and stamp not in self._kept:
                self._kept[stamp] = data
                self._kept_bytes += len(data) + _ENTRY_BYTES
        while self._kept_bytes > CACHE_BYTES:
            self._kept_bytes -= len(self._kept.popitem(last=False)[1]) + _ENTRY_BYTES
        return room


def _batches(stamps: list[str], most_vectors: int) -> Iterator[list[int]]:
    ids: list[int] = []
    vectors = 0
    for stamp in stamps:
        item, count, _ = stamp.split(":")
        ids.append(int(item))
        vectors += int(count)
        if vectors >= min(most_vectors, 2000):
            yield ids
            ids, vectors = [], 0
    if ids:
        yield ids


def _score(found: dict[str, bytes], query: Vectors) -> Scored:
    ids = np.array([int(stamp.partition(":")[0]) for stamp in found], np.int64)
    blobs = list(found.values())
    if not blobs:
        return ids, np.empty(0, np.float32)
    joined = (b"".join(blobs[i : i + _JOINED_ITEMS]) for i in range(0, len(blobs), _JOINED_ITEMS))
    matrices = (np.frombuffer(data, STORED_TYPE).reshape(-1, len(query)) for data in joined)
    # Not `@`, which starts threads, and may score equal vectors differently by their place.
    scores = np.concatenate([np.einsum("ij,j->i", matrix, query) for matrix in matrices])
    counts = np.fromiter(map(len, blobs), np.int64) // query.nbytes
    return ids, np.maximum.reduceat(scores, counts.cumsum() - counts)
