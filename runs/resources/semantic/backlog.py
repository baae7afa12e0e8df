"""Embedding the items that were stored with no index, or under another one."""

import asyncio
import logging
import time
from contextlib import suppress
from math import inf

from stepwell.errors import ModelError, SettingsError
from stepwell.runs.errors import Invalid
from stepwell.runs.execution.run_tasks import spare_threads
from stepwell.runs.records import timestamp
from stepwell.runs.resources.semantic.embedder import TEXTS_A_CALL
from stepwell.runs.resources.semantic.index import SemanticIndex
from stepwell.runs.storage.database import Database, Row, Transaction
from stepwell.runs.storage.item_rows import Scope

logger = logging.getLogger("stepwell.runs")

TOPIC = "embedding"
PATIENCE_SECONDS = 5
FIRST_PAUSE_SECONDS = 5
LONGEST_PAUSE_SECONDS = 600


class Backlog:
    """Goes through the items when a server starts, and whenever a search meets such an item."""

    def __init__(self, database: Database, index: SemanticIndex, *, starts_at_once: bool) -> None:
        self._database = database
        self._index = index
        self._due = 0.0 if starts_at_once else inf
        self._pause = FIRST_PAUSE_SECONDS
        self._awaited_until = 0.0
        self._done = asyncio.Event()
        self._refused: dict[int, str] = {}
        """When each item that the embedder would not take was last written."""

    async def wait_for(self, scope: Scope) -> None:
        """Give the scope's items a few seconds to be embedded. A long backlog goes on after."""
        behind = scope.where("embedder <> ?", self._index.mark).by_id()
        query = f"SELECT id, updated_at FROM items WHERE {behind.test} LIMIT ?"
        rows = await self._database.scanner.all(query, *behind.values, len(self._refused) + 1)
        if all(map(self._was_refused, rows)):
            return
        if self._done.is_set() or not self._awaited_until:
            self._done.clear()
            self._awaited_until = time.monotonic() + PATIENCE_SECONDS
        self._due = 0
        self._database.signals.wake(TOPIC)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._done.wait(), self._awaited_until - time.monotonic())

    def _was_refused(self, row: Row) -> bool:
        return bool(self._refused.get(row["id"]) == row["updated_at"])

    async def work_off(self) -> None:
        while time.monotonic() >= self._due:
            is_retry, self._due = self._due > 0, inf
            is_complete = False
            try:
                with spare_threads():
                    await self._go_through(with_refused=is_retry)
                is_complete = not self._refused
            except (ModelError, SettingsError) as error:
                logger.warning("Some store items cannot be searched by meaning yet. %s", error)
            finally:
                self._plan(is_complete=is_complete)
        self._done.set()

    def _plan(self, *, is_complete: bool) -> None:
        if is_complete:
            self._pause = FIRST_PAUSE_SECONDS
        else:
            self._due = min(self._due, time.monotonic() + self._pause)
            self._pause = min(self._pause * 2, LONGEST_PAUSE_SECONDS)

    async def _go_through(self, *, with_refused: bool) -> None:
        query = (
            "SELECT id, namespace, key, updated_at, fields, value FROM items"
            f" WHERE id > ? AND embedder <> ? AND {self._database.project.sees}"
            f" AND (expires_at IS NULL OR expires_at > ?) ORDER BY id LIMIT {TEXTS_A_CALL}"
        )
        last = 0
        refused: dict[int, str] = {}
        while rows := await self._database.scanner.all(query, last, self._index.mark, timestamp()):
            last = rows[-1]["id"]
            skipped = [] if with_refused else list(filter(self._was_refused, rows))
            failed = await self._embed([row for row in rows if row not in skipped])
            refused |= {row["id"]: row["updated_at"] for row in skipped + failed}
        self._refused = refused

    async def _embed(self, rows: list[Row]) -> list[Row]:
        """Return the items that the embedder refuses, so that they hold up no other."""
        try:
            texts = [self._index.texts(row["value"], row["fields"]) for row in rows]
            vectors = await self._index.embed(texts)
        except (Invalid, ModelError) as error:
            await self._index.check_embedder()
            if half := len(rows) // 2:
                return await self._embed(rows[:half]) + await self._embed(rows[half:])
            item = rows[0]["namespace"] + rows[0]["key"]
            logger.warning("The store item %r cannot be searched by meaning. %s", item, error)
            return rows

        async def work(sql: Transaction) -> None:
            query = "SELECT 1 FROM items WHERE id = ? AND updated_at = ? FOR UPDATE"
            for row, own in zip(rows, vectors, strict=True):
                if await sql.one(query, row["id"], row["updated_at"]):
                    await sql.run("DELETE FROM vectors WHERE item = ?", row["id"])
                    await self._index.attach(sql, row["id"], own)

        if rows:
            await self._database.write(work)
        return []
