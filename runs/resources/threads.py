"""Threads: making, finding, copying and deleting them."""

import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Literal

from stepwell.runs.errors import Conflict, Invalid, NotFound
from stepwell.runs.execution.queue import new_id
from stepwell.runs.execution.services import Services
from stepwell.runs.matching import check_sort, contains
from stepwell.runs.records import (
    FIRST_PAGE,
    IfExists,
    Json,
    Page,
    Thread,
    ThreadStatus,
    expiry,
    timestamp,
)
from stepwell.runs.resources.states import States
from stepwell.runs.storage import history, thread_rows
from stepwell.runs.storage.database import Row, Transaction
from stepwell.runs.storage.thread_rows import ThreadRow, add_thread, check_not_busy, get_thread
from stepwell.runs.storage.values.codec import Decoder
from stepwell.runs.to_json import jsonable

_SORT_FIELDS = ("thread_id", "status", "created_at", "updated_at", "state_updated_at")
# With fewer threads than this under a label, it is quicker to fetch them all and sort them than to
# walk the sorted threads and test each.
_RARE_LABEL = 1000
_MAX_SCAN_ROWS = 5000
# Together they stay under the 32,766 values that SQLite takes in one query.
MAX_IDS = 10_000
MAX_FILTER_KEYS = 20


