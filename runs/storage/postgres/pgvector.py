"""Scoring vectors inside PostgreSQL, where it has pgvector, so that none crosses the network.

`pgvectors` holds a copy of `vectors` in pgvector's type. It is no part of the stored format:
a search makes the copies that are missing.
"""

import asyncio
import logging
from functools import partial

import numpy as np
from numpy.typing import NDArray

from stepwell.runs.errors import Disconnected, Unavailable
from stepwell.runs.storage.database import Database, Row, Transaction
from stepwell.runs.storage.item_rows import Scope
from stepwell.runs.to_json import as_text

logger = logging.getLogger("stepwell.runs")

_MAX_DIMS = 16_000
_LOCK = int.from_bytes(b"pgvector")
_COPIED_ITEMS = 64
_HOME = (
    "SELECT extnamespace::regnamespace::text AS value FROM pg_extension WHERE extname = 'vector'"
)
_CURRENT = "pgvectors.item = id AND copied = stamp"


class Pgvector:
    def __init__(self, database: Database, schema: str) -> None:
        self._database = database
        self._schema = schema

    async def copy(
        self, sql: Transaction, item: int, stamp: str, vectors: NDArray[np.float32]
    ) -> None:
        await sql.run(
            f"INSERT INTO pgvectors SELECT item, ?, CAST(? AS text[])::{self._schema}.vector[]"
            " FROM vectors WHERE item = ? FOR SHARE"
            " ON CONFLICT (item) DO UPDATE SET copied = excluded.copied, own = excluded.own",
            *(stamp, [as_text(vector) for vector in vectors], item),
        )

    async def score(
        self, scope: Scope, query: NDArray[np.float32]
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Items' ids, and the score of each one's best vector. All vectors have length 1."""
        await self._copy_missing(scope, len(query))
        asked = f"(SELECT CAST(? AS text)::{self._schema}.vector)"
        best = f"SELECT 0 - min(one OPERATOR({self._schema}.<#>) {asked}) FROM unnest(own) AS one"
        pairs = await self._database.scanner.value(
            f"SELECT string_agg(id || ' ' || ({best}), ' ') AS value"
            f" FROM items JOIN pgvectors ON {_CURRENT} WHERE {scope.test}",
            as_text(query),
            *scope.values,
        )
        numbers = await asyncio.to_thread(np.fromstring, pairs or "", sep=" ")
        return numbers[::2].astype(np.int64), numbers[1::2].astype(np.float32)

    async def _copy_missing(self, scope: Scope, dims: int) -> None:
        async def work(rows: list[Row], sql: Transaction) -> None:
            for row in rows:
                vectors = np.frombuffer(row["data"], "<f4").reshape(-1, dims)
                await self.copy(sql, row["id"], row["stamp"], vectors)

        sql = self._database.scanner
        query = f"SELECT id FROM items WHERE {scope.test}"
        query += f" AND NOT EXISTS (SELECT 1 FROM pgvectors WHERE {_CURRENT}) ORDER BY id"
        ids = [row["id"] for row in await sql.all(query, *scope.values)]
        query = f"SELECT id, stamp, data FROM {scope.listed} JOIN vectors ON item = id ORDER BY id"
        for start in range(0, len(ids), _COPIED_ITEMS):
            rows = await sql.all(query, ids[start : start + _COPIED_ITEMS], *scope.values)
            await self._database.write(partial(work, rows))


async def find_pgvector(database: Database, dims: int) -> Pgvector | None:
    """Set pgvector up, if the server has it and lets this role use it."""
    query = "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"
    if dims > _MAX_DIMS or not await database.reader.one(query):
        return None

    async def work(sql: Transaction) -> Pgvector:
        await sql.run("SELECT pg_advisory_xact_lock(?)", _LOCK)
        if not await sql.value(_HOME):
            # Where other programs that share the database will look for it.
            await sql.run("CREATE EXTENSION vector SCHEMA public")
        schema = await sql.value(_HOME)
        await sql.run(
            "CREATE TABLE IF NOT EXISTS pgvectors (item BIGINT PRIMARY KEY REFERENCES vectors"
            f' ON DELETE CASCADE, copied TEXT COLLATE "C" NOT NULL, own {schema}.vector[] NOT NULL)'
        )
        return Pgvector(database, schema)

    try:
        return await database.write(work)
    except Disconnected:
        raise
    except Unavailable as error:
        logger.info("The store searches without pgvector. %s", error)
        return None
