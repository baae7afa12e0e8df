"""Holding back a graph that emits faster than its events can be stored."""

import asyncio
import threading
import time
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from stepwell.errors import StepwellError
from stepwell.runs.storage.journal import Batch, Writer

T = TypeVar("T")

BACKLOG_BYTES = 4 * 2**20
MAX_BACKLOG_BYTES = 128 * 2**20
# What is held back may have what the commit needs, such as a connection, or the loop itself.
_HOLD_SECONDS = 1
_LOOK_SECONDS = 0.002

_held: WeakKeyDictionary[asyncio.Task[Any], Batch] = WeakKeyDictionary()


class TooManyEvents(StepwellError):
    def __init__(self) -> None:
        super().__init__(
            f"Over {MAX_BACKLOG_BYTES >> 20} MB of events wait to be stored: emit less, or have an"
            " async node `await asyncio.sleep(0)` between them."
        )


class Pace:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._on_the_way = 0
        self._moved_at = 0.0

    def check(self) -> None:
        if self._on_the_way + self._writer.backlog_bytes > MAX_BACKLOG_BYTES:
            raise TooManyEvents

    def hold_task(self) -> None:
        """If much waits, the present task's next `await` lasts until that is stored."""
        if self._writer.backlog_bytes > BACKLOG_BYTES and (task := asyncio.current_task()):
            _held[task] = self._writer.submit()

    def from_thread(self, take: Callable[[], None], size: int) -> None:
        """Have the loop take an event, and wait here while much waits."""

        def arrive() -> None:
            with self._lock:
                self._on_the_way -= size
                self._moved_at = time.monotonic()
            take()

        with self._lock:
            if not self._on_the_way:
                self._moved_at = time.monotonic()
            self._on_the_way += size
        self._loop.call_soon_threadsafe(arrive)
        while self._must_wait():
            time.sleep(_LOOK_SECONDS)

    def _must_wait(self) -> bool:
        if self._on_the_way + self._writer.backlog_bytes <= BACKLOG_BYTES:
            return False
        # A loop that takes nothing may be waiting for this very thread.
        is_blocked = self._on_the_way and time.monotonic() - self._moved_at > _HOLD_SECONDS
        return self._writer.is_open and not is_blocked


async def _stored(batch: Batch) -> None:
    # Not `asyncio.timeout`, which would cancel the task that is held.
    waiting = asyncio.ensure_future(batch.done.wait())
    try:
        await asyncio.wait([waiting], timeout=_HOLD_SECONDS)
    finally:
        waiting.cancel()


@types.coroutine
def paced(work: Coroutine[object, None, T]) -> Generator[object, None, T]:
    """Await a task's work. A stream writer is no coroutine, so it cannot wait by itself."""
    error: BaseException | None = None
    while True:
        try:
            awaited = work.send(None) if error is None else work.throw(error)
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            error = None
        try:
            yield awaited
            if _held and (task := asyncio.current_task()) and (batch := _held.pop(task, None)):
                yield from _stored(batch).__await__()
        except GeneratorExit:
            work.close()
            raise
        except BaseException as thrown:
            error = thrown
