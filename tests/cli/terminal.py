"""Commands as real processes, on pipes or at a terminal."""

import os
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

pty = pytest.importorskip("pty", reason="these tests use POSIX terminals and signals")

PASTE_MODE, PASTE_MODE_OFF = "\x1b[?2004h", "\x1b[?2004l"
COMMAND = [sys.executable, "-m", "stepwell"]
PIPES = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@contextmanager
def started(*args, **options):
    with subprocess.Popen([*COMMAND, *args], **PIPES | options) as process:
        try:
            yield process
        finally:
            process.kill()


class Terminal:
    def __init__(self, descriptor):
        self._descriptor = descriptor
        self._unread = b""

    def expect(self, text):
        """Wait for the text, and return what came before it."""
        while text.encode() not in self._unread:
            self._unread += os.read(self._descriptor, 4096)
        before, self._unread = self._unread.split(text.encode(), 1)
        return before.decode()

    def answer(self, prompt, line):
        before = self.expect(prompt)
        os.write(self._descriptor, f"{line}\n".encode())
        return before

    def type(self, keys):
        """Wait for the line editor, and press the keys."""
        before = self.expect(PASTE_MODE)
        os.write(self._descriptor, keys.encode())
        self.expect(">")
        return before

    @staticmethod
    def await_sleep(process):
        """Python misses a signal that comes between a prompt and the wait for its answer."""
        while psutil.Process(process.pid).status() == psutil.STATUS_RUNNING:
            os.sched_yield()

    def enter(self, line):
        before = self.type(f"{line}\r")
        self.expect(PASTE_MODE_OFF)
        return before


@contextmanager
def at_terminal(*args):
    ours, theirs = pty.openpty()
    with started(
        *args, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        yield process, Terminal(ours)
    os.close(ours)
