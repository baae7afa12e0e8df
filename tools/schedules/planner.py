"""What the engine lends a run, so that its tools can reach the schedules."""

import asyncio
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from typing_extensions import TypedDict

if TYPE_CHECKING:
    from stepwell.tools.schedules.timing import Timing

NO_SERVER = "No server is up, so no schedule runs until `stepwell serve` is started in this folder."


class Schedule(TypedDict):
    id: str
    thread_id: str
    task: str
    when: str
    """A cron expression, or a time with its offset."""
    timezone: str
    next_at: str


class Planner(Protocol):
    """The schedules of one run's user. A refusal is a `ToolError`."""

    loop: asyncio.AbstractEventLoop
    """The only one on which its coroutines may run."""

    async def zone(self) -> str | None:
        """The one that the turn began with. A client need not send it again with an approval."""

    async def check_can_add(self) -> None: ...

    async def add(self, task: str, written: str, timing: "Timing") -> Schedule:
        """Asking for the same thing twice makes one schedule."""

    async def find(self, task: str, written: str) -> Schedule | None:
        """The one that this turn added with these arguments."""

    async def listed(self) -> list[Schedule]: ...

    async def cancel(self, schedule_id: str) -> None: ...

    async def is_served(self) -> bool: ...


current_planner: ContextVar[Planner | None] = ContextVar("current_planner", default=None)
"""None where nothing could run a schedule, or no thread would be left for its answer."""
