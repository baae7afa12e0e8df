"""Threads: making, finding, copying and deleting them."""

import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Unpack

from stepwell.runs.access.filters import EVERYTHING
from stepwell.runs.access.gate import Permit, Who
from stepwell.runs.access.rules import Refused
from stepwell.runs.errors import Conflict, NotFound
from stepwell.runs.execution.outbox import record_deletion
from stepwell.runs.execution.queue import new_id
from stepwell.runs.execution.services import Services
from stepwell.runs.matching import check_sort
from stepwell.runs.records import (
    FIRST_PAGE,
    IfExists,
    Json,
    Page,
    Thread,
    TtlStrategy,
    expiry,
    timestamp,
)
from stepwell.runs.resources.states import States
from stepwell.runs.storage import history, thread_rows
from stepwell.runs.storage.database import Row, Transaction
from stepwell.runs.storage.memory_rows import joined, user_key
from stepwell.runs.storage.outline import opening_words
from stepwell.runs.storage.room.erasing import finish_deletions
from stepwell.runs.storage.search.states import Labeller
from stepwell.runs.storage.search.threads import LISTING, Criteria, ThreadQuery, given_title
from stepwell.runs.storage.thread_rows import (
    ThreadRow,
    add_thread,
    check_not_busy,
    get_thread,
    permitted_thread,
)
from stepwell.runs.storage.values.codec import Decoder

_SORT_FIELDS = ("thread_id", "status", "created_at", "updated_at", "state_updated_at")


