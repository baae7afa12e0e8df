"""Lending a running graph the schedules of its user."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import TYPE_CHECKING

from langgraph.graph.state import CompiledStateGraph

from stepwell.errors import StepwellError, ToolError
from stepwell.runs.access.gate import user_of
from stepwell.runs.execution.services import Borrower, Services
from stepwell.runs.records import RunSpec
from stepwell.runs.schedules.book import Schedules
from stepwell.runs.schedules.errands import Errand, errand_of, schedule_of
from stepwell.runs.storage.database import Row
from stepwell.runs.to_json import dumps
from stepwell.scope import is_unattended
from stepwell.state import LOCAL_USER
from stepwell.tools.schedules.planner import Schedule, current_planner

if TYPE_CHECKING:
    from stepwell.tools.schedules.timing import Timing


def lend_schedules(services: Services, schedules: Schedules, borrower: Borrower) -> None:
    is_unattended.set(borrower.run["errand"] is not None)
    is_kept = borrower.spec.has_memory and not borrower.run["hidden"]
    current_planner.set(RunPlanner(services, schedules, borrower) if is_kept else None)


@contextmanager
def _as_tool_errors() -> Iterator[None]:
    try:
        yield
    except StepwellError as error:
        raise ToolError(str(error)) from None


class RunPlanner:
    def __init__(self, services: Services, schedules: Schedules, borrower: Borrower) -> None:
        self.loop = asyncio.get_running_loop()
        self._services = services
        self._schedules = schedules
        self._run, self._spec, self._who = borrower.run, borrower.spec, borrower.who

    def _chosen(self, name: str) -> str | None:
        value = (self._spec.config["configurable"] | self._spec.context).get(name)
        return None if value in (None, "") else str(value)

    def _asker(self) -> str:
        if self._run["user_id"]:
            return str(self._run["user_id"])
        return sha256(dumps(user)).hexdigest() if (user := self._chosen("user")) else ""

    def _whose(self) -> str:
        if signed_in := user_of(self._who):
            return f"/{signed_in.identity}"
        user = self._chosen("user")
        return str(self._run["owner"]) + ("" if user in (None, LOCAL_USER) else f"/{user}")

    async def zone(self) -> str | None:
        return self._chosen("timezone")

    async def is_served(self) -> bool:
        return await self._schedules.is_served()

    async def check_can_add(self) -> None:
        graph = self._services.catalog.fixed(self._run["graph_id"])
        if isinstance(graph, CompiledStateGraph) and "messages" not in graph.channels:
            raise ToolError("This graph takes no `messages`, so no task could arrive.")
        with _as_tool_errors():
            sql = self._services.database.reader
            await self._schedules.check_room(sql, self._run["owner"], self._asker())

    async def add(self, task: str, written: str, timing: "Timing") -> Schedule:
        turn, task = self._spec, self._services.settings.redact(task)
        spec = RunSpec(
            turn.assistant_id,
            {"messages": [{"role": "user", "content": task}]},
            config=turn.config,
            context=turn.context | {"timezone": timing.zone},
            stream_mode=("values", "updates", "messages-tuple"),
        )
        errand = Errand(
            task=task,
            when=timing.when,
            timezone=timing.zone,
            repeats=timing.repeats,
            written=written,
            run_id=self._run["run_id"],
            whose=self._whose(),
        )
        where = (self._who, self._asker(), self._run["thread_id"])
        with _as_tool_errors():
            return await self._schedules.add(*where, spec, errand, timing.first)

    async def find(self, task: str, written: str) -> Schedule | None:
        rows = await self._schedules.rows(self._who, self._run["thread_id"], self._asker())
        for row in rows:
            errand = errand_of(row)
            # "In an hour" means another time in another run.
            is_same = errand["repeats"] or errand["run_id"] == self._run["run_id"]
            if is_same and (errand["task"], errand["written"]) == (task, written):
                return schedule_of(row)
        return None

    async def _rows(self) -> list[Row]:
        """A run that names no user may be anybody's, so it sees only its own thread."""
        with _as_tool_errors():
            here = await self._schedules.rows(self._who, self._run["thread_id"])
            asker = self._asker()
            own = await self._schedules.rows(self._who, asker=asker) if asker else []
        rows = [*own, *(row for row in here if not row["asker"])]
        return sorted(rows, key=lambda row: row["due_at"])

    async def listed(self) -> list[Schedule]:
        return list(map(schedule_of, await self._rows()))

    async def cancel(self, schedule_id: str) -> None:
        if all(row["cron_id"] != schedule_id for row in await self._rows()):
            raise ToolError("The user has no schedule with that id.")
        with _as_tool_errors():
            await self._schedules.cancel(self._who, schedule_id)
