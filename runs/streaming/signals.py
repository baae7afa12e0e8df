"""Waking whoever waits on a topic in this process.

A signal is only a hint to look at the database again, so a lost or doubled one does no harm as
long as a later one follows. News that is delivered with it saves the reader that look.
"""

import asyncio
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stepwell.runs.errors import Unavailable

READY = "ready"
"""A run may be waiting for this process."""

STOP = "stop"
"""A run was cancelled, deleted or given to another process."""

CLOCK = "clock"
"""A cron or a delayed run was scheduled."""

MAX_BUFFERED_BYTES = 256 * 1024


def run_topic(run: int) -> str:
    return f"r{run}"


def thread_topic(thread: int) -> str:
    return f"t{thread}"


def name_topic(thread_id: str) -> str:
    """A run began on a thread with this id, whoever owns it. For those who know no row yet."""
    return f"n{zlib.crc32(thread_id.encode())}"


def offer_topic(worker: str) -> str:
    """Runs that another process would like this one to execute. Each comes as a note."""
    return f"o{zlib.crc32(worker.encode()):x}"


def with_note(topic: str, note: int) -> str:
    """Signal this, and the topic's watchers in every process get the note as news."""
    return f"{topic}={note}"


class Watch:
    """One reader's place. While `stale` is set, the database knows more than `news` does."""

    def __init__(self, signals: "Signals") -> None:
        self.stale = True
        self._signals = signals
        self._news: list[object] = []
        self._size = 0
        self._woken = asyncio.Event()

    def wake(self) -> None:
        self.stale = True
        self._woken.set()

    def deliver(self, news: object, size: int) -> None:
        # A reader that falls behind is sent back to the database, so it holds no memory here.
        if size and self._size > MAX_BUFFERED_BYTES:
            self.stale = True
        else:
            self._news.append(news)
            self._size += size
        self._woken.set()

    async def wait(self) -> list[object]:
        """Return the news, once there is some or `stale` is set."""
        while not (self._news or self.stale):
            if self._signals.closed:
                raise Unavailable("The server is stopping; connect again to carry on.")
            self._woken.clear()
            await self._woken.wait()
        news, self._news, self._size = self._news, [], 0
        return news

    async def changed(self, timeout_seconds: float | None = None) -> None:
        """Wait for a wake, or for the time to pass."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                await self.wait()
        self.stale = False


class Signals:
    def __init__(self) -> None:
        self.closed = False
        self._watches: dict[str, set[Watch]] = {}
        self._held: dict[str, object] = {}

    @contextmanager
    def watch(self, topic: str) -> Iterator[Watch]:
        watch = Watch(self)
        watches = self._watches.setdefault(topic, set())
        watches.add(watch)
        if topic in self._held:
            watch.deliver(self._held[topic], 0)
        try:
            yield watch
        finally:
            watches.remove(watch)
            if not watches:
                del self._watches[topic]

    def deliver(self, topic: str, news: object, size: int = 0) -> None:
        for watch in self._watches.get(topic, ()):
            watch.deliver(news, size)

    @contextmanager
    def holding(self, topic: str, news: object) -> Iterator[None]:
        """Deliver news that the database lacks, to later watchers too."""
        self._held[topic] = news
        self.deliver(topic, news)
        try:
            yield
        finally:
            del self._held[topic]

    def wake(self, topic: str) -> None:
        topic, _, note = topic.partition("=")
        for watch in self._watches.get(topic, ()):
            if note:
                watch.deliver(int(note), 0)
            else:
                watch.wake()

    def wake_all(self) -> None:
        for topic in self._watches:
            self.wake(topic)

    def close(self) -> None:
        """Let each reader take a last look, then fail it."""
        self.closed = True
        self.wake_all()
