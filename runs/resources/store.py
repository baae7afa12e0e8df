"""LangGraph's long-term store, for one owner in one project."""

import asyncio
import json
import operator
from collections.abc import Iterable
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    validate_op_namespace,
)

from stepwell.runs.errors import Invalid
from stepwell.runs.matching import check_name
from stepwell.runs.records import Json, expiry, timestamp
from stepwell.runs.storage.checkpointer import wait_from_thread
from stepwell.runs.storage.database import Database, Row, Transaction
from stepwell.runs.to_json import as_text

_OPERATORS = {f"${name}": getattr(operator, name) for name in ("eq", "ne", "gt", "lt")} | {
    "$gte": operator.ge,
    "$lte": operator.le,
}
_SCAN_ROWS = 2000


class Store(BaseStore):
    supports_ttl = True

    def __init__(self, database: Database, owner: str, loop: asyncio.AbstractEventLoop) -> None:
        self._database = database
        self._owner = owner
        self._loop = loop
        seen = f"owner = ? AND {database.project.sees}"
        self._live = f"{seen} AND (expires_at IS NULL OR expires_at > ?)"
        self._one = f"{seen} AND namespace = ? AND key = ?"

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return wait_from_thread(self.abatch(ops), self._loop)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return [await self._apply(op) for op in ops]

    async def _apply(self, op: Op) -> Result:
        try:
            validate_op_namespace(op)
        except InvalidNamespaceError as error:
            raise Invalid(str(error)) from None
        if isinstance(op, GetOp):
            return await self._get(op)
        if isinstance(op, SearchOp):
            return await self._search(op)
        if isinstance(op, ListNamespacesOp):
            return await self._namespaces(op)
        await self._put(op)
        return None

    async def _put(self, op: PutOp) -> None:
        place = (self._owner, _path(op.namespace), op.key)
        if op.value is None:
            query = f"DELETE FROM items WHERE {self._one}"
            await self._database.write(lambda sql: sql.run(query, *place))
            return
        check_name("namespace and key", place[1] + op.key)
        now = timestamp()
        project = self._database.project
        row = (project.key, *place, now, now, op.ttl, expiry(op.ttl), as_text(op.value))
        changed = ("updated_at", "ttl_minutes", "expires_at", "value")

        async def work(sql: Transaction) -> None:
            if project.inherited:
                query = f"UPDATE items SET project = ? WHERE {self._one}"
                await sql.run(query, project.key, *place)
            await sql.insert(
                f"items (project, owner, namespace, key, created_at, {', '.join(changed)})",
                [row],
                "(owner, namespace, key, project) DO UPDATE SET "
                + ", ".join(f"{column} = excluded.{column}" for column in changed),
            )

        await self._database.write(work)

    async def _get(self, op: GetOp) -> Item | None:
        query = f"SELECT * FROM items WHERE {self._live} AND namespace = ? AND key = ?"
        where = (self._owner, timestamp(), _path(op.namespace), op.key)
        rows = await self._database.reader.all(query, *where)
        if op.refresh_ttl:
            await self._refresh(rows)
        return Item(**_fields(rows[0])) if rows else None

    async def _search(self, op: SearchOp) -> list[SearchItem]:
        if op.query:
            raise Invalid("The store has no semantic index: search with a filter, not a query.")
        _check_filter(op.filter)
        query = (
            f"SELECT * FROM items WHERE {self._live} AND namespace >= ? AND namespace < ?"
            " ORDER BY updated_at DESC, namespace, key LIMIT ? OFFSET ?"
        )
        where = (self._owner, timestamp(), *_span(op.namespace_prefix))
        scanner = self._database.scanner
        if not op.filter:
            found = await scanner.all(query, *where, op.limit, op.offset)
        else:
            found, start = [], 0
            while len(found) < op.offset + op.limit:
                rows = await scanner.all(query, *where, _SCAN_ROWS, start)
                found += [row for row in rows if _passes(json.loads(row["value"]), op.filter)]
                start += _SCAN_ROWS
                if len(rows) < _SCAN_ROWS:
                    break
            found = found[op.offset : op.offset + op.limit]
        if op.refresh_ttl:
            await self._refresh(found)
        return [SearchItem(**_fields(row)) for row in found]

    async def _refresh(self, rows: list[Row]) -> None:
        expiring = [row for row in rows if row["ttl_minutes"] is not None]

        async def work(sql: Transaction) -> None:
            for row in expiring:
                place = (self._owner, row["namespace"], row["key"])
                query = f"UPDATE items SET expires_at = ? WHERE {self._one} AND ttl_minutes = ?"
                await sql.run(query, expiry(row["ttl_minutes"]), *place, row["ttl_minutes"])

        if expiring:
            await self._database.write(work)

    async def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        query = f"SELECT DISTINCT namespace FROM items WHERE {self._live}"
        rows = await self._database.scanner.all(query, self._owner, timestamp())
        namespaces = {
            labels[: op.max_depth]
            for labels in (_labels(row["namespace"]) for row in rows)
            if all(_fits(labels, condition) for condition in op.match_conditions or ())
        }
        return sorted(namespaces)[op.offset : op.offset + op.limit]


def _path(namespace: tuple[str, ...]) -> str:
    """Each label with a dot after it, so a namespace's prefix is its path's prefix."""
    return "".join(f"{label}." for label in namespace)


def _labels(path: str) -> tuple[str, ...]:
    return tuple(path.split(".")[:-1])


def _span(prefix: tuple[str, ...]) -> tuple[str, str]:
    # "/" is the character after ".".
    return (_path(prefix), f"{'.'.join(prefix)}/") if prefix else ("", "\U0010ffff")


def _fields(row: Row) -> Json:
    same = {name: row[name] for name in ("key", "created_at", "updated_at")}
    return same | {"namespace": _labels(row["namespace"]), "value": json.loads(row["value"])}


def _fits(labels: tuple[str, ...], condition: MatchCondition) -> bool:
    step = 1 if condition.match_type == "prefix" else -1
    pairs = zip(labels[::step], condition.path[::step], strict=False)
    return len(labels) >= len(condition.path) and all(want in ("*", got) for got, want in pairs)


def _check_filter(wanted: object) -> None:
    for key, item in wanted.items() if isinstance(wanted, dict) else ():
        if key.startswith("$") and key not in _OPERATORS:
            raise Invalid(f"A filter has no operator {key!r}: use {', '.join(_OPERATORS)}.")
        _check_filter(item)


def _passes(value: Any, wanted: object) -> bool:
    if not isinstance(wanted, dict):
        return bool(value == wanted)
    try:
        return all(
            _OPERATORS[key](value, item)
            if key in _OPERATORS
            else isinstance(value, dict) and _passes(value.get(key), item)
            for key, item in wanted.items()
        )
    except TypeError:
        return False
