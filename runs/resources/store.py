"""LangGraph's long-term store, for one owner in one project."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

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
    TTLConfig,
    validate_op_namespace,
)

from stepwell.runs.catalog import GraphConfig
from stepwell.runs.errors import Invalid
from stepwell.runs.execution.run_tasks import spare_threads
from stepwell.runs.matching import check_name
from stepwell.runs.records import Json, expiry, timestamp
from stepwell.runs.resources.item_filters import ItemFilter
from stepwell.runs.resources.sections import IndexSection, StorageSections
from stepwell.runs.storage.checkpointer import wait_from_thread
from stepwell.runs.storage.database import Database, Row, Transaction
from stepwell.runs.storage.item_rows import (
    ITEMS,
    Scope,
    decode_value,
    encode_value,
    labels_of,
    path_of,
    span_of,
)
from stepwell.runs.to_json import as_text

if TYPE_CHECKING:
    from stepwell.runs.resources.semantic.backlog import Backlog
    from stepwell.runs.resources.semantic.index import SemanticIndex

_PUTS_A_COMMIT = 64
_CHANGED = ("updated_at", "ttl_minutes", "expires_at", "fields", "value", "exact")
_UPSERT = (
    f"INSERT INTO items (project, owner, namespace, key, created_at, {', '.join(_CHANGED)})"
    f" VALUES ({', '.join('?' * (5 + len(_CHANGED)))})"
    " ON CONFLICT (owner, namespace, key, project) DO UPDATE SET embedder = 0, stamp = NULL, "
    + ", ".join(f"{column} = excluded.{column}" for column in _CHANGED)
)


class Stores:
    """What the owners' stores share. Call it with an owner for that owner's store."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.loop = asyncio.get_running_loop()
        self.ttl: TTLConfig | None = None
        self.index: SemanticIndex | None = None
        self.backlog: Backlog | None = None
        self.chores: dict[str, Callable[[], Awaitable[None]]] = {}

    def __call__(self, owner: str) -> "Store":
        return Store(self, owner)

    def configure(self, config: GraphConfig, redact: Callable[[str], str], role: str) -> None:
        """Apply the config's `store` and `checkpointer`."""
        if not config.sections.keys() & {"store", "checkpointer"}:
            return
        sections = StorageSections.read(config)
        if sections.checkpointer and (life := sections.checkpointer.ttl):
            self.database.project.thread_ttl = (life.default_ttl, life.strategy)
        if sections.store and (ttl := sections.store.ttl):
            self.ttl = TTLConfig(default_ttl=ttl.default_ttl, refresh_on_read=ttl.refresh_on_read)
        if sections.store and sections.store.index:
            self._add_index(sections.store.index, config, redact, role)

    def _add_index(
        self, section: IndexSection, config: GraphConfig, redact: Callable[[str], str], role: str
    ) -> None:
        from stepwell.runs.resources.semantic.backlog import TOPIC, Backlog
        from stepwell.runs.resources.semantic.embedder import Embedder
        from stepwell.runs.resources.semantic.index import SemanticIndex

        self.index = SemanticIndex(self.database, section, Embedder(section, config, redact))
        self.backlog = Backlog(self.database, self.index, starts_at_once=role == "server")
        self.chores[TOPIC] = self.backlog.work_off
        if role == "server":
            self.chores["vectors"] = self.index.read_ahead


class _Put(NamedTuple):
    """A put as its columns. With no value, it deletes."""

    namespace: str
    key: str
    ttl_minutes: float | None = None
    fields: str | None = None
    value: str | None = None
    exact: bytes | None = None


def _checked(op: PutOp) -> _Put:
    place = (path_of(op.namespace), op.key)
    if op.value is None:
        return _Put(*place)
    check_name("namespace and key", "".join(place))
    paths = op.index or []
    if not isinstance(paths, list | tuple) or not all(isinstance(path, str) for path in paths):
        raise Invalid("A put's `index` is a list of paths, or False.")
    fields = None if op.index is None else as_text(paths)
    return _Put(*place, op.ttl, fields, *encode_value(op.value))


