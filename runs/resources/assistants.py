"""Assistants: a graph with saved settings. Each graph also has one that all owners share."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from stepwell.runs.catalog import Graph
from stepwell.runs.errors import Conflict, Invalid, NotFound
from stepwell.runs.execution.queue import NewRun, new_id
from stepwell.runs.execution.services import Services
from stepwell.runs.matching import check_name, contains, paged
from stepwell.runs.records import FIRST_PAGE, Assistant, IfExists, Json, Page, RunSpec, timestamp
from stepwell.runs.requests import specs
from stepwell.runs.requests.checks import check_request
from stepwell.runs.resources.threads import Threads
from stepwell.runs.storage.database import Reader, Row, Transaction
from stepwell.runs.storage.project import shared_assistant_id
from stepwell.runs.to_json import as_text

_SORT_FIELDS = ("assistant_id", "graph_id", "name", "created_at", "updated_at")
_NAMED = "owner = ? AND assistant_id = ?"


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
    def __init__(self, services: Services, threads: Threads) -> None:
        self._services = services
        self._database = services.database
        self._threads = threads
        self._project = services.database.project
        self._one = f"{_NAMED} AND {self._project.owns}"
        self._system = [
            _new(
                graph_id,
                shared_assistant_id(graph_id),
                name=graph_id,
                description=services.catalog.descriptions.get(graph_id),
                metadata={"created_by": "system"},
            )
            for graph_id in services.catalog.ids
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
        row = await self._find(self._database.reader, owner, assistant_id)
        return self._record(row, assistant_id)

    async def _find(self, sql: Reader, owner: str, assistant_id: str, lock: str = "") -> Row | None:
        seen = self._project.sees + self._project.own_first
        query = f"SELECT * FROM assistants WHERE {_NAMED} AND {seen}{lock}"
        return await sql.one(query, owner, assistant_id)

    def _record(self, row: Row | None, assistant_id: str) -> Assistant:
        if row is None:
            ids = ", ".join(self._services.catalog.ids)
            raise NotFound(f"There is no assistant or graph {assistant_id!r}; the graphs: {ids}.")
        assistant: Assistant = json.loads(row["record"])
        return assistant

    async def _lock(self, sql: Transaction, owner: str, assistant_id: str) -> Assistant:
        """The assistant that is about to change. One of format 1 becomes this project's."""
        if assistant_id in self._shared:
            raise Conflict("A graph's own assistant is shared: create another to change it.")
        row = await self._find(sql, owner, assistant_id, " FOR UPDATE")
        if row is not None and row["project"] != self._project.key:
            for table in ("assistants", "assistant_versions"):
                query = f"UPDATE {table} SET project = ? WHERE {_NAMED} AND project = ?"
                await sql.run(query, self._project.key, owner, assistant_id, row["project"])
        return self._record(row, assistant_id)

    async def check_run(self, owner: str, thread_id: str | None, spec: RunSpec) -> NewRun:
        """Check a request for a run, and fill it in from its assistant."""
        assistant = await self.get(owner, spec.assistant_id)
        if thread_id is None and (spec.command or {}).get("resume") is not None:
            raise Invalid("A resume needs a thread: send it to the one that was interrupted.")
        return NewRun(owner, thread_id, assistant["graph_id"], self._resolve(spec, assistant))

    def _resolve(self, spec: RunSpec, assistant: Assistant) -> RunSpec:
        catalog = self._services.catalog
        catalog.check(assistant["graph_id"])
        resolved = specs.resolve(spec, assistant)
        check_request(resolved, catalog.fixed(assistant["graph_id"]))
        return resolved

    @asynccontextmanager
    async def graph(self, owner: str, assistant_id: str) -> AsyncIterator[Graph]:
        """The assistant's graph, for drawing it or reading its schemas."""
        new_run = await self.check_run(owner, None, RunSpec(assistant_id))
        config = specs.graph_config(new_run.spec, owner, graph_id=new_run.graph_id)
        catalog, store = self._services.catalog, self._services.store(owner)
        async with catalog.open(new_run.graph_id, config, store, "assistants.read") as graph:
            yield graph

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
            if await self._find(sql, owner, key):
                return sql.repeated
            added = await sql.one(
                "INSERT INTO assistants (project, owner, assistant_id, record) VALUES (?, ?, ?, ?)"
                " ON CONFLICT DO NOTHING RETURNING 1",
                *(self._project.key, owner, key, as_text(assistant)),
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
        row = (self._project.key, owner, assistant["assistant_id"], assistant["version"], record)
        into = "assistant_versions (project, owner, assistant_id, version, record)"
        await sql.insert(into, [row])

    async def _make_current(self, sql: Transaction, owner: str, assistant: Assistant) -> Assistant:
        query = f"UPDATE assistants SET record = ? WHERE {self._one}"
        await sql.run(query, as_text(assistant), owner, assistant["assistant_id"])
        return assistant

    async def update(
        self, owner: str, assistant_id: str, *, metadata: Json | None = None, **changes: object
    ) -> Assistant:
        """Make a new version. Metadata is merged; any other field that is given is replaced."""

        async def work(sql: Transaction) -> Assistant:
            old = await self._lock(sql, owner, assistant_id)
            query = f"SELECT max(version) AS value FROM assistant_versions WHERE {self._one}"
            new: Any = old | {key: value for key, value in changes.items() if value is not None}
            new["metadata"] = old["metadata"] | (metadata or {})
            new["version"] = await sql.value(query, owner, assistant_id) + 1
            new["updated_at"] = timestamp()
            await self._add_version(sql, owner, self._checked(new))
            return await self._make_current(sql, owner, new)

        return await self._database.write(work)

    async def set_latest(self, owner: str, assistant_id: str, version: int) -> Assistant:
        async def work(sql: Transaction) -> Assistant:
            current = await self._lock(sql, owner, assistant_id)
            record = await sql.value(
                f"SELECT record AS value FROM assistant_versions WHERE {self._one} AND version = ?",
                *(owner, assistant_id, version),
            )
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
        sql = self._database.reader
        row = await self._find(sql, owner, assistant_id)
        rows = await sql.all(
            f"SELECT record FROM assistant_versions WHERE {_NAMED} AND project = ?"
            " ORDER BY version DESC",
            *(owner, assistant_id, row["project"] if row else self._project.key),
        )
        found = [json.loads(row["record"]) for row in rows] or [current]
        found = [version for version in found if contains(version["metadata"], metadata or {})]
        return found[page.offset : page.offset + page.limit]

    async def delete(self, owner: str, assistant_id: str, *, delete_threads: bool = False) -> None:
        """Delete the assistant with its versions and crons, and its threads if asked to."""

        async def work(sql: Transaction) -> None:
            await self._lock(sql, owner, assistant_id)
            for table in ("assistants", "assistant_versions"):
                await sql.run(f"DELETE FROM {table} WHERE {self._one}", owner, assistant_id)
            query = f"DELETE FROM crons WHERE {_NAMED} AND {self._project.sees}"
            await sql.run(query, owner, assistant_id)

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
        query = f"SELECT record FROM assistants WHERE owner = ? AND {self._project.sees}"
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
