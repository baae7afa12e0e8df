"""One search among threads. SQL narrows it, and what SQL cannot decide is read and tested."""

import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from functools import partial
from typing import TypedDict

from stepwell.runs.access.filters import Sql
from stepwell.runs.access.gate import Permit
from stepwell.runs.errors import NotFound
from stepwell.runs.matching import contains
from stepwell.runs.records import Json, Page, ThreadStatus
from stepwell.runs.storage import thread_search
from stepwell.runs.storage.database import Database, LightRows, Row
from stepwell.runs.storage.search import states
from stepwell.runs.storage.search.labels import ROWS_A_READ, count_sure, widening
from stepwell.runs.storage.search.leaves import wanted_of
from stepwell.runs.storage.thread_rows import ThreadRow, is_permitted
from stepwell.runs.storage.values.codec import Decoder
from stepwell.runs.to_json import jsonable

LISTING = LightRows(
    "threads",
    "id, thread_id, status, created_at, updated_at, state_updated_at, ttl_minutes, ttl_strategy,"
    " expires_at, output",
    *("metadata", "config", "interrupts", "error"),
)


class Criteria(TypedDict, total=False):
    ids: Sequence[str] | None
    metadata: Json | None
    values: Json | None
    status: ThreadStatus | None
    title: str


def given_title(row: ThreadRow) -> str:
    return str(json.loads(row["metadata"]).get("title") or "")


class ThreadQuery:
    def __init__(
        self, database: Database, labeller: states.Labeller, permit: Permit, criteria: Criteria
    ) -> None:
        self._database = database
        self._labeller = labeller
        self._permit = permit
        self._ids, self._status = criteria.get("ids"), criteria.get("status")
        self._title = (criteria.get("title") or "").casefold()
        self._metadata, self._values = permit.metadata, criteria.get("values")
        self._wanted = wanted_of(permit.owner, self._values) if self._values else None
        is_nested = any(isinstance(value, dict | list) for value in self._metadata.values())
        self._needs_rows = is_nested or bool(self._title)

    async def _where(self, size: int, *, needs_all: bool = False) -> Sql:
        if self._wanted:
            await self._labeller.catch_up(self._permit.owner, size)
        sql, given = self._database.reader, (self._permit, self._ids, self._status)
        return await thread_search.where(sql, *given, values=self._wanted, needs_all=needs_all)

    async def find(self, page: Page) -> list[Row]:
        order = f"{page.sort_by} {page.sort_order}"
        if page.sort_by == "status":
            order += f", created_at {page.sort_order}"
        end = page.offset + page.limit
        if not (self._wanted or self._needs_rows):
            return await self._select(LISTING.columns, order, page.limit, page.offset)
        found: list[Row] = []
        async with aclosing(widening(partial(self._select, "id AS found", order), end)) as batches:
            async for rows in batches:
                async with aclosing(self._passing([row["found"] for row in rows])) as passing:
                    async for row in passing:
                        if (end := end - 1) < page.limit:
                            found.append(row)
                        if end <= 0:
                            return found[: page.limit]
        return found

    async def _select(self, columns: str, order: str, limit: int, offset: int = 0) -> list[Row]:
        test, values = await self._where(limit)
        query = f"SELECT {columns} FROM threads WHERE {test} ORDER BY {order} LIMIT ? OFFSET ?"
        return await self._database.scanner.all(query, *values, limit, offset)

    async def count(self) -> int:
        sql, where = self._database.scanner, await self._where(1, needs_all=True)
        if not (self._wanted or self._needs_rows):
            query = f"SELECT count(*) AS value FROM threads WHERE {where[0]}"
            return int(await sql.value(query, *where[1]))
        unsure: Sql = ("1 = 1", [])
        if self._wanted and not self._needs_rows:
            unsure = states.is_unsure(self._wanted)
        sure, doubted = await count_sure(sql, "threads", "id", where, unsure)
        return sure + sum([1 async for _ in self._passing(doubted)])

    async def _passing(self, keys: list[int]) -> AsyncGenerator[Row]:
        query = f"SELECT {LISTING.columns} FROM threads WHERE id IN ?"
        for start in range(0, len(keys), ROWS_A_READ):
            some = keys[start : start + ROWS_A_READ]
            rows = {row["id"]: row for row in await self._database.scanner.all(query, some)}
            for key in filter(rows.__contains__, some):
                with suppress(NotFound):
                    if await self._passes(rows[key]):
                        yield rows[key]

    async def _passes(self, listed: Row) -> bool:
        sql = self._database.reader
        row = await LISTING.whole(sql, listed)
        if not (
            row
            and self._status in (None, row["status"])
            and is_permitted(self._permit, row)
            and self._title in given_title(row).casefold()
            and contains(json.loads(row["metadata"]), self._metadata)
        ):
            return False
        if not self._values:
            return True
        return contains(jsonable(await Decoder(sql, row["id"]).load(row["output"])), self._values)
