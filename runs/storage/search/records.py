"""Searching a table of JSON records. A record is the truth; columns and labels only serve this."""

import asyncio
import json
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any, ClassVar

from stepwell.runs.access.filters import Sql
from stepwell.runs.access.gate import Permit
from stepwell.runs.matching import contains
from stepwell.runs.records import Json, Page
from stepwell.runs.storage.database import LISTED_LENGTH, Database, Row
from stepwell.runs.storage.search.labels import (
    ROWS_A_READ,
    LabelTable,
    all_of,
    count_sure,
    in_all,
    widening,
)
from stepwell.runs.storage.search.leaves import Wanted, wanted_of
from stepwell.runs.storage.thread_rows import fact_label


class RecordSearch:
    """One search, for the permit's records that contain `fields` and the permit's metadata."""

    table: ClassVar[str]
    labels: ClassVar[LabelTable]

    def __init__(self, database: Database, permit: Permit, fields: Json) -> None:
        self._database = database
        self._permit = permit
        self._fields = {name: value for name, value in fields.items() if value is not None}
        if permit.metadata:
            self._fields["metadata"] = permit.metadata
        self._wanted = self.wanted(permit.owner, self._fields)

    def wanted(self, owner: str, fields: Json) -> Wanted:
        return wanted_of(owner, fields)

    def passes(self, record: Any) -> bool:
        return contains(record, self._fields) and self._permit.filter.admits(record["metadata"])

    async def _where(self) -> Sql:
        sql, labels, permit = self._database.reader, self.labels, self._permit
        tests = [
            permit.filter.sql(lambda facts: labels.has_any(map(fact_label, facts))),
            labels.may_hold(self._wanted),
        ]
        lists = [await labels.admitted(sql, permit.filter), await labels.holding(sql, self._wanted)]
        return all_of([*tests, self._among(in_all(lists))])

    def _among(self, keys: Collection[object] | None) -> Sql:
        sees, owner = self._database.project.sees, self._permit.owner
        if keys is None:
            return f"owner = ? AND {sees}", [owner]
        # Written so that no index applies: a short list of keys beats walking the owner's rows.
        return f"{self.labels.key} IN ? AND owner || '' = ? AND {sees}", [list(keys), owner]

    async def first(self, count: int, page: Page, *columns: str) -> list[Row]:
        """The first matches by these columns: each one's key as `found`, and the columns."""
        (test, values), unsure = await self._where(), self.labels.is_unsure(self._wanted)
        order = ", ".join(f"{name} {page.sort_order}" for name in dict.fromkeys(columns))
        query = (
            f"SELECT {self.labels.key} AS found, {unsure[0]} AS is_unsure,"
            f" {', '.join(dict.fromkeys(columns))} FROM {self.table}"
            f" WHERE {test} ORDER BY {order} LIMIT ?"
        )
        select = partial(self._database.scanner.all, query, *unsure[1], *values)
        found: list[Row] = []
        async with aclosing(widening(select, count)) as batches:
            async for rows in batches:
                doubted = [row["found"] for row in rows if row["is_unsure"]]
                passed = {key async for key, _ in self.read(doubted)}
                found += [row for row in rows if not row["is_unsure"] or row["found"] in passed]
                if len(found) >= count:
                    break
        return found[:count]

    async def count(self) -> int:
        where, unsure = await self._where(), self.labels.is_unsure(self._wanted)
        sql, key = self._database.scanner, self.labels.key
        sure, doubted = await count_sure(sql, self.table, key, where, unsure)
        return sure + sum([1 async for _ in self.read(doubted)])

    async def read(self, keys: Sequence[object]) -> AsyncGenerator[tuple[object, Any]]:
        """The records that match now, with their keys. A large one is read when its turn comes."""
        small = f"CASE WHEN length(record) <= {LISTED_LENGTH} THEN record END"
        for start in range(0, len(keys), ROWS_A_READ):
            some = keys[start : start + ROWS_A_READ]
            texts = await self._texts(small, some)
            for key in filter(texts.__contains__, some):
                text = texts[key] or (await self._texts("record", [key])).get(key)
                if text and self.passes(record := json.loads(text)):
                    yield key, record
            await asyncio.sleep(0)

    async def _texts(self, column: str, keys: Sequence[object]) -> dict[object, str | None]:
        test, values = self._among(keys)
        query = f"SELECT {self.labels.key} AS found, {column} AS text FROM {self.table}"
        rows = await self._database.reader.all(f"{query} WHERE {test}", *values)
        return {row["found"]: row["text"] for row in rows}
