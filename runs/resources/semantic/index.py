"""The vectors of a project's store items, and the search over them.

An item's `embedder` marks the configuration that embedded it. Only the vectors of the present
one are ranked, so an item that is yet to be embedded has no score, and never a wrong one.
"""

import asyncio
import json
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from langgraph.store.base import get_text_at_path

from stepwell.errors import ModelError
from stepwell.runs.errors import Invalid
from stepwell.runs.resources.item_filters import SCAN_ROWS, ItemFilter
from stepwell.runs.resources.sections import IndexSection
from stepwell.runs.resources.semantic.embedder import STORED_TYPE, Embedder, Vectors
from stepwell.runs.resources.semantic.scores import Scored, Scorer
from stepwell.runs.storage.database import Database, Row, Transaction
from stepwell.runs.storage.item_rows import ITEMS, Scope
from stepwell.runs.storage.project import key_of
from stepwell.runs.storage.sqlite.database import Sqlite

if TYPE_CHECKING:
    from stepwell.runs.storage.postgres.pgvector import Pgvector

MAX_TEXTS = 10_000
# A hosted model does not give exactly the same vector twice.
_SAME_MODEL_SCORE = 0.99


class SemanticIndex:
    def __init__(self, database: Database, section: IndexSection, embedder: Embedder) -> None:
        self._database = database
        self._embedder = embedder
        self._dims = section.dims
        self._fields = section.fields or ["$"]
        self.mark = key_of(json.dumps([section.embed, section.dims, sorted(self._fields)]))
        self._ours = f"embedder = {self.mark} AND {database.project.sees}"
        self._scorer = Scorer(database.scanner, self.mark, self._dims)
        self._pgvector: Pgvector | None = None
        self._is_ready = False
        self._preparing = asyncio.Lock()

    def texts(self, value: str, fields: str | None) -> list[str]:
        """What to embed of an item, given those two columns of its row."""
        data, paths = json.loads(value), self._fields if fields is None else json.loads(fields)
        texts = dict.fromkeys(text for path in paths for text in get_text_at_path(data, path))
        if len(texts) > MAX_TEXTS:
            raise Invalid(f"An item may have {MAX_TEXTS} indexed texts: split it into several.")
        return list(texts)

    async def embed(self, items: Sequence[list[str]]) -> list[Vectors]:
        """The vectors of each item's texts."""
        if not any(items):
            return [np.empty((0, self._dims), STORED_TYPE) for _ in items]
        await self._prepare()
        vectors = await self._embedder.documents([text for texts in items for text in texts])
        return np.split(vectors, np.cumsum([len(texts) for texts in items])[:-1])

    async def attach(self, sql: Transaction, item: int, vectors: Vectors) -> None:
        """Give a locked item that has no vectors these."""
        stamp = f"{len(vectors)}:{secrets.token_hex(6)}" if len(vectors) else None
        await sql.update("items", item, embedder=self.mark, stamp=stamp)
        if stamp:
            await sql.insert(
                "vectors (item, made_by, data)", [(item, self.mark, vectors.tobytes())]
            )
            if self._pgvector:
                await self._pgvector.copy(sql, item, stamp, vectors)

    async def _prepare(self) -> None:
        async with self._preparing:
            if self._is_ready:
                return
            if await self._has_changed():
                query = f"UPDATE items SET embedder = 0, stamp = NULL WHERE {self._ours}"
                await self._database.write(lambda sql: sql.run(query), slow=True)
            if not isinstance(self._database, Sqlite):
                from stepwell.runs.storage.postgres.pgvector import find_pgvector

                self._pgvector = await find_pgvector(self._database, self._dims)
            self._is_ready = True

    async def _has_changed(self) -> bool:
        """The same name may stand for another model now, so embed two stored texts again."""
        query = (
            f"SELECT value, fields, substr(data, 1, {self._dims * 4}) AS first"
            f" FROM items JOIN vectors ON item = id WHERE {self._ours} AND stamp IS NOT NULL"
        )
        rows = await self._database.scanner.all(
            f"SELECT * FROM ({query} ORDER BY item LIMIT 1) AS oldest"
            f" UNION SELECT * FROM ({query} ORDER BY item DESC LIMIT 1) AS newest"
        )
        if not rows:
            return False
        texts = [self.texts(row["value"], row["fields"])[0] for row in rows]
        if (fresh := await self._try_twice(texts)) is None:
            return True
        stored = np.array([np.frombuffer(row["first"], STORED_TYPE) for row in rows])
        return bool((((fresh - stored) ** 2).sum(axis=1) > 2 * (1 - _SAME_MODEL_SCORE)).any())

    async def _try_twice(self, texts: list[str]) -> Vectors | None:
        for _ in range(2):
            try:
                return await self._embedder.documents(texts)
            except ModelError:
                await self.check_embedder()
        return None

    async def check_embedder(self) -> None:
        """Raise if it fails on any text, and so tell that from its refusing one."""
        await self._embedder.documents(["text"])

    async def read_ahead(self) -> None:
        if isinstance(self._database, Sqlite):
            ours = Scope(f"{self._ours} AND stamp IS NOT NULL", ())
            await self._scorer.read_ahead(ours)

    async def embed_query(self, text: str) -> Vectors:
        await self._prepare()
        return await self._embedder.query(text)

    async def search(
        self, scope: Scope, query: Vectors, wanted: ItemFilter, offset: int, limit: int
    ) -> list[tuple[Row, float | None]]:
        """The best items first, and then those with no vector. Of equals, the oldest is first."""
        ranked = scope.where("embedder = ? AND stamp IS NOT NULL", self.mark)
        ids, scores = await self._rank(ranked, query)
        found: list[tuple[Row, float | None]] = []
        end = offset + limit
        passed = start = 0 if wanted else min(offset, len(ids))
        size = min(limit, SCAN_ROWS)
        while len(found) < limit and start < len(ids):
            some = slice(start, start + size)
            rows = await self._passing(ranked, wanted, (ids[some], scores[some]))
            found += rows[max(0, offset - passed) : end - passed]
            start, size, passed = start + size, min(size * 2, SCAN_ROWS), passed + len(rows)
        if missing := limit - len(found):
            rest = scope.where("(embedder <> ? OR stamp IS NULL)", self.mark).by_id()
            skipped, seen = max(0, offset - passed), {row["id"] for row, _ in found}
            others = await wanted.find(self._database.scanner, rest, "id", skipped, missing)
            found += [(row, None) for row in others if row["id"] not in seen]
        return found

    async def _passing(
        self, scope: Scope, wanted: ItemFilter, scored: Scored
    ) -> list[tuple[Row, float]]:
        ids, scope = scored[0].tolist(), wanted.narrow(scope)
        sql = self._database.scanner
        rows = await sql.all(f"SELECT {ITEMS.columns} FROM {scope.listed}", ids, *scope.values)
        by_id = {row["id"]: row for row in await wanted.passing(sql, rows)}
        pairs = zip(ids, scored[1].tolist(), strict=True)
        return [(by_id[item], score) for item, score in pairs if item in by_id]

    async def _rank(self, scope: Scope, query: Vectors) -> Scored:
        if self._pgvector:
            parts = [await self._pgvector.score(scope, query)]
        else:
            parts = [part async for part in self._scorer.score(scope, query)]

        def in_order() -> Scored:
            ids = np.concatenate([ids for ids, _ in parts])
            scores = np.concatenate([scores for _, scores in parts]).clip(-1, 1)
            order = np.lexsort((ids, -scores))
            return ids[order], scores[order]

        return await asyncio.to_thread(in_order)
