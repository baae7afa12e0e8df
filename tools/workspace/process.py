"""One child process: its output kept within bounds, and its whole tree ended with it.

It runs in threads, because not every event loop can start a process, and starting one blocks.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

from stepwell.text import examine, storable
from stepwell.tools.shapes import size_of, start_of

GAP = "\n[… output left out …]\n"
WATCH_SECONDS = 0.025


class StreamEnds:
    """The start and the end of a stream, which may be endless."""

    def __init__(self, keep_bytes: int) -> None:
        self._keep_bytes = keep_bytes
        self._start = self._end = b""
        self._total_bytes = 0
        self._lock = threading.Lock()

    def drain(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := stream.read(2**16):
                with self._lock:
                    self._total_bytes += len(chunk)
                    self._start += chunk[: self._keep_bytes - len(self._start)]
                    self._end = (self._end + chunk)[-self._keep_bytes :]

    def text(self, chars: int) -> tuple[str, bool, str]:
        """At most `chars` of it, whether its middle was left out, and any guessed encoding."""
        with self._lock:
            first, last, is_whole = self._start, self._end, self._total_bytes == len(self._start)
        # A plain start says nothing of the end, whose first line may begin inside a character.
        sample = last.partition(b"\n")[2] if first.isascii() and not is_whole else first
        found = examine(sample, is_whole=is_whole)
        pieces = (piece.removeprefix(found.mark) for piece in (first, last))
        start, end = (storable(piece.decode(found.encoding, "replace")) for piece in pieces)
        guess = found.encoding if found.is_guessed else ""
        if is_whole and size_of(start) <= chars:
            return start, False, guess
        half = (chars - size_of(GAP)) // 2
        return start_of(start, half) + GAP + start_of(end[::-1], half)[::-1], True, guess


class Process:
    def __init__(self, keep_bytes: int) -> None:
        self.output, self.errors = StreamEnds(keep_bytes), StreamEnds(keep_bytes)
        self._child: subprocess.Popen[bytes] | None = None
        self._is_stopped = False
        self.excess = ""
        """The limit at which it was stopped."""

    def run(
        self,
        command: list[str] | str,
        folder: Path,
        environment: Mapping[str, str],
        find_excess: Callable[[int | None], str] | None = None,
    ) -> int:
        """Wait for the exit code. A command in a string goes to the system's own shell."""
        self._child = child = subprocess.Popen(
            command,
            shell=isinstance(command, str),
            cwd=folder,
            env=environment,
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # A group to end as one, and no terminal to type into.
            start_new_session=True,
        )
        readers = [
            threading.Thread(target=output.drain, args=(stream,), daemon=True)
            for output, stream in ((self.output, child.stdout), (self.errors, child.stderr))
        ]
        for reader in readers:
            reader.start()
        # `stop` may have come before there was a child to end.
        if self._is_stopped:
            self.stop()
        ended = threading.Event()
        if find_excess:
            threading.Thread(target=self._watch, args=(find_excess, child.pid, ended)).start()
        exit_code = child.wait()
        ended.set()
        self.stop()
        if exit_code and find_excess:
            # The kernel may have stopped it before the watcher looked.
            self.excess = self.excess or find_excess(None)
        for reader in readers:
            # Outside a sandbox, a daemon can leave the group and hold a pipe open.
            reader.join(timeout=2)
        return exit_code

    def _watch(self, find_excess: Callable[[int], str], pid: int, ended: threading.Event) -> None:
        pause = WATCH_SECONDS
        while not ended.wait(pause):
            began = time.thread_time()
            if excess := find_excess(pid):
                self.excess = excess
                self.stop()
                return
            # On a machine with many processes, a look is slow.
            pause = max(WATCH_SECONDS, 10 * (time.thread_time() - began))

    def stop(self) -> None:
        """End the process and all that it started. Safe from any thread, at any time."""
        self._is_stopped = True
        if not (child := self._child):
            return
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
        elif child.poll() is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True)
        self._child = None
