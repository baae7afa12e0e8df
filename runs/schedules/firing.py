"""Starting the runs of the schedules that are due, each when its thread is free."""

import json
import logging
from dataclasses import replace
from functools import partial

from stepwell.runs.access.gate import stored_caller
from stepwell.runs.access.rules import Refused
from stepwell.runs.errors import Invalid, NotFound, TooMany
from stepwell.runs.execution.outbox import record_notice
from stepwell.runs.execution.queue import NewRun, Queue
from stepwell.runs.execution.services import Services
from stepwell.runs.records import timestamp
from stepwell.runs.resources.assistants import Assistants
from stepwell.runs.resources.crons import Crons, next_run_date, run_of
from stepwell.runs.schedules.errands import errand_of
from stepwell.runs.storage.database import Row, Transaction
from stepwell.runs.storage.thread_rows import lock_thread
from stepwell.runs.to_json import as_text

logger = logging.getLogger("stepwell.runs")

_ONE = "owner = ? AND cron_id = ?"
# New input would close the call that waits for approval, or one that a run is about to ask for.
_TAKEN = ("busy", "interrupted")


class Firing:
    def __init__(
        self, services: Services, queue: Queue, assistants: Assistants, crons: Crons
    ) -> None:
        self._database = services.database
        self._queue = queue
        self._assistants = assistants
        self._crons = crons

    async def fire_due(self) -> None:
        """A tick that must wait stays due, so those that come meanwhile add no run."""
        for row in await self._database.reader.all(
            "SELECT crons.*, status FROM crons JOIN threads ON threads.id = thread"
            f" WHERE due_at <= ? AND errand IS NOT NULL AND crons.{self._database.project.owns}"
            " ORDER BY due_at",
            timestamp(),
        ):
            if row["status"] not in _TAKEN:
                await self._fire(row)
            elif row["status"] == "interrupted" and errand_of(row).get("held_at") != row["due_at"]:
                await self._database.write(partial(self._hold, row))

    async def _fire(self, row: Row) -> None:
        who, spec = (
            stored_caller(row["owner"], row["user_record"]),
            run_of(json.loads(row["record"])),
        )
        try:
            new_run = await self._assistants.check_run(who, row["thread_id"], spec)
        except NotFound:
            return  # It is for a server that has its graph.
        except (Invalid, Refused) as error:
            return await self._database.write(partial(self._skip, row, error))
        try:
            await self._database.write(partial(self._start, row, new_run))
        except TooMany:
            pass  # It stays due until there is room.
        except NotFound as error:
            await self._database.write(partial(self._skip, row, error))

    async def _start(self, due: Row, new_run: NewRun, sql: Transaction) -> None:
        """The run and the next tick are one transaction, so of all servers only one fires it."""
        thread = await lock_thread(sql, due["thread"])
        if thread and thread["status"] not in _TAKEN and await self._move_on(sql, due):
            await self._queue.check_room(sql, new_run.permit)
            await self._queue.place(sql, replace(new_run, errand=due["errand"]))

    async def _skip(self, due: Row, error: Exception, sql: Transaction) -> None:
        if await self._move_on(sql, due):
            await _tell(sql, due, "error", str(error))
            facts = {"cron_id": due["cron_id"], "error": type(error).__name__}
            logger.warning("A scheduled run could not start.", extra={"facts": facts})

    async def _hold(self, due: Row, sql: Transaction) -> None:
        errand = errand_of(due)
        errand["held_at"] = due["due_at"]
        query = f"UPDATE crons SET errand = ? WHERE {_ONE} AND errand = ? RETURNING 1"
        if await sql.one(query, as_text(errand), due["owner"], due["cron_id"], due["errand"]):
            await _tell(sql, due, "pending", None)

    async def _move_on(self, sql: Transaction, due: Row) -> bool:
        """Use the tick up, unless another server has."""
        key = (due["owner"], due["cron_id"])
        query = f"SELECT record AS value FROM crons WHERE {_ONE} AND due_at = ? FOR UPDATE"
        if not (record := await sql.value(query, *key, due["due_at"])):
            return False
        cron = json.loads(record)
        if errand_of(due)["repeats"]:
            await self._crons.save(sql, due["owner"], cron | {"next_run_date": next_run_date(cron)})
        else:
            await sql.run(f"DELETE FROM crons WHERE {_ONE}", *key)
        return True


async def _tell(sql: Transaction, due: Row, status: str, cause: str | None) -> None:
    news = {"thread_id": due["thread_id"], "status": status, "cause": cause}
    await record_notice(
        sql, f"{due['cron_id']} {due['due_at']} {status}", {**errand_of(due), **news}
    )
