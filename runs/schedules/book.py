"""Adding, listing and cancelling schedules.

Each is a cron on its thread, also one that fires once. As a delayed run that one would be its
thread's latest run, would be cancelled with the others, and would start over a waiting approval.
"""

import json
from datetime import UTC, datetime

from stepwell.runs.access.gate import Permit, Who
from stepwell.runs.errors import NotFound, TooMany
from stepwell.runs.execution.services import Services
from stepwell.runs.records import RunSpec, stored_time
from stepwell.runs.resources.crons import Crons
from stepwell.runs.schedules.errands import Errand, errand_of, schedule_of
from stepwell.runs.storage.database import Reader, Row, Transaction
from stepwell.runs.storage.thread_rows import permitted_thread
from stepwell.runs.to_json import as_text
from stepwell.tools.schedules.planner import Schedule


class Schedules:
    """`asker` stands for one user among those of an owner, and is "" where a run names none."""

    def __init__(self, services: Services, crons: Crons) -> None:
        self._database = services.database
        self._gate = services.gate
        self._most = services.settings.max_schedules
        self._crons = crons
        self._ours = f"FROM crons WHERE owner = ? AND {services.database.project.owns}"

    async def is_served(self) -> bool:
        return bool(await self._database.servers())

    async def check_room(self, sql: Reader, owner: str, asker: str) -> None:
        query = f"SELECT count(*) AS value {self._ours} AND asker = ?"
        if await sql.value(query, owner, asker) >= self._most:
            raise TooMany(f"There are {self._most} schedules, which is the limit: cancel one.")

    async def add(
        self, who: Who, asker: str, thread_id: str, spec: RunSpec, errand: Errand, first: datetime
    ) -> Schedule:
        if errand["repeats"]:
            when, zone, end = errand["when"], errand["timezone"], None
        else:
            when, zone, end = f"{first.astimezone(UTC):%S %M %H %d %m} *", "UTC", first
        draft = await self._crons.draft(
            who, thread_id, spec, schedule=when, timezone=zone, end_time=end
        )
        owner, cron = draft.permit.owner, draft.cron
        cron["next_run_date"] = stored_time(first)

        async def work(sql: Transaction) -> Schedule:
            thread = await permitted_thread(sql, draft.on_thread, thread_id, lock=True)
            query = "SELECT * FROM crons WHERE thread = ? AND asker = ?"
            for row in await sql.all(query, thread["id"], asker):
                if _is_same(errand_of(row), errand):
                    return schedule_of(row)
            await self.check_room(sql, owner, asker)
            await self._crons.insert(sql, draft, thread["id"], errand=as_text(errand), asker=asker)
            query = f"SELECT * {self._ours} AND cron_id = ?"
            return schedule_of(await sql.one(query, owner, cron["cron_id"]))

        return await self._database.write(work)

    async def rows(
        self, who: Who, thread_id: str | None = None, asker: str | None = None
    ) -> list[Row]:
        """Soonest first. With custom auth a user finds their own alone, whatever is shared."""
        asked = {"assistant_id": None, "thread_id": thread_id, "limit": self._most, "offset": 0}
        permit = await self._gate.permit(who, "crons", "search", metadata={}, **asked)
        given = {"thread_id": thread_id, "asker": permit.user_id or asker}
        wanted = {name: value for name, value in given.items() if value is not None}
        tests = "".join(f" AND {name} = ?" for name in wanted)
        query = f"SELECT * {self._ours} AND asker IS NOT NULL{tests}"
        rows = await self._database.scanner.all(query, permit.owner, *wanted.values())
        return sorted((row for row in rows if _admits(permit, row)), key=lambda r: r["due_at"])

    async def search(self, who: Who, thread_id: str | None = None) -> list[Schedule]:
        return list(map(schedule_of, await self.rows(who, thread_id)))

    async def cancel(self, who: Who, schedule_id: str) -> None:
        """A run that it has started goes on."""
        permit = await self._gate.permit(who, "crons", "delete", cron_id=schedule_id)
        one = f"{self._ours} AND cron_id = ? AND errand IS NOT NULL"

        async def work(sql: Transaction) -> None:
            row = await sql.one(f"SELECT * {one} FOR UPDATE", permit.owner, schedule_id)
            if row and _admits(permit, row):
                await sql.run(f"DELETE {one}", permit.owner, schedule_id)
            elif not sql.repeated:
                raise NotFound(f"There is no schedule {schedule_id!r}.")

        await self._database.write(work)


def _is_same(first: Errand, second: Errand) -> bool:
    return all(first.get(name) == second.get(name) for name in ("task", "when", "timezone"))


def _admits(permit: Permit, row: Row) -> bool:
    return permit.user is None or (
        row["asker"] == permit.user_id
        and permit.filter.admits(json.loads(row["record"])["metadata"])
    )
