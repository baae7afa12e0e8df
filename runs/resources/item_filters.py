"""The `filter` of a search in the store."""

import asyncio
import json
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from stepwell.runs.errors import Invalid
from stepwell.runs.records import Json
from stepwell.runs.storage.database import Reader, Row
from stepwell.runs.storage.item_rows import ITEMS, Scope
from stepwell.runs.to_json import as_text, jsonable

SCAN_ROWS = 2000
_MOST_NARROWED = 4


def _in_order(compare: Callable[[Any, Any], bool], value: Any, bound: Any) -> bool:
    """As in LangGraph, a number in a string is a number. Other strings, such as dates, are text."""
    if isinstance(value, str) or isinstance(bound, str):
        with suppress(ValueError, OverflowError):
            return compare(float(value), float(bound))
    return compare(value, bound)


_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "$eq": operator.eq,
    "$ne": operator.ne,
    **{name: partial(_in_order, compare) for name, compare in _ORDERS.items()},
}


class ItemFilter:
    def __init__(self, wanted: Json | None) -> None:
        self._wanted: Json = jsonable(wanted or {})
        _check(self._wanted)

    def __bool__(self) -> bool:
        return bool(self._wanted)

    def narrow(self, scope: Scope) -> Scope:
        """Let the database drop the values whose JSON lacks a wanted string."""
        pairs = [(key, item) for key, item in self._wanted.items() if isinstance(item, str)]
        for key, item in [pair for pair in pairs if pair[0] not in _OPERATORS][:_MOST_NARROWED]:
            scope = scope.where("strpos(value, ?) > 0", as_text({key: item})[1:-1])
        return scope

    async def passing(self, sql: Reader, rows: list[Row]) -> list[Row]:
        """Of rows with the columns of `ITEMS`. The large ones are read one at a time."""

        def select(some: list[Row]) -> set[int]:
            return {row["id"] for row in some if _passes(json.loads(row["value"]), self._wanted)}

        if not (self._wanted and rows):
            return rows
        passed = await asyncio.to_thread(select, [row for row in rows if not row["is_cut"]])
        for row in rows:
            if row["is_cut"] and (whole := await ITEMS.whole(sql, row)):
                passed |= await asyncio.to_thread(select, [whole])
        return [row for row in rows if row["id"] in passed]

    async def find(
        self, sql: Reader, scope: Scope, order: str, offset: int, limit: int
    ) -> list[Row]:
        scope = self.narrow(scope)
        listed = f"SELECT {ITEMS.columns} FROM items WHERE {scope.test}"
        query = f"{listed} ORDER BY {order} LIMIT ? OFFSET ?"
        if not self._wanted:
            return await sql.all(query, *scope.values, limit, offset)
        found: list[Row] = []
        start = 0
        while len(found) < offset + limit:
            rows = await sql.all(query, *scope.values, SCAN_ROWS, start)
            found += await self.passing(sql, rows)
            start += SCAN_ROWS
            if len(rows) < SCAN_ROWS:
                break
        return found[offset : offset + limit]


def _check(wanted: object) -> None:
    for key, item in wanted.items() if isinstance(wanted, dict) else ():
        if key.startswith("$") and key not in _OPERATORS:
            raise Invalid(f"A filter has no operator {key!r}: use {', '.join(_OPERATORS)}.")
        _check(item)


def _passes(value: Any, wanted: object) -> bool:
    if isinstance(wanted, list) and isinstance(value, list):
        return len(value) == len(wanted) and all(map(_passes, value, wanted))
    if not isinstance(wanted, dict):
        return bool(value == wanted)
    if not wanted:
        return isinstance(value, dict)
    try:
        return all(
            _OPERATORS[key](value, item)
            if key in _OPERATORS
            else isinstance(value, dict) and _passes(value.get(key), item)
            for key, item in wanted.items()
        )
    except TypeError:
        return False
