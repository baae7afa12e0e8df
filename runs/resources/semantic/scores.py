"""Scoring every stored vector of a search's scope, in this process."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator

import numpy as np
from numpy.typing import NDArray

from stepwell.runs.resources.semantic.embedder import STORED_TYPE, Vectors
from stepwell.runs.storage.database import Reader
from stepwell.runs.storage.item_rows import Scope

Scored = tuple[NDArray[np.int64], Vectors]
"""Items' ids, and the score of each item's best vector."""

CACHE_BYTES = 128 * 2**20
_ENTRY_BYTES = 200
_PAGE_ITEMS = 20_000
# Little enough to stay in the processor's cache between joining and multiplying.
_BATCH_BYTES = 2**21
_BATCH_ITEMS = 2000
# Each is `id:count:token`. They come as one text, since a row for each would take longer.
_STAMPS = "string_agg(id || ':' || stamp, ' ') AS value"


class Scorer:
    """Reading vectors costs far more than multiplying them, so the latest are kept in memory.

    They are kept under their stamp, which is new at each write. Each search reads the stamps from
    the database, so no process need tell another what it has changed.
    """

    def __init__(self, sql: Reader, embedder: int, dims: int) -> None:
        self._sql = sql
        self._embedder = embedder
        self._vector_bytes = dims * 4
        self._batch_vectors = max(1, min(_BATCH_BYTES // self._vector_bytes, _BATCH_ITEMS))
        self._kept: OrderedDict[str, bytes] = OrderedDict()
        self._kept_bytes = 0
        self._newest = 0

    async def read_ahead(self, scope: Scope) -> None:
        """Keep the vectors of the items that any process has added, before a search needs them."""
        newest = await self._sql.value("SELECT max(item) AS value FROM vectors") or 0
        if newest <= self._newest:
            return
        added = scope.where("id > ?", self._newest)
        latest = f"SELECT id, stamp FROM items WHERE {added.test} ORDER BY id DESC LIMIT ?"
        stamps = await self._sql.value(
            f"SELECT {_STAMPS} FROM ({latest}) AS latest",
            *added.values,
            min(_PAGE_ITEMS, CACHE_BYTES // (self._vector_bytes + _ENTRY_BYTES)),
        )
        self._newest, room = newest, CACHE_BYTES
        missing = [stamp for stamp in (stamps or "").split() if stamp not in self._kept]
        for batch in await asyncio.to_thread(self._batches, missing):
            if (room := self._keep(await self._fetch(batch), room)) < 0:
                return

    async def score(self, scope: Scope, query: Vectors) -> AsyncIterator[Scored]:
        # A search that outgrows the cache must not push out what it will need first next time.
        room = CACHE_BYTES
        async for stamps in self._pages(scope):
            scored, size, missing = await asyncio.to_thread(self._score_kept, stamps, query)
            room -= size
            yield scored
            for batch in missing:
                found = await self._fetch(batch)
                room = self._keep(found, room)
                yield await asyncio.to_thread(self._score, found, query)

    async def _pages(self, scope: Scope) -> AsyncIterator[str]:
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
            yield await self._sql.value(query, *page.values) or ""
            if not place:
                return
            rest = scope.where("(namespace, key) >= (?, ?)", *place)

    def _score_kept(self, page: str, query: Vectors) -> tuple[Scored, int, list[dict[int, str]]]:
        """The scores of the vectors in memory, their size, and the batches of the others."""
        stamps, kept = page.split(), self._kept.get
        found = {stamp: data for stamp in stamps if (data := kept(stamp))}
        missing = [s for s in stamps if s not in found] if len(found) < len(stamps) else []
        size = sum(map(len, found.values())) + _ENTRY_BYTES * len(found)
        return self._score(found, query), size, self._batches(missing)

    def _score(self, found: dict[str, bytes], query: Vectors) -> Scored:
        ids = np.array([int(stamp.partition(":")[0]) for stamp in found], np.int64)
        blobs = list(found.values())
        if not blobs:
            return ids, np.empty(0, np.float32)
        counts = np.fromiter(map(len, blobs), np.int64) // self._vector_bytes
        step = max(1, self._batch_vectors // int(counts.max()))
        joined = (b"".join(blobs[start : start + step]) for start in range(0, len(blobs), step))
        matrices = (np.frombuffer(data, STORED_TYPE).reshape(-1, len(query)) for data in joined)
        # Not `@`, which starts threads, and may score equal vectors differently by their place.
        scores = np.concatenate([np.vecdot(matrix, query) for matrix in matrices])
        return ids, np.maximum.reduceat(scores, counts.cumsum() - counts)

    def _batches(self, stamps: list[str]) -> list[dict[int, str]]:
        """The stamps by their ids, in the order in which the database holds them."""
        batches: list[dict[int, str]] = []
        vectors = self._batch_vectors
        for item, stamp in sorted({int(s.partition(":")[0]): s for s in stamps}.items()):
            if vectors >= self._batch_vectors:
                batches.append({})
                vectors = 0
            batches[-1][item] = stamp
            vectors += int(stamp.split(":")[1])
        return batches

    async def _fetch(self, stamps: dict[int, str]) -> dict[str, bytes]:
        # Vectors that have just been replaced come under their old stamp, which nobody asks again.
        query = "SELECT item, data FROM vectors WHERE item IN ? AND made_by = ?"
        rows = await self._sql.all(query, list(stamps), self._embedder)
        return {stamps[row["item"]]: row["data"] for row in rows}

    def _keep(self, found: dict[str, bytes], room: int) -> int:
        """Keep as many as fit in `room` bytes, in place of the oldest. Return the room left."""
        for stamp, data in found.items():
            room -= len(data) + _ENTRY_BYTES
            if room < 0:
                break
            if stamp not in self._kept:
                self._kept[stamp] = data
                self._kept_bytes += len(data) + _ENTRY_BYTES
        while self._kept_bytes > CACHE_BYTES:
            self._kept_bytes -= len(self._kept.popitem(last=False)[1]) + _ENTRY_BYTES
        return room
