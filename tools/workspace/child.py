"""Running a function in a child process, which is ended if it takes too much memory or time.

A child imports this module and the function's own, so neither may import anything heavy.
"""

import asyncio
import atexit
import contextlib
import faulthandler
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import IO, Any, TypeVar, TypeVarTuple

from stepwell.errors import ToolError

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

IDLE_SECONDS = 60
WATCH_SECONDS = 0.02
# All that a process of ours inherits. Any other variable could hold a key.
INHERITED = (
    "PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ", "TMPDIR",
    "COMSPEC", "PATHEXT", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERPROFILE", "WINDIR",
)  # fmt: skip
FOR_PYTHON = ("PYTHONPATH", "PYTHONHOME", "APPDATA", "LD_LIBRARY_PATH", "LC_CTYPE", "LANGUAGE")

_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


class Stopped(ToolError):
    """The child did not finish. The words follow a subject: "The query", or a file's name."""


async def in_thread(function: Callable[[*Ts], T], *args: *Ts) -> T:
    """Like `asyncio.to_thread`, but cancelling also ends a child that the thread waits for."""
    token = _cancelled.set(cancelled := threading.Event())
    try:
        return await asyncio.to_thread(function, *args)
    finally:
        cancelled.set()
        _cancelled.reset(token)


class Children:
    """At most `most` processes, started at first use and kept for a minute after their last."""

    def __init__(self, memory_bytes: int, most: int = 2) -> None:
        self._memory_bytes = memory_bytes
        self._places = threading.Semaphore(most)
        self._idle: dict[_Child, threading.Timer] = {}
        self._lock = threading.Lock()
        atexit.register(self.close)

    def run(self, seconds: float, function: Callable[[*Ts], T], *args: *Ts) -> T:
        """Block for the function's result, or raise its `ToolError`, or `Stopped`.

        The function is found by its module and name. Arguments and the result are pickled.
        """
        with self._places:
            _check_cancelled()
            child = self._take()
            try:
                is_done, value = child.call(seconds, function, args)
            except BaseException:
                child.end()
                raise
            self._keep(child)
        if not is_done:
            raise value
        result: T = value
        return result

    def close(self) -> None:
        for child in list(self._idle):
            self._retire(child)

    def _take(self) -> "_Child":
        with self._lock:
            while self._idle:
                child, timer = self._idle.popitem()
                timer.cancel()
                if child.process.poll() is None:
                    return child
                child.end()
        return _Child(self._memory_bytes)

    def _keep(self, child: "_Child") -> None:
        # What one call left behind must not count against the next.
        if child.used_bytes() > self._memory_bytes / 4:
            child.end()
            return
        with self._lock:
            self._idle[child] = timer = threading.Timer(IDLE_SECONDS, self._retire, [child])
            timer.daemon = True
            timer.start()

    def _retire(self, child: "_Child") -> None:
        with self._lock:
            if timer := self._idle.pop(child, None):
                timer.cancel()
                child.end()


class _Child:
    def __init__(self, memory_bytes: int) -> None:
        self._memory_bytes = memory_bytes
        self.process = subprocess.Popen(
            # -P: a file in the current folder must not pass for a module.
            [sys.executable, "-P", "-c", f"import {__name__} as c; c.serve({memory_bytes})"],
            env={name: os.environ[name] for name in INHERITED + FOR_PYTHON if name in os.environ},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self.process.stdin and self.process.stdout
        self._calls = self.process.stdin
        self._replies = _inbox(self.process.stdout, at_end=lambda inbox: inbox.put(None))
        # On Windows a virtual environment's python.exe only launches the one that does the work.
        self._pid: int | None = self._replies.get()

    def call(self, seconds: float, function: object, args: object) -> tuple[bool, Any]:
        if not self._pid:
            raise Stopped("needs a second Python process, which could not be started.")
        deadline = time.monotonic() + seconds
        with contextlib.suppress(OSError):
            _send(self._calls, (seconds, function, args))
        while time.monotonic() < deadline:
            with contextlib.suppress(queue.Empty):
                if reply := self._replies.get(timeout=WATCH_SECONDS):
                    return reply[0], reply[1]
                raise Stopped(f"crashed, or {_too_large(self._memory_bytes)}")
            _check_cancelled()
            if self.used_bytes() > self._memory_bytes:
                raise Stopped(_too_large(self._memory_bytes))
        raise Stopped(f"takes longer than the limit of {seconds:.3g} seconds.")

    def used_bytes(self) -> int:
        import psutil

        try:
            return int(psutil.Process(self._pid).memory_info().rss)
        except psutil.Error:
            return 0

    def end(self) -> None:
        self.process.kill()
        with contextlib.suppress(OSError):
            self._calls.close()
        self.process.wait()


def serve(memory_bytes: int) -> None:
    """The child's whole life: answer calls until the parent's end of the pipe closes."""
    replies = os.fdopen(os.dup(1), "wb")
    # Whatever a library prints must stay out of the replies.
    os.dup2(2, 1)
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # For one leap between two of the parent's looks. It counts memory that is only reserved.
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (2 * memory_bytes + 2**28,) * 2)
    calls = _inbox(sys.stdin.buffer, at_end=lambda inbox: os._exit(0))
    _send(replies, os.getpid())
    while True:
        _send(replies, _answer(memory_bytes, *calls.get()))


def _answer(
    memory_bytes: int, seconds: float, function: Callable[..., object], args: tuple[object, ...]
) -> tuple[bool, object]:
    # This timer needs no interpreter lock, so it ends an orphan that is stuck in native code.
    faulthandler.dump_traceback_later(seconds + 2, exit=True)
    try:
        return True, function(*args)
    except ToolError as error:
        return False, error
    except MemoryError:
        return False, Stopped(_too_large(memory_bytes))
    except Exception as error:
        return False, Stopped(f"failed ({type(error).__name__}: {error!s:.200}).")
    finally:
        faulthandler.cancel_dump_traceback_later()


def _inbox(
    pipe: IO[bytes], at_end: Callable[[queue.SimpleQueue[Any]], object]
) -> queue.SimpleQueue[Any]:
    """What arrives on a pipe. A thread reads it, since Windows cannot wait on one with a limit."""
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def receive() -> None:
        with pipe, contextlib.suppress(Exception):
            while True:
                inbox.put(pickle.load(pipe))
        at_end(inbox)

    threading.Thread(target=receive, daemon=True).start()
    return inbox


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _check_cancelled() -> None:
    if (cancelled := _cancelled.get()) and cancelled.is_set():
        raise asyncio.CancelledError


def _too_large(memory_bytes: int) -> str:
    return f"needs more than the limit of {memory_bytes >> 20} MB of memory."