class Threads:
    def __init__(self, services: Services, states: States) -> None:
        self._services = services
        self._database = services.database
        self._states = states

    async def _values(self, row: ThreadRow) -> object:
        return await Decoder(self._database.reader, row["id"]).load(row["output"])

    async def _record(self, row: ThreadRow, *, with_values: bool = True) -> Thread:
        thread: Thread = {
            "thread_id": row["thread_id"],
            "created_at": row["created_at"],
            "updated_at": row["updated_at"],
            "state_updated_at": row["state_updated_at"],
            "metadata": json.loads(row["metadata"]),
            "config": json.loads(row["config"]),
            "status": row["status"],
            "values": await self._values(row) if with_values else None,
            "interrupts": json.loads(row["interrupts"]),
            "error": json.loads(row["error"] or "null"),
        }
        if row["ttl_minutes"] is not None:
            life = {"ttl_minutes": row["ttl_minutes"], "expires_at": row["expires_at"]}
            thread["ttl"] = life | {"strategy": "delete"}
        return thread

    async def create(
        self,
        owner: str,
        thread_id: str | None = None,
        *,
        metadata: Json | None = None,
        if_exists: IfExists = "raise",
        ttl_minutes: float | None = None,
        supersteps: Sequence[Json] | None = None,
    ) -> Thread:
        """With `ttl_minutes`, the thread is deleted once it has been left alone for that long."""
        key = new_id() if thread_id is None else thread_id

        async def work(sql: Transaction) -> ThreadRow | None:
            row = await add_thread(sql, owner, key, metadata or {}, ttl_minutes)
            return await get_thread(sql, owner, key) if row is None and sql.repeated else row

        row = await self._database.write(work)
        if row is None and if_exists == "raise":
            raise Conflict(f"There is already a thread {key!r}.")
        if row is not None:
            if not supersteps:
                return await self._record(row)
            try:
                await self._states.seed(owner, key, supersteps)
            except Exception:
                await self.delete(owner, key)
                raise
        return await self.get(owner, key)

    async def get(self, owner: str, thread_id: str) -> Thread:
        return await self._record(await get_thread(self._database.reader, owner, thread_id))

    async def update(
        self,
        owner: str,
        thread_id: str,
        *,
        metadata: Json | None = None,
        ttl_minutes: float | None = None,
    ) -> Thread:
        """Merge into the thread's metadata."""

        async def work(sql: Transaction) -> Row:
            thread = await get_thread(sql, owner, thread_id, lock=True)
            life = thread["ttl_minutes"] if ttl_minutes is None else ttl_minutes
            changes = {
                "metadata": await thread_rows.merge_metadata(sql, thread, metadata or {}),
                "ttl_minutes": life,
                "expires_at": expiry(life),
                "updated_at": timestamp(),
            }
            await sql.update("threads", thread["id"], **changes)
            return {**thread, **changes}

        return await self._record(await self._database.write(work))

    async def delete(self, owner: str, thread_id: str) -> None:
        """Delete the thread with its state, runs, events and crons. A run under way is stopped."""

        async def work(sql: Transaction) -> None:
            await thread_rows.remove_thread(sql, await get_thread(sql, owner, thread_id, lock=True))
            sql.after_commit(self._services.forget_prompts)

        await self._database.write(work, slow=await self._is_long(owner, thread_id))

    async def _is_long(self, owner: str, thread_id: str) -> bool:
        return (await get_thread(self._database.reader, owner, thread_id))["revision"] > 20

    async def copy(self, owner: str, thread_id: str) -> Thread:
        """A new thread with the same metadata, state and history, and no runs."""
        key = new_id()

        async def work(sql: Transaction) -> None:
            source = await get_thread(sql, owner, thread_id, lock=True)
            metadata = json.loads(source["metadata"])
            target = await add_thread(sql, owner, key, metadata, source["ttl_minutes"])
            if target is not None:
                same = ("end_status", "revision", "config", "interrupts", "error", "output")
                copied = {column: value for column, value in {**source}.items() if column in same}
                await sql.update("threads", target["id"], status=source["end_status"], **copied)
                await history.copy_history(sql, source["id"], target["id"])

        await self._database.write(work, slow=await self._is_long(owner, thread_id))
        return await self.get(owner, key)

    async def prune(
        self,
        owner: str,
        thread_ids: Sequence[str],
        strategy: Literal["delete", "keep_latest"] = "delete",
    ) -> int:
        """Delete the threads, or all but their latest checkpoints. Return how many there were."""
        count = 0
        for thread_id in dict.fromkeys(thread_ids):
            with suppress(NotFound):
                await (self.delete if strategy == "delete" else self._keep_latest)(owner, thread_id)
                count += 1
        return count

    async def _keep_latest(self, owner: str, thread_id: str) -> None:
        async def work(sql: Transaction) -> None:
            thread = await get_thread(sql, owner, thread_id, lock=True)
            check_not_busy(thread)
            # An earlier run's result is history too; joining it now gives the latest values.
            query = "UPDATE runs SET output = ? WHERE thread = ? AND output IS NOT NULL"
            await sql.run(query, thread["output"], thread["id"])
            await sql.update("threads", thread["id"], claim=None)
            await history.keep_latest(sql, thread["id"], [*filter(None, [thread["output"]])])

        await self._database.write(work, slow=await self._is_long(owner, thread_id))

    async def search(
        self,
        owner: str,
        page: Page = FIRST_PAGE,
        *,
        ids: Sequence[str] | None = None,
        metadata: Json | None = None,
        values: Json | None = None,
        status: ThreadStatus | None = None,
        with_values: bool = True,
    ) -> list[Thread]:
        check_sort(page, _SORT_FIELDS)
        where, given = await self._where(owner, ids, metadata, status)
        order = f"{page.sort_by} {page.sort_order}"
        if page.sort_by == "status":
            order += f", created_at {page.sort_order}"
        query = f"SELECT * FROM threads WHERE {where} ORDER BY {order} LIMIT ? OFFSET ?"
        if _is_indexed(metadata, values):
            rows = await self._database.scanner.all(query, *given, page.limit, page.offset)
        else:
            rows = []
            async with aclosing(self._scan(query, given, metadata, values)) as found:
                async for row in found:
                    rows.append(row)
                    if len(rows) >= page.offset + page.limit:
                        break
            rows = rows[page.offset : page.offset + page.limit]
        threads = []
        for row in rows:
            with suppress(NotFound):
                threads.append(await self._record(row, with_values=with_values))
        return threads

    async def count(
        self,
        owner: str,
        *,
        metadata: Json | None = None,
        values: Json | None = None,
        status: ThreadStatus | None = None,
    ) -> int:
        where, given = await self._where(owner, None, metadata, status)
        if _is_indexed(metadata, values):
            query = f"SELECT count(*) AS value FROM threads WHERE {where}"
            return int(await self._database.scanner.value(query, *given))
        query = f"SELECT * FROM threads WHERE {where} ORDER BY created_at LIMIT ? OFFSET ?"
        return sum([1 async for _ in self._scan(query, given, metadata, values)])

    async def _where(
        self, owner: str, ids: Sequence[str] | None, metadata: Json | None, status: str | None
    ) -> tuple[str, list[object]]:
        tests: list[tuple[str, object]] = []
        if len(ids or ()) > MAX_IDS or len(metadata or ()) > MAX_FILTER_KEYS:
            raise Invalid(f"Search by at most {MAX_IDS} ids and {MAX_FILTER_KEYS} metadata keys.")
        for label in thread_rows.labels(owner, metadata or {}):
            query = "SELECT thread FROM labels WHERE label = ? LIMIT ?"
            rows = await self._database.reader.all(query, label, _RARE_LABEL)
            if len(rows) < _RARE_LABEL:
                tests.append(("id IN ?", [row["thread"] for row in rows]))
            else:
                has_label = "EXISTS (SELECT 1 FROM labels WHERE label = ? AND thread = id)"
                tests.append((has_label, label))
        if ids is not None:
            tests.append(("thread_id IN ?", list(ids)))
        if status:
            tests.append(("status = ?", status))
        # Written so that no index applies: a short list of ids beats walking the owner's threads.
        listed = any(test == "id IN ?" for test, _ in tests)
        tests.append(("owner || '' = ?" if listed else "owner = ?", owner))
        hidden = "hidden + 0 = 0" if listed or ids is not None else "hidden = 0"
        where = [hidden, self._database.project.sees, *(test for test, _ in tests)]
        return " AND ".join(where), [value for _, value in tests]

    async def _scan(
        self, query: str, given: list[object], metadata: Json | None, values: Json | None
    ) -> AsyncGenerator[ThreadRow]:
        """The rows that pass the filters for which there is no index."""
        start, size = 0, 50
        while rows := await self._database.scanner.all(query, *given, size, start):
            for row in rows:
                with suppress(NotFound):
                    if contains(json.loads(row["metadata"]), metadata or {}) and (
                        not values or contains(jsonable(await self._values(row)), values)
                    ):
                        yield row
            start, size = start + size, min(size * 2, _MAX_SCAN_ROWS)


def _is_indexed(metadata: Json | None, values: Json | None) -> bool:
    return not values and not any(isinstance(v, dict | list) for v in (metadata or {}).values())
