"""Runs on a schedule."""

import dataclasses
import json
import logging
from collections.abc import AsyncGenerator
from datetime import UTC, datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSimError

from stepwell.runs.access.gate import Permit, Who, stored_caller, user_of
from stepwell.runs.access.rules import Refused
from stepwell.runs.errors import Conflict, Invalid, NotFound, TooMany
from stepwell.runs.execution.queue import NewRun, Queue, new_id
from stepwell.runs.execution.services import Services
from stepwell.runs.matching import check_sort
from stepwell.runs.records import FIRST_PAGE, Cron, Json, Page, RunSpec, stored_time, timestamp
from stepwell.runs.requests.specs import dump_spec
from stepwell.runs.resources.assistants import Assistants
from stepwell.runs.resources.webhooks.sender import Webhooks
from stepwell.runs.storage.database import Reader, Row, Transaction
from stepwell.runs.storage.search.crons import CronQuery, label_cron, save_cron
from stepwell.runs.storage.thread_rows import get_thread, lock_thread, permitted_thread
from stepwell.runs.streaming.signals import CLOCK
from stepwell.runs.to_json import jsonable
from stepwell.tools.schedules.ticks import next_tick

logger = logging.getLogger("stepwell.runs")

_SPEC_FIELDS = {field.name for field in dataclasses.fields(RunSpec)}
_SORT_FIELDS = (
    "cron_id",
    "assistant_id",
    "thread_id",
    "created_at",
    "updated_at",
    "next_run_date",
    "end_time",
)


def next_run_date(cron: Cron) -> str | None:
    """The first tick after now. Ticks that were missed while no server was up are not made up."""
    try:
        zone = ZoneInfo(cron["timezone"]) if cron["timezone"] else UTC
    except (KeyError, ValueError, OSError):
        raise Invalid(f"There is no time zone {cron['timezone']!r}.") from None
    try:
        moment = next_tick(cron["schedule"], zone, datetime.now(UTC))
    except (CronSimError, ValueError) as error:
        raise Invalid(f"The schedule {cron['schedule']!r} is not valid: {error}.") from None
    if moment is None:
        raise Invalid(f"The schedule {cron['schedule']!r} is not valid: it never comes.")
    tick = stored_time(moment)
    return None if cron["end_time"] and tick > cron["end_time"] else tick


def _end_time(moment: datetime | None) -> str | None:
    try:
        return stored_time(moment.replace(tzinfo=moment.tzinfo or UTC)) if moment else None
    except OverflowError:
        raise Invalid("The end time is out of range.") from None


def run_of(cron: Cron) -> RunSpec:
    fields: Json = {key: value for key, value in cron["payload"].items() if key in _SPEC_FIELDS}
    fields["metadata"] = cron["metadata"] | {"cron_id": cron["cron_id"]}
    fields["on_completion"] = cron["on_run_completed"] or "delete"
    return RunSpec(**fields)


class CronDraft(NamedTuple):
    """A checked request for a cron."""

    permit: Permit
    on_thread: Permit
    cron: Cron