class Store(BaseStore):
    supports_ttl = True

    def __init__(self, shared: Stores, owner: str) -> None:
        self.ttl_config = shared.ttl
        self._shared = shared
        self._database = shared.database
        self._owner = owner
        self._seen = f"owner = ? AND {shared.database.project.sees}"
        self._one = f"{self._seen} AND namespace = ? AND key = ?"

    def _live(self) -> Scope:
        test = f"{self._seen} AND (expires_at IS NULL OR expires_at > ?)"
        return Scope(test, (self._owner, timestamp()))

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return wait_from_thread(self.abatch(ops), self._shared.loop)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        results: list[Result] = []
        with spare_threads():
            for _, alike in groupby(map(_valid, ops), type):
                group = list(alike)
                puts = [_checked(op) for op in group if isinstance(op, PutOp)]
                for start in range(0, len(puts), _PUTS_A_COMMIT):
                    await self._put(puts[start : start + _PUTS_A_COMMIT])
                results += [await self._read(op) for op in group]
        return results

    async def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            return await self._get(op)
        if isinstance(op, SearchOp):
            return [item async for item in self.stream_search(op)]
        return await self._namespaces(op) if isinstance(op, ListNamespacesOp) else None

    async def _put(self, puts: list[_Put]) -> None:
        # Embedded first, so that an embedder's failure changes nothing.
        if index := self._shared.index:
            texts = [index.texts(put.value, put.fields) if put.value else [] for put in puts]
            vectors = await index.embed(texts)

        async def work(sql: Transaction) -> None:
            for number, put in enumerate(puts):
                place = (self._owner, put.namespace, put.key)
                await self._write(sql, put)
                if index and put.value:
                    item = await sql.value(
                        f"SELECT id AS value FROM items WHERE {self._one}", *place
                    )
                    await index.attach(sql, item, vectors[number])

        only_deletes = all(put.value is None for put in puts)
        await (self._database.erase if only_deletes else self._database.write)(work)

    async def _write(self, sql: Transaction, put: _Put) -> None:
        place, project, now = (self._owner, put.namespace, put.key), sql.project, timestamp()
        if put.value is None:
            await sql.run(f"DELETE FROM items WHERE {self._one}", *place)
            return
        if project.inherited:
            await sql.run(f"UPDATE items SET project = ? WHERE {self._one}", project.key, *place)
        life = (now, now, put.ttl_minutes, expiry(put.ttl_minutes))
        await sql.run(_UPSERT, project.key, *place, *life, put.fields, put.value, put.exact)
        query = f"DELETE FROM vectors WHERE item IN (SELECT id FROM items WHERE {self._one})"
        await sql.run(query, *place)

    async def _get(self, op: GetOp) -> Item | None:
        one = self._live().where("namespace = ? AND key = ?", path_of(op.namespace), op.key)
        rows = await self._database.reader.all(f"SELECT * FROM items WHERE {one.test}", *one.values)
        if op.refresh_ttl:
            await self._refresh(rows)
        return Item(**self._fields(rows[0])) if rows else None

    async def stream_search(self, op: SearchOp) -> AsyncGenerator[SearchItem]:
        """The results of a search, each read when its turn comes."""
        _valid(op)
        if min(op.limit, op.offset) < 0:
            raise Invalid("A search's limit and offset cannot be negative.")
        wanted, index, backlog = ItemFilter(op.filter), self._shared.index, self._shared.backlog
        scope = self._live().where(
            "namespace >= ? AND namespace < ?", *span_of(op.namespace_prefix)
        )
        if op.query and index and backlog:
            query = await index.embed_query(op.query)
            await backlog.wait_for(scope)
            found = await index.search(scope, query, wanted, op.offset, op.limit)
        else:
            order = "updated_at DESC, namespace, key"
            rows = await wanted.find(self._database.scanner, scope, order, op.offset, op.limit)
            found = [(row, None) for row in rows]
        if op.refresh_ttl:
            await self._refresh([row for row, _ in found])
        for listed, score in found:
            if row := await ITEMS.whole(self._database.reader, listed):
                yield SearchItem(**self._fields(row), score=score)

    def _fields(self, row: Row) -> Json:
        same = {name: row[name] for name in ("key", "created_at", "updated_at")}
        value = decode_value(self._database.reader, row)
        return same | {"namespace": labels_of(row["namespace"]), "value": value}

    async def _refresh(self, rows: list[Row]) -> None:
        expiring = {row["id"]: row["ttl_minutes"] for row in rows if row["ttl_minutes"] is not None}

        async def work(sql: Transaction) -> None:
            for item, minutes in sorted(expiring.items()):
                query = "UPDATE items SET expires_at = ? WHERE id = ? AND ttl_minutes = ?"
                await sql.run(query, expiry(minutes), item, minutes)

        if expiring:
            await self._database.write(work)

    async def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        live = self._live()
        query = f"SELECT DISTINCT namespace FROM items WHERE {live.test}"
        rows = await self._database.scanner.all(query, *live.values)
        namespaces = {
            labels[: op.max_depth]
            for labels in (labels_of(row["namespace"]) for row in rows)
            if all(_fits(labels, condition) for condition in op.match_conditions or ())
        }
        return sorted(namespaces)[op.offset : op.offset + op.limit]


def _valid(op: Op) -> Op:
    try:
        validate_op_namespace(op)
    except InvalidNamespaceError as error:
        raise Invalid(str(error)) from None
    return op


def _fits(labels: tuple[str, ...], condition: MatchCondition) -> bool:
    step = 1 if condition.match_type == "prefix" else -1
    pairs = zip(labels[::step], condition.path[::step], strict=False)
    return len(labels) >= len(condition.path) and all(want in ("*", got) for got, want in pairs)
