"""Signals between the processes that share a SQLite file, which cannot wake them itself.

Each process reads a named pipe of its own, and writes the topics of its commits to the others'.
Where a topic may have been missed, because a pipe was full or a process came or went, every
watcher is woken.
"""

import asyncio
import errno
import os
import select
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path

from stepwell.runs.streaming.signals import Signals

CHECK_SECONDS = 0.25
_EVERYTHING = "*"
_ARRIVAL = "+"


class Bell:
    def __init__(self, folder: Path, name: str, signals: Signals) -> None:
        self._path = folder / name
        self._signals = signals
        self._others: dict[str, int] = {}
        self._behind: set[str] = set()
        self._unread = b""
        self._stack = ExitStack()

    def open(self) -> bool:
        """Returns whether this system, and this disk, have named pipes."""
        if not hasattr(os, "mkfifo"):
            return False
        # Under another name at first: a pipe that nobody reads is taken for a dead process's.
        draft = self._path.with_name(f".{self._path.name}")
        try:
            self._path.parent.mkdir(exist_ok=True)
            os.mkfifo(draft)
            pipe = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
            self._stack.callback(os.close, pipe)
            draft.rename(self._path)
        except OSError:
            return False
        loop = asyncio.get_running_loop()
        loop.add_reader(pipe, self._hear, pipe)
        self._stack.callback(loop.remove_reader, pipe)
        self._meet_others()
        self.ring([_ARRIVAL])
        return True

    def close(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        self._stack.close()
        while self._others:
            os.close(self._others.popitem()[1])

    def ring(self, topics: Collection[str]) -> None:
        for name in list(self._others) if topics else ():
            self._send(name, topics)

    async def keep_checking(self) -> None:
        """Notice a death, and catch up with a process whose pipe was full, when all is quiet."""
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            self.ring([""])

    def _send(self, name: str, topics: Collection[str]) -> None:
        words = [_ARRIVAL, _EVERYTHING] if name in self._behind else topics
        rest = " ".join([*words, ""]).encode()
        try:
            while rest:
                # A write of this size is whole or not at all, and never mixed with another's.
                end = rest.rindex(b" ", 0, select.PIPE_BUF) + 1
                rest = rest[os.write(self._others[name], rest[:end]) :]
            self._behind.discard(name)
        except BlockingIOError:
            self._behind.add(name)
        except BrokenPipeError:
            os.close(self._others.pop(name))
            self._behind.discard(name)
            self._signals.wake_all()

    def _hear(self, pipe: int) -> None:
        with suppress(BlockingIOError):
            words, _, self._unread = (self._unread + os.read(pipe, 65_536)).rpartition(b" ")
            for topic in words.decode().split():
                if topic == _ARRIVAL:
                    self._meet_others()
                    # A process that has come and gone by now may have died before it rang.
                    self._signals.wake_all()
                elif topic == _EVERYTHING:
                    self._signals.wake_all()
                else:
                    self._signals.wake(topic)

    def _meet_others(self) -> None:
        for path in self._path.parent.glob("[!.]*"):
            if path != self._path and path.name not in self._others:
                try:
                    self._others[path.name] = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
                    self._send(path.name, [_EVERYTHING])
                except OSError as error:
                    if error.errno == errno.ENXIO:
                        path.unlink(missing_ok=True)
