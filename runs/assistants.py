"""Assistants: a graph with saved settings. Each graph also has one that all owners share."""

import json
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from stepwell.runs import specs
from stepwell.runs.backend import Backend
from stepwell.runs.catalog import Graph
from stepwell.runs.errors import Conflict, Invalid, NotFound
from stepwell.runs.matching import check_name, contains, paged
from stepwell.runs.queue import Order, new_id
from stepwell.runs.records import FIRST_PAGE, Assistant, IfExists, Json, Page, RunSpec, timestamp
from stepwell.runs.refusals import check_request
from stepwell.runs.storage.database import Reader, Transaction
from stepwell.runs.threads import Threads
from stepwell.runs.wire import as_text

# The Agent Server derives a graph's assistant id from this, and clients have saved those ids.
_GRAPH_NAMESPACE = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")
_SORT_FIELDS = ("assistant_id", "graph_id", "name", "created_at", "updated_at")
_ONE = "owner = ? AND assistant_id = ?"


def _new(graph_id: str, assistant_id: str, **given: Any) -> Assistant:
    now = timestamp()
    return {
        "assistant_id": assistant_id,
        "graph_id": graph_id,
        "name": given.get("name") or "Untitled",
        "description": given.get("description"),
        "config": given.get("config") or {},
        "context": given.get("context") or {},
        "metadata": given.get("metadata") or {},
        "version": 1,
        "created_at": now,
        "updated_at": now,
    }


