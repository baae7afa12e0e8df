"""The runs that this process executes or has in line, and each key's and user's share of them."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable

from stepwell.runs.execution.delivery.shares import Shares
from stepwell.runs.storage.database import Row, spawn

Execute = Callable[[int], Awaitable[None]]

# A tenth of the slots is kept for callers who have few runs under way, and is enough for 16.
RESERVED_PART = 10
RESERVED_CALLERS = 16
# Thousands of runs that began at once would fill every pass of the event loop for seconds. So a
# caller with this many under way starts one more a pass, and others' runs get through.
UNPACED_RUNS = 64


def caller_of(run: Row) -> str:
    """The user or the key. It is "" on a server that asks for neither."""
    return str(run["user_id"] or run["owner"])


class Slots:
    def __init__(self, slots: int, *, is_shared: bool) -> None:
        self.execute: Execute | None = None
        """No run starts while this is None."""

        self.waiting: set[int] = set()
        reserve = -(-slots // RESERVED_PART) if is_shared else 0
        least = max(1, reserve // RESERVED_CALLERS)
        self._shares: Shares[str, int] = Shares(slots, reserve=reserve, least=least)
        self._is_shared = is_shared
        self._is_pausing = False
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def load(self) -> int:
        return len(self._tasks) + len(self.waiting)

    def has_room_for(self, run: Row) -> bool:
        return self._shares.room_for(caller_of(run)) > 0

    def add(self, run: Row) -> None:
        if self.execute and run["id"] not in self.waiting:
            self.waiting.add(run["id"])
            self._shares.add(caller_of(run), run["id"])
            self._fill()

    def _fill(self) -> None:
        while self.execute and not self._is_pausing and (taken := self._shares.take()):
            caller, run = taken
            self.waiting.remove(run)
            self._tasks.add(spawn(self._run(self.execute, caller, run)))
            if self._is_shared and self._shares.held[caller] > UNPACED_RUNS:
                self._is_pausing = True
                asyncio.get_running_loop().call_soon(self._go_on, context=contextvars.Context())

    def _go_on(self) -> None:
        self._is_pausing = False
        self._fill()

    async def _run(self, execute: Execute, caller: str, run: int) -> None:
        try:
            await execute(run)
        finally:
            self._tasks.discard(asyncio.current_task())
            self._shares.release(caller)
            self._fill()