class Threads:
    def __init__(self, services: Services, states: States) -> None:
        self._services = services
        self._database = services.database
        self._gate = services.gate
        self._states = states
        self.labeller = Labeller(services.database)

    async def _values(self, row: ThreadRow) -> object:
        return await Decoder(self._database.reader, row["id"]).load(row["output"])

    async def _record(
        self, row: ThreadRow, *, with_values: bool = True, with_title: bool = False
    ) -> Thread:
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
            thread["ttl"] = life | {"strategy": row["ttl_strategy"]}
        if with_title:
            sql = self._database.reader
            thread["title"] = given_title(row) or await opening_words(sql, row["id"])
        return thread

    async def create(
        self,
        who: Who,
        thread_id: str | None = None,
        *,
        metadata: Json | None = None,
        if_exists: IfExists = "raise",
        ttl_minutes: float | None = None,
        ttl_strategy: TtlStrategy = "delete",
        supersteps: Sequence[Json] | None = None,
    ) -> Thread:
        """With `ttl_minutes`, `ttl_strategy` is applied once it has been left alone that long."""
        key = new_id() if thread_id is None else thread_id
        asked = {"thread_id": key, "metadata": metadata, "if_exists": if_exists}
        asked |= _ttl(ttl_minutes, ttl_strategy)
        permit = await self._gate.permit(who, "threads", "create", **asked)
        owner = permit.owner

        async def work(sql: Transaction) -> ThreadRow | None:
            row = await add_thread(sql, owner, key, permit.metadata, ttl_minutes, ttl_strategy)
            if row is None and sql.repeated:
                # It is this call's own, unless it is older than the call.
                row = await get_thread(sql, owner, key)
                return row if row["created_at"] >= began else None
            return row

        began = timestamp()
        row = await self._database.write(work)
        if row is None:
            if if_exists == "do_nothing" and (existing := await self._existing(who, permit, key)):
                return existing
            raise Conflict(f"There is already a thread {key!r}.")
        if not supersteps:
            return await self._record(row)
        creator = replace(permit, filter=EVERYTHING)
        try:
            await self._states.seed(creator, key, supersteps)
        except Exception:
            await self.delete(creator, key)
            raise
        return await self.get(creator, key)

    async def _existing(self, who: Who, creating: Permit, thread_id: str) -> Thread | None:
        """Being handed a thread is reading it, whatever the handler of `create` allows."""
        with suppress(NotFound, Refused):
            thread = await self.get(who, thread_id)
            return thread if creating.filter.admits(thread["metadata"]) else None
        return None

    async def get(self, who: Who, thread_id: str, *, with_title: bool = False) -> Thread:
        permit = await self._gate.permit(who, "threads", "read", thread_id=thread_id)
        row = await permitted_thread(self._database.reader, permit, thread_id)
        return await self._record(row, with_title=with_title)

    async def update(
        self,
        who: Who,
        thread_id: str,
        *,
        metadata: Json | None = None,
        ttl_minutes: float | None = None,
        ttl_strategy: TtlStrategy = "delete",
    ) -> Thread:
        """Merge into the thread's metadata."""
        asked = {"thread_id": thread_id, "metadata": metadata, **_ttl(ttl_minutes, ttl_strategy)}
        permit = await self._gate.permit(who, "threads", "update", **asked)

        async def work(sql: Transaction) -> Row:
            thread = await permitted_thread(sql, permit, thread_id, lock=True)
            life = thread["ttl_minutes"] if ttl_minutes is None else ttl_minutes
            changes = {
                "metadata": await thread_rows.merge_metadata(sql, thread, permit.metadata),
                "ttl_minutes": life,
                "ttl_strategy": thread["ttl_strategy"] if ttl_minutes is None else ttl_strategy,
                "expires_at": expiry(life),
                "updated_at": timestamp(),
            }
            await sql.update("threads", thread["id"], **changes)
            return {**thread, **changes}

        return await self._record(await self._database.write(work))

    async def delete(self, who: Who, thread_id: str) -> None:
        """Delete the thread with its state, runs, events and crons. A run under way is stopped."""
        permit = await self._gate.permit(who, "threads", "delete", thread_id=thread_id)
        await self._delete(permit, thread_id)

    async def _delete(self, permit: Permit, thread_id: str) -> None:
        async def work(sql: Transaction) -> int:
            thread = await permitted_thread(sql, permit, thread_id, lock=True)
            await record_deletion(sql, thread["id"])
            await thread_rows.remove_thread(sql, thread)
            sql.after_commit(self._services.forget_prompts)
            return thread["id"]

        await finish_deletions(self._database, await self._database.erase(work))

    async def _is_long(self, permit: Permit, thread_id: str) -> bool:
        return (await permitted_thread(self._database.reader, permit, thread_id))["revision"] > 20

    async def copy(self, who: Who, thread_id: str) -> Thread:
        """A new thread with the same metadata, state and history, and no runs."""
        key = new_id()
        reading = await self._gate.permit(who, "threads", "read", thread_id=thread_id)
        found = await thread_rows.find_thread(self._database.reader, reading.owner, thread_id)
        if found is None and reading.user is None:
            raise NotFound(f"There is no thread {thread_id!r}.")
        if found is None or not thread_rows.is_permitted(reading, found):
            raise Conflict(f"There is no thread {thread_id!r} that you may copy.")
        asked = {"thread_id": key, "metadata": json.loads(found["metadata"]), "if_exists": "raise"}
        creating = await self._gate.permit(who, "threads", "create", **asked)

        async def work(sql: Transaction) -> None:
            source = await permitted_thread(sql, reading, thread_id, lock=True)
            metadata = creating.metadata if creating.user else json.loads(source["metadata"])
            life = (source["ttl_minutes"], source["ttl_strategy"])
            target = await add_thread(sql, creating.owner, key, metadata, *life)
            if target is not None:
                same = ("end_status", "revision", "config", "interrupts", "error", "output")
                copied = {column: value for column, value in {**source}.items() if column in same}
                copied["user_key"] = joined(source["user_key"], user_key(creating))
                await sql.update("threads", target["id"], status=source["end_status"], **copied)
                await history.copy_history(sql, source["id"], target["id"])

        await self._database.write(work, slow=await self._is_long(reading, thread_id))
        return await self.get(replace(creating, filter=EVERYTHING), key)

    async def prune(
        self,
        who: Who,
        thread_ids: Sequence[str],
        strategy: TtlStrategy = "delete",
    ) -> int:
        """Delete the threads, or all but their latest checkpoints. Return how many there were."""
        permits = {
            thread_id: await self._gate.permit(who, "threads", "delete", thread_id=thread_id)
            for thread_id in dict.fromkeys(thread_ids)
        }
        count, act = 0, self._delete if strategy == "delete" else self._keep_latest
        for thread_id, permit in permits.items():
            with suppress(NotFound):
                await act(permit, thread_id)
                count += 1
        return count

    async def _keep_latest(self, permit: Permit, thread_id: str) -> None:
        async def work(sql: Transaction) -> None:
            thread = await permitted_thread(sql, permit, thread_id, lock=True)
            check_not_busy(thread)
            await thread_rows.prune_thread(sql, thread)

        await self._database.erase(work, slow=await self._is_long(permit, thread_id))

    async def search(
        self,
        who: Who,
        page: Page = FIRST_PAGE,
        *,
        with_values: bool = True,
        with_titles: bool = False,
        **criteria: Unpack[Criteria],
    ) -> list[Thread]:
        rows = await self.find(who, page, **criteria)
        threads = self.records(rows, with_values=with_values, with_titles=with_titles)
        return [thread async for thread in threads]

    async def records(
        self, rows: list[Row], *, with_values: bool, with_titles: bool
    ) -> AsyncGenerator[Thread]:
        """The threads that `find` found, each read when its turn comes."""
        sql = self._database.reader
        for found in rows:
            with suppress(NotFound):
                if row := await LISTING.whole(sql, found):
                    yield await self._record(row, with_values=with_values, with_title=with_titles)

    async def find(self, who: Who, page: Page, **criteria: Unpack[Criteria]) -> list[Row]:
        check_sort(page, _SORT_FIELDS)
        asked = {"ids": criteria.get("ids"), "limit": page.limit - page.spare}
        return await (await self._query(who, criteria, **asked, offset=page.offset)).find(page)

    async def count(self, who: Who, **criteria: Unpack[Criteria]) -> int:
        return await (await self._query(who, criteria, limit=0, offset=0)).count()

    async def _query(self, who: Who, criteria: Criteria, **asked: object) -> ThreadQuery:
        asked |= {"metadata": criteria.get("metadata"), "status": criteria.get("status")}
        asked["values"] = criteria.get("values") or {}
        permit = await self._gate.permit(who, "threads", "search", **asked)
        return ThreadQuery(self._database, self.labeller, permit, criteria)


def _ttl(minutes: float | None, strategy: TtlStrategy) -> Json:
    return {} if minutes is None else {"ttl": {"strategy": strategy, "ttl": minutes}}