class Assistants:
    def __init__(self, backend: Backend, threads: Threads) -> None:
        self._backend = backend
        self._database = backend.database
        self._threads = threads
        self._system = [
            _new(
                graph_id,
                str(uuid.uuid5(_GRAPH_NAMESPACE, graph_id)),
                name=graph_id,
                description=backend.catalog.descriptions.get(graph_id),
                metadata={"created_by": "system"},
            )
            for graph_id in backend.catalog.ids
        ]
        self._shared = {a["graph_id"]: a for a in self._system}
        self._shared |= {a["assistant_id"]: a for a in self._system}

    def real_id(self, assistant_id: str) -> str:
        """The id of the assistant that a graph's id stands for; any other id as it is."""
        shared = self._shared.get(assistant_id)
        return shared["assistant_id"] if shared else assistant_id

    async def get(self, owner: str, assistant_id: str) -> Assistant:
        """The assistant with this id, or the shared one of the graph with this id."""
        if assistant_id in self._shared:
            return self._shared[assistant_id].copy()
        return await self._own(self._database.reader, owner, assistant_id)

    async def _own(self, sql: Reader, owner: str, assistant_id: str, lock: str = "") -> Assistant:
        if assistant_id in self._shared:
            raise Conflict("A graph's own assistant is shared: create another to change it.")
        query = f"SELECT record AS value FROM assistants WHERE {_ONE}{lock}"
        record = await sql.value(query, owner, assistant_id)
        if record is None:
            graphs = ", ".join(self._backend.catalog.ids)
            raise NotFound(
                f"There is no assistant or graph {assistant_id!r}; the graphs: {graphs}."
            )
        assistant: Assistant = json.loads(record)
        return assistant

    async def order(self, owner: str, thread_id: str | None, spec: RunSpec) -> Order:
        """Check a request for a run, and fill it in from its assistant."""
        assistant = await self.get(owner, spec.assistant_id)
        if thread_id is None and (spec.command or {}).get("resume") is not None:
            raise Invalid("A resume needs a thread: send it to the one that was interrupted.")
        return Order(owner, thread_id, assistant["graph_id"], self._resolve(spec, assistant))

    def _resolve(self, spec: RunSpec, assistant: Assistant) -> RunSpec:
        catalog = self._backend.catalog
        catalog.check(assistant["graph_id"])
        resolved = specs.resolve(spec, assistant)
        check_request(resolved, catalog.fixed(assistant["graph_id"]))
        return resolved

    @asynccontextmanager
    async def graph(self, owner: str, assistant_id: str) -> AsyncIterator[Graph]:
        """The assistant's graph, for drawing it or reading its schemas."""
        order = await self.order(owner, None, RunSpec(assistant_id))
        config = specs.graph_config(order.spec, owner, graph_id=order.graph_id)
        store = self._backend.store(owner)
        async with self._backend.catalog.open(
            order.graph_id, config, store, "assistants.read"
        ) as g:
            yield g

    async def create(
        self,
        owner: str,
        graph_id: str,
        *,
        assistant_id: str | None = None,
        name: str | None = None,
        description: str | None = None,
        config: Json | None = None,
        context: Json | None = None,
        metadata: Json | None = None,
        if_exists: IfExists = "raise",
    ) -> Assistant:
        key = check_name("assistant id", assistant_id or new_id())
        given = {"name": name, "description": description, "config": config, "context": context}
        assistant = self._checked(_new(graph_id, key, metadata=metadata, **given))

        async def work(sql: Transaction) -> bool:
            added = await sql.one(
                "INSERT INTO assistants (owner, assistant_id, record) VALUES (?, ?, ?)"
                " ON CONFLICT DO NOTHING RETURNING 1",
                *(owner, key, as_text(assistant)),
            )
            if added:
                await self._add_version(sql, owner, assistant)
            return bool(added) or sql.repeated

        if key not in self._shared and await self._database.write(work):
            return assistant
        if if_exists == "raise":
            raise Conflict(f"There is already an assistant {key!r}.")
        return await self.get(owner, key)

    def _checked(self, assistant: Assistant) -> Assistant:
        self._resolve(RunSpec(assistant["assistant_id"]), assistant)
        return assistant

    async def _add_version(self, sql: Transaction, owner: str, assistant: Assistant) -> None:
        record = as_text(assistant | {"created_at": assistant["updated_at"]})
        row = (owner, assistant["assistant_id"], assistant["version"], record)
        await sql.insert("assistant_versions (owner, assistant_id, version, record)", [row])

    async def _make_current(self, sql: Transaction, owner: str, assistant: Assistant) -> Assistant:
        query = f"UPDATE assistants SET record = ? WHERE {_ONE}"
        await sql.run(query, as_text(assistant), owner, assistant["assistant_id"])
        return assistant

    async def update(
        self, owner: str, assistant_id: str, *, metadata: Json | None = None, **changes: Any
    ) -> Assistant:
        """Make a new version. Metadata is merged; any other field that is given is replaced."""

        async def work(sql: Transaction) -> Assistant:
            old = await self._own(sql, owner, assistant_id, " FOR UPDATE")
            query = f"SELECT max(version) AS value FROM assistant_versions WHERE {_ONE}"
            new: Any = old | {key: value for key, value in changes.items() if value is not None}
            new["metadata"] = old["metadata"] | (metadata or {})
            new["version"] = await sql.value(query, owner, assistant_id) + 1
            new["updated_at"] = timestamp()
            await self._add_version(sql, owner, self._checked(new))
            return await self._make_current(sql, owner, new)

        return await self._database.write(work)

    async def set_latest(self, owner: str, assistant_id: str, version: int) -> Assistant:
        async def work(sql: Transaction) -> Assistant:
            current = await self._own(sql, owner, assistant_id, " FOR UPDATE")
            query = f"SELECT record AS value FROM assistant_versions WHERE {_ONE} AND version = ?"
            record = await sql.value(query, owner, assistant_id, version)
            if record is None:
                raise NotFound(f"Assistant {assistant_id} has no version {version}.")
            times = {"created_at": current["created_at"], "updated_at": timestamp()}
            return await self._make_current(sql, owner, json.loads(record) | times)

        return await self._database.write(work)

    async def versions(
        self,
        owner: str,
        assistant_id: str,
        page: Page = FIRST_PAGE,
        *,
        metadata: Json | None = None,
    ) -> list[Assistant]:
        """Newest first."""
        current = await self.get(owner, assistant_id)
        query = f"SELECT record FROM assistant_versions WHERE {_ONE} ORDER BY version DESC"
        rows = await self._database.reader.all(query, owner, assistant_id)
        found = [json.loads(row["record"]) for row in rows] or [current]
        found = [version for version in found if contains(version["metadata"], metadata or {})]
        return found[page.offset : page.offset + page.limit]

    async def delete(self, owner: str, assistant_id: str, *, delete_threads: bool = False) -> None:
        """Delete the assistant with its versions and crons, and its threads if asked to."""

        async def work(sql: Transaction) -> None:
            await self._own(sql, owner, assistant_id, " FOR UPDATE")
            for table in ("assistants", "assistant_versions", "crons"):
                await sql.run(f"DELETE FROM {table} WHERE {_ONE}", owner, assistant_id)

        await self._database.write(work)
        while delete_threads and (
            threads := await self._threads.search(
                owner, Page(100), metadata={"assistant_id": assistant_id}, with_values=False
            )
        ):
            await self._threads.prune(owner, [thread["thread_id"] for thread in threads])

    async def _matching(
        self,
        owner: str,
        metadata: Json | None = None,
        graph_id: str | None = None,
        name: str | None = None,
    ) -> list[Assistant]:
        query = "SELECT record FROM assistants WHERE owner = ?"
        own = [json.loads(row["record"]) for row in await self._database.scanner.all(query, owner)]
        return [
            assistant
            for assistant in own + [shared.copy() for shared in self._system]
            if graph_id in (None, assistant["graph_id"])
            and (name or "").casefold() in assistant["name"].casefold()
            and contains(assistant["metadata"], metadata or {})
        ]

    async def search(self, owner: str, page: Page = FIRST_PAGE, **filters: Any) -> list[Assistant]:
        """Filters: `metadata`, `graph_id`, and `name` for any part of the name."""
        return paged(await self._matching(owner, **filters), page, _SORT_FIELDS)

    async def count(self, owner: str, **filters: Any) -> int:
        return len(await self._matching(owner, **filters))
