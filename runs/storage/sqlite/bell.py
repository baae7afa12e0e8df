"""Signals between the processes that share a SQLite file, which cannot wake them itself.

Each process reads a named pipe of its own, and writes the topics of its commits to the others'.
Where a topic may have been missed, because a pipe was full or a process came or went, every
watcher is woken. The pipes are in the temporary folder, as many ways to copy a folder fail on one.
"""

import asyncio
import errno
import os
import select
import tempfile
import zlib
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path

from stepwell.runs.streaming.signals import Signals

# With the sender's name: it rings from now on, and anything may have happened before.
_GREETING = "+"


class Bell:
    def __init__(self, members: Path, name: str, signals: Signals) -> None:
        """The folder `members` has a file named after each process."""
        self.heard = {name}
        """The processes that ring this one. One with another temporary folder or user cannot."""

        self._members = members
        self._name = name
        self._signals = signals
        self._others: dict[str, int] = {}
        self._behind: set[str] = set()
        self._unread = b""
        self._stack = ExitStack()

    def _pipe_of(self, name: str) -> Path:
        # A copy of the database lists the same members, and must not ring them.
        place = zlib.crc32(os.fsencode(self._members.resolve()))
        return Path(tempfile.gettempdir(), f"stepwell-{place:x}-{name}.pipe")

    def open(self) -> None:
        """Where there are no named pipes, nobody is ever `heard`."""
        if not hasattr(os, "mkfifo"):
            return
        try:
            path = self._pipe_of(self._name)
            # Under another name at first: a pipe that nobody reads is taken for a dead process's.
            os.mkfifo(draft := path.with_suffix(".new"), 0o600)
            pipe = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
            self._stack.callback(os.close, pipe)
            draft.rename(path)
        except OSError:
            return
        self._stack.callback(self._remove, self._name)
        loop = asyncio.get_running_loop()
        loop.add_reader(pipe, self._hear, pipe)
        self._stack.callback(loop.remove_reader, pipe)
        self._meet_others()

    def close(self) -> None:
        self._stack.close()
        while self._others:
            os.close(self._others.popitem()[1])

    def _remove(self, name: str) -> None:
        with suppress(OSError):
            self._pipe_of(name).unlink()

    def ring(self, topics: Collection[str]) -> None:
        for name in list(self._others) if topics else ():
            self._send(name, topics)

    def check(self) -> None:
        """Notice a death, and catch up with a process whose pipe was full, when all is quiet."""
        self.ring([""])

    def _send(self, name: str, topics: Collection[str]) -> None:
        words = [_GREETING + self._name] if name in self._behind else topics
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
            self.heard.discard(name)
            self._remove(name)
            self._signals.wake_all()

    def _hear(self, pipe: int) -> None:
        with suppress(BlockingIOError):
            words, _, self._unread = (self._unread + os.read(pipe, 65_536)).rpartition(b" ")
            for topic in words.decode().split():
                if topic.startswith(_GREETING):
                    self.heard.add(topic.removeprefix(_GREETING))
                    self._meet_others()
                    self._signals.wake_all()
                else:
                    self._signals.wake(topic)

    def _meet_others(self) -> None:
        for name in {path.name for path in self._members.glob("*")} - {self._name, *self._others}:
            try:
                pipe = os.open(self._pipe_of(name), os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    self._remove(name)
                continue
            # Anyone may write in the temporary folder.
            if os.fstat(pipe).st_uid == os.geteuid():
                self._others[name] = pipe
                self._send(name, [_GREETING + self._name])
            else:
                os.close(pipe)
