"""Assistants: a graph with saved settings. Each graph also has one that all owners share."""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from stepwell.runs.access.filters import EVERYTHING
from stepwell.runs.access.gate import Permit, Who, acting_for, owner_of
from stepwell.runs.access.rules import Action, Refused
from stepwell.runs.catalog import Graph
from stepwell.runs.errors import Conflict, Invalid, NotFound
from stepwell.runs.execution.queue import NewRun, new_id
from stepwell.runs.execution.services import Services
from stepwell.runs.matching import check_name, check_sort, contains
from stepwell.runs.records import FIRST_PAGE, Assistant, IfExists, Json, Page, RunSpec, timestamp
from stepwell.runs.requests import specs
from stepwell.runs.requests.checks import check_request
from stepwell.runs.requests.permits import permit_run
from stepwell.runs.resources.continuing import as_in_turn
from stepwell.runs.resources.threads import Threads
from stepwell.runs.storage.database import Reader, Row, Transaction
from stepwell.runs.storage.project import shared_assistant_id
from stepwell.runs.storage.search.assistants import AssistantQuery, save_assistant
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
        self._gate = services.gate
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

    async def _permit(self, who: Who, action: Action, assistant_id: str, **value: object) -> Permit:
        named = self.real_id(assistant_id)
        return await self._gate.permit(who, "assistants", action, assistant_id=named, **value)

    async def get(self, who: Who, assistant_id: str) -> Assistant:
        """The assistant with this id, or the shared one of the graph with this id."""
        permit = await self._permit(who, "read", assistant_id, metadata={})
        if assistant_id in self._shared:
            return self._shared[assistant_id].copy()
        row = await self._find(self._database.reader, permit.owner, assistant_id)
        return self._record(row, permit, assistant_id)

    async def to_run(self, who: Who, assistant_id: str) -> Assistant:
        """Like `get`, but no handler is asked about a shared one, which anybody may run."""
        if assistant_id in self._shared:
            return self._shared[assistant_id].copy()
        return await self.get(who, assistant_id)

    async def _find(self, sql: Reader, owner: str, assistant_id: str, lock: str = "") -> Row | None:
        seen = self._project.sees + self._project.own_first
        query = f"SELECT * FROM assistants WHERE {_NAMED} AND {seen}{lock}"
        return await sql.one(query, owner, assistant_id)

    def _record(self, row: Row | None, permit: Permit, assistant_id: str) -> Assistant:
        assistant: Assistant | None = json.loads(row["record"]) if row else None
        if assistant is None or not permit.filter.admits(assistant["metadata"]):
            ids = ", ".join(self._services.catalog.ids)
            raise NotFound(f"There is no assistant or graph {assistant_id!r}; the graphs: {ids}.")
        return assistant

    async def _lock(self, sql: Transaction, permit: Permit, assistant_id: str) -> Assistant:
        """The assistant that is about to change. One of format 1 becomes this project's."""
        owner = permit.owner
        if assistant_id in self._shared:
            raise Conflict("A graph's own assistant is shared: create another to change it.")
        row = await self._find(sql, owner, assistant_id, " FOR UPDATE")
        if row is not None and row["project"] != self._project.key:
            for table in ("assistants", "assistant_versions"):
                query = f"UPDATE {table} SET project = ? WHERE {_NAMED} AND project = ?"
                await sql.run(query, self._project.key, owner, assistant_id, row["project"])
        return self._record(row, permit, assistant_id)

    async def check_spec(self, who: Who, spec: RunSpec) -> RunSpec:
        """Check what a run would be asked to do, and fill it in from its assistant."""
        return self._resolve(spec, await self.to_run(who, spec.assistant_id))

    async def check_run(self, who: Who, thread_id: str | None, spec: RunSpec) -> NewRun:
        """Check a request for a run, and that the caller may make it."""
        assistant, run_id = await self.to_run(who, spec.assistant_id), new_id()
        if thread_id is None and (spec.command or {}).get("resume") is not None:
            raise Invalid("A resume needs a thread: send it to the one that was interrupted.")
        ids = {"assistant_id": assistant["assistant_id"], "thread_id": thread_id, "run_id": run_id}
        permit, spec = await permit_run(self._gate, who, spec, ids)
        if thread_id is not None and (spec.input is None or spec.command is not None):
            sql = self._services.database.reader
            assistant = await as_in_turn(sql, permit, thread_id, spec, assistant)
        resolved = self._resolve(spec, assistant)
        return NewRun(permit, thread_id, assistant["graph_id"], resolved, run_id)

    def _resolve(self, spec: RunSpec, assistant: Assistant) -> RunSpec:
        catalog = self._services.catalog
        catalog.check(assistant["graph_id"])
        resolved = specs.resolve(spec, assistant)
        check_request(resolved, catalog.fixed(assistant["graph_id"]))
        return resolved

    @asynccontextmanager
    async def graph(
        self, who: Who, assistant_id: str, *, to_run: bool = False
    ) -> AsyncIterator[Graph]:
        """The assistant's graph, for drawing it or reading its schemas."""
        assistant = await (self.to_run if to_run else self.get)(who, assistant_id)
        spec, graph_id = self._resolve(RunSpec(assistant_id), assistant), assistant["graph_id"]
        config = specs.graph_config(spec, who, graph_id=graph_id)
        catalog, store = self._services.catalog, self._services.store(owner_of(who))
        with acting_for(who):
            async with catalog.open(graph_id, config, store, "assistants.read") as graph:
                yield graph

    async def create(
        self,
        who: Who,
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
        given: Json = {"name": name, "description": description}
        given |= {"config": config or {}, "context": context or {}}
        asked = {"graph_id": graph_id, "metadata": metadata, "if_exists": if_exists}
        permit = await self._permit(who, "create", key, **asked, **given)
        owner = permit.owner
        assistant = self._checked(_new(graph_id, key, metadata=permit.metadata, **given))

        async def work(sql: Transaction) -> bool:
            if await self._find(sql, owner, key):
                return sql.repeated
            added = await sql.one(
                "INSERT INTO assistants (project, owner, assistant_id, record) VALUES (?, ?, ?, '')"
                " ON CONFLICT DO NOTHING RETURNING id",
                *(self._project.key, owner, key),
            )
            if added:
                await save_assistant(sql, added["id"], owner, assistant)
                await self._add_version(sql, owner, assistant)
            return bool(added) or sql.repeated

        if key not in self._shared and await self._database.write(work):
            return assistant
        if if_exists == "do_nothing":
            with suppress(NotFound, Refused):
                existing = await self.get(who, key)
                if key in self._shared or permit.filter.admits(existing["metadata"]):
                    return existing
        raise Conflict(f"There is already an assistant {key!r}.")

    def _checked(self, assistant: Assistant) -> Assistant:
        self._resolve(RunSpec(assistant["assistant_id"]), assistant)
        return assistant

    async def _add_version(self, sql: Transaction, owner: str, assistant: Assistant) -> None:
        record = as_text(assistant | {"created_at": assistant["updated_at"]})
        row = (self._project.key, owner, assistant["assistant_id"], assistant["version"], record)
        into = "assistant_versions (project, owner, assistant_id, version, record)"
        await sql.insert(into, [row])

    async def _make_current(self, sql: Transaction, owner: str, assistant: Assistant) -> Assistant:
        query = f"SELECT id AS value FROM assistants WHERE {self._one}"
        key = await sql.value(query, owner, assistant["assistant_id"])
        await save_assistant(sql, key, owner, assistant)
        return assistant

    async def update(
        self, who: Who, assistant_id: str, *, metadata: Json | None = None, **changes: object
    ) -> Assistant:
        """Make a new version. Metadata is merged; any other field that is given is replaced."""
        permit = await self._permit(who, "update", assistant_id, metadata=metadata, **changes)
        owner = permit.owner

        async def work(sql: Transaction) -> Assistant:
            old = await self._lock(sql, permit, assistant_id)
            query = f"SELECT max(version) AS value FROM assistant_versions WHERE {self._one}"
            new: Any = old | {key: value for key, value in changes.items() if value is not None}
            new["metadata"] = old["metadata"] | permit.metadata
            new["version"] = await sql.value(query, owner, assistant_id) + 1
            new["updated_at"] = timestamp()
            await self._add_version(sql, owner, self._checked(new))
            return await self._make_current(sql, owner, new)

        return await self._database.write(work)

    async def set_latest(self, who: Who, assistant_id: str, version: int) -> Assistant:
        permit = await self._permit(who, "update", assistant_id, version=version, metadata={})
        owner = permit.owner

        async def work(sql: Transaction) -> Assistant:
            current = await self._lock(sql, permit, assistant_id)
            record = await sql.value(
                f"SELECT record AS value FROM assistant_versions WHERE {self._one} AND version = ?",
                *(owner, assistant_id, version),
            )
            # An old version may be from before the assistant was the caller's.
            if record is None or not permit.filter.admits(json.loads(record)["metadata"]):
                raise NotFound(f"Assistant {assistant_id} has no version {version}.")
            times = {"created_at": current["created_at"], "updated_at": timestamp()}
            return await self._make_current(sql, owner, json.loads(record) | times)

        return await self._database.write(work)

    async def find_versions(
        self, who: Who, assistant_id: str, page: Page, *, metadata: Json | None = None
    ) -> tuple[int, AsyncGenerator[Assistant]]:
        """Like `find`, newest first."""
        permit = await self._permit(who, "read", assistant_id, metadata={})
        sql, shared = self._database.reader, self._shared.get(assistant_id)
        source = f"assistant_versions WHERE {_NAMED} AND project = ?"
        key, numbers = list[object]([permit.owner, assistant_id]), [1]
        if shared is None:
            row = await self._find(sql, permit.owner, assistant_id)
            self._record(row, permit, assistant_id)
            key.append(row and row["project"])
            rows = await sql.all(f"SELECT version FROM {source} ORDER BY version DESC", *key)
            numbers = [row["version"] for row in rows]

        async def read(wanted: list[int]) -> AsyncGenerator[Assistant]:
            query = f"SELECT record AS value FROM {source} AND version = ?"
            for number in wanted:
                found = shared or json.loads(await sql.value(query, *key, number) or "null")
                is_open = found and (shared or permit.filter.admits(found["metadata"]))
                if is_open and contains(found["metadata"], metadata or {}):
                    yield found.copy()

        if metadata or permit.filter != EVERYTHING:
            numbers = [version["version"] async for version in read(numbers)]
        numbers = numbers[page.offset : page.offset + page.limit]
        return len(numbers), read(numbers[: page.limit - page.spare])

    async def versions(
        self, who: Who, assistant_id: str, page: Page = FIRST_PAGE, *, metadata: Json | None = None
    ) -> list[Assistant]:
        _, found = await self.find_versions(who, assistant_id, page, metadata=metadata)
        return [version async for version in found]

    async def delete(self, who: Who, assistant_id: str, *, delete_threads: bool = False) -> None:
        """Delete the assistant with its versions and crons, and its threads if asked to."""
        permit = await self._permit(who, "delete", assistant_id)
        owner = permit.owner

        async def work(sql: Transaction) -> None:
            await self._lock(sql, permit, assistant_id)
            for table in ("assistants", "assistant_versions"):
                await sql.run(f"DELETE FROM {table} WHERE {self._one}", owner, assistant_id)
            query = f"DELETE FROM crons WHERE {_NAMED} AND {self._project.sees}"
            await sql.run(query, owner, assistant_id)

        await self._database.write(work)
        if delete_threads:
            await self._delete_threads(who, assistant_id)

    async def _delete_threads(self, who: Who, assistant_id: str) -> None:
        kept = 0
        while threads := await self._threads.search(
            who, Page(100, kept), metadata={"assistant_id": assistant_id}, with_values=False
        ):
            # The caller may see threads that they may not delete.
            ids = [thread["thread_id"] for thread in threads]
            kept += len(ids) - await self._threads.prune(who, ids)

    async def _query(
        self,
        who: Who,
        page: Page,
        metadata: Json | None = None,
        graph_id: str | None = None,
        name: str | None = None,
    ) -> AssistantQuery:
        asked = {"graph_id": graph_id, "limit": page.limit - page.spare, "offset": page.offset}
        permit = await self._gate.permit(who, "assistants", "search", metadata=metadata, **asked)
        return AssistantQuery(self._database, permit, graph_id, name)

    async def find(
        self, who: Who, page: Page, **filters: Any
    ) -> tuple[int, AsyncGenerator[Assistant]]:
        """How many the page has, and all but its spare ones, each read when its turn comes."""
        check_sort(page, _SORT_FIELDS)
        return await (await self._query(who, page, **filters)).find(page, self._system)

    async def search(self, who: Who, page: Page = FIRST_PAGE, **filters: Any) -> list[Assistant]:
        """Filters: `metadata`, `graph_id`, and `name` for any part of the name."""
        _, assistants = await self.find(who, page, **filters)
        return [assistant async for assistant in assistants]

    async def count(self, who: Who, **filters: Any) -> int:
        query = await self._query(who, Page(0), **filters)
        return await query.count() + sum(map(query.passes, self._system))