class Crons:
    def __init__(
        self, services: Services, queue: Queue, assistants: Assistants, webhooks: Webhooks
    ) -> None:
        self._database = services.database
        self._project = services.database.project
        self._one = f"owner = ? AND cron_id = ? AND {self._project.sees}"
        self._gate = services.gate
        self._queue = queue
        self._assistants = assistants
        self._webhooks = webhooks

    async def create(
        self,
        who: Who,
        thread_id: str | None,
        spec: RunSpec,
        *,
        schedule: str,
        timezone: str | None = None,
        end_time: datetime | None = None,
        enabled: bool = True,
    ) -> Cron:
        """`schedule` has cron's five fields, or six with seconds first."""
        draft = await self.draft(
            who, thread_id, spec, schedule=schedule, timezone=timezone, end_time=end_time
        )
        draft.cron["enabled"] = enabled

        async def work(sql: Transaction) -> Cron:
            thread = None
            if thread_id:
                thread = (await permitted_thread(sql, draft.on_thread, thread_id, lock=True))["id"]
            draft.cron["next_run_date"] = next_run_date(draft.cron)
            await self.insert(sql, draft, thread)
            return draft.cron

        return await self._database.write(work)

    async def draft(
        self,
        who: Who,
        thread_id: str | None,
        spec: RunSpec,
        *,
        schedule: str,
        timezone: str | None,
        end_time: datetime | None,
    ) -> CronDraft:
        assistant_id = (await self._assistants.check_spec(who, spec)).assistant_id
        named = {"assistant_id": assistant_id, "schedule": schedule}
        payload = json.loads(dump_spec(spec)) | named
        asked = {"cron_id": new_id(), "thread_id": thread_id, "schedule": schedule}
        permit = await self._permit_change(who, "create", payload, end_time=end_time, **asked)
        on_thread = permit
        if thread_id:
            on_thread = await self._gate.permit(who, "threads", "read", thread_id=thread_id)
        now = timestamp()
        cron: Cron = {
            "cron_id": str(asked["cron_id"]),
            "assistant_id": assistant_id,
            "thread_id": thread_id,
            "schedule": schedule,
            "timezone": timezone,
            "end_time": _end_time(end_time),
            "enabled": True,
            "on_run_completed": None if thread_id else spec.on_completion,
            "payload": payload,
            "metadata": payload.get("metadata", {}),
            "user_id": permit.user.identity if permit.user else permit.owner,
            "next_run_date": None,
            "created_at": now,
            "updated_at": now,
        }
        return CronDraft(permit, on_thread, cron)

    async def insert(
        self, sql: Transaction, draft: CronDraft, thread: int | None, **columns: object
    ) -> None:
        """The caller has locked the thread, and set the first tick."""
        permit, _, cron = draft
        columns |= {"project": self._project.key, "owner": permit.owner, "thread": thread}
        columns |= {"cron_id": cron["cron_id"], "assistant_id": cron["assistant_id"]}
        columns |= {"record": "", "user_record": permit.user_record}
        await sql.insert(f"crons ({', '.join(columns)})", [[*columns.values()]], "DO NOTHING")
        await self.save(sql, permit.owner, cron)
        await label_cron(sql, permit.owner, cron)

    async def _permit_change(
        self, who: Who, action: Literal["create", "update"], payload: Json, **value: object
    ) -> Permit:
        """A handler may mark the payload's metadata, or the value's. The payload keeps both."""
        user, metadata = user_of(who), payload.pop("metadata", None) or {}
        value |= {"payload": payload, "user_id": user and user.identity}
        payload["metadata"] = metadata
        permit = await self._gate.permit(who, "crons", action, metadata=metadata, **value)
        await self._webhooks.check(payload.get("webhook"))
        if marked := jsonable(payload.pop("metadata", {})) | permit.metadata:
            payload["metadata"] = marked
        return permit

    async def save(self, sql: Transaction, owner: str, cron: Cron) -> None:
        due_at = cron["next_run_date"] if cron["enabled"] else None
        query = f"UPDATE crons SET project = ?, due_at = ? WHERE {self._one}"
        await sql.run(query, self._project.key, due_at, owner, cron["cron_id"])
        await save_cron(sql, owner, cron)
        sql.signal(CLOCK)

    async def _schedule(self, sql: Transaction, owner: str, cron: Cron) -> Cron:
        cron["next_run_date"] = next_run_date(cron)
        await self.save(sql, owner, cron)
        return cron

    async def _read(self, sql: Reader, permit: Permit, cron_id: str, lock: str = "") -> Cron:
        query = f"SELECT record AS value FROM crons WHERE {self._one}{lock}"
        cron: Cron | None = json.loads(await sql.value(query, permit.owner, cron_id) or "null")
        if cron is None or not permit.filter.admits(cron["metadata"]):
            raise NotFound(f"There is no cron {cron_id!r}.")
        return cron

    async def get(self, who: Who, cron_id: str) -> Cron:
        permit = await self._gate.permit(who, "crons", "read", cron_id=cron_id)
        return await self._read(self._database.reader, permit, cron_id)

    async def update(self, who: Who, cron_id: str, changes: Json) -> Cron:
        """Change the given fields of the cron or of its run. Metadata is merged."""
        changes, asked = changes.copy(), {"cron_id": cron_id, "schedule": changes.get("schedule")}
        permit = await self._permit_change(who, "update", changes, **asked)
        owner, before = permit.owner, await self._read(self._database.reader, permit, cron_id)
        query = f"SELECT 1 FROM crons WHERE {self._one} AND errand IS NOT NULL"
        if await self._database.reader.one(query, owner, cron_id):
            raise Conflict("A person approved this schedule as it is: delete it, and ask anew.")
        await self._assistants.check_spec(who, run_of(_changed(before, changes)))

        async def work(sql: Transaction) -> Cron:
            if before["thread_id"]:
                # A cron of format 1 comes to this project together with its thread.
                await get_thread(sql, owner, before["thread_id"], lock=True)
            cron = _changed(await self._read(sql, permit, cron_id, " FOR UPDATE"), changes)
            if permit.user and changes.keys() & _SPEC_FIELDS - {"metadata"}:
                # Or one user could have their own words run with another's rights.
                cron["user_id"] = permit.user.identity
                query = f"UPDATE crons SET user_record = ? WHERE {self._one}"
                await sql.run(query, permit.user_record, owner, cron_id)
            await label_cron(sql, owner, cron)
            return await self._schedule(sql, owner, cron)

        return await self._database.write(work)

    async def delete(self, who: Who, cron_id: str) -> None:
        permit = await self._gate.permit(who, "crons", "delete", cron_id=cron_id)

        async def work(sql: Transaction) -> None:
            await self._read(sql, permit, cron_id, " FOR UPDATE")
            await sql.run(f"DELETE FROM crons WHERE {self._one}", permit.owner, cron_id)

        await self._database.write(work)

    async def _query(self, who: Who, page: Page, filters: Json) -> CronQuery:
        fields = {name: filters.get(name) for name in ("assistant_id", "thread_id")}
        if isinstance(assistant_id := fields["assistant_id"], str):
            fields["assistant_id"] = self._assistants.real_id(assistant_id)
        asked = fields | {"limit": page.limit - page.spare, "offset": page.offset}
        asked["metadata"] = filters.get("metadata")
        permit = await self._gate.permit(who, "crons", "search", **asked)
        return CronQuery(self._database, permit, fields | {"enabled": filters.get("enabled")})

    async def find(
        self, who: Who, page: Page, **filters: object
    ) -> tuple[int, AsyncGenerator[Cron]]:
        """How many the page has, and all but its spare ones, each read when its turn comes."""
        check_sort(page, _SORT_FIELDS)
        return await (await self._query(who, page, filters)).find(page)

    async def search(self, who: Who, page: Page = FIRST_PAGE, **filters: object) -> list[Cron]:
        """Filters: `assistant_id`, `thread_id`, `enabled` and `metadata`."""
        _, crons = await self.find(who, page, **filters)
        return [cron async for cron in crons]

    async def count(self, who: Who, **filters: object) -> int:
        return await (await self._query(who, Page(0), filters)).count()

    async def fire_due(self) -> None:
        ours = f"errand IS NULL AND {self._project.owns}"
        query = f"SELECT * FROM crons WHERE due_at <= ? AND {ours} ORDER BY due_at"
        for row in await self._database.reader.all(query, timestamp()):
            who, cron = stored_caller(row["owner"], row["user_record"]), json.loads(row["record"])
            try:
                new_run = await self._assistants.check_run(who, cron["thread_id"], run_of(cron))
            except NotFound:
                continue  # It is for a server that has its graph.
            except (Invalid, Refused) as error:
                await self._skip(row, error)
                continue
            try:
                await self._tick(row, new_run)
            except (Conflict, NotFound, TooMany) as error:
                await self._skip(row, error)

    async def _skip(self, row: Row, error: Exception) -> None:
        facts = {"cron_id": row["cron_id"], "error": type(error).__name__}
        logger.warning("A cron's tick was skipped.", extra={"facts": facts})
        await self._tick(row, None)

    async def _tick(self, due: Row, new_run: NewRun | None) -> None:
        """The run and the next tick are one transaction, so of all servers only one fires it."""

        async def work(sql: Transaction) -> None:
            if due["thread"] is not None:
                await lock_thread(sql, due["thread"])
            query = f"SELECT record AS value FROM crons WHERE {self._one} AND due_at = ? FOR UPDATE"
            if record := await sql.value(query, due["owner"], due["cron_id"], due["due_at"]):
                await self._schedule(sql, due["owner"], json.loads(record))
                if new_run:
                    await self._queue.check_room(sql, new_run.permit)
                    await self._queue.place(sql, new_run)

        await self._database.write(work)


def _changed(cron: Cron, changes: Json) -> Cron:
    new = cron.copy()
    for key in ("schedule", "timezone", "enabled", "on_run_completed"):
        new[key] = changes.get(key, cron[key])
    new["updated_at"] = timestamp()
    if "end_time" in changes:
        new["end_time"] = _end_time(changes["end_time"])
    new["metadata"] = cron["metadata"] | (changes.get("metadata") or {})
    for_run = changes.keys() & (_SPEC_FIELDS | {"schedule"}) - {"assistant_id", "metadata"}
    new["payload"] = cron["payload"] | {key: changes[key] for key in for_run}
    return new
