"""Several workers behind one port, under uvicorn's supervisor.

The supervisor holds the socket and the embedded model, and loads neither the project nor the
server. Workers share nothing else but the database, as servers on different machines do.
"""

import ctypes
import math
import multiprocessing
import os
import shutil
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any, ClassVar

import uvicorn
from uvicorn.server import HANDLED_SIGNALS
from uvicorn.supervisors.multiprocess import SIGNALS, Multiprocess, Process

from stepwell.api.accepting import Standing, make_board
from stepwell.errors import StepwellError

METRICS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
LONGEST_PAUSE_SECONDS = 30


@dataclass
class Seat:
    """A worker's place under the supervisor."""

    own: ClassVar["Seat | None"] = None
    """This process's, if it is a worker."""

    number: int
    board: "ctypes.Array[Standing]"
    listener: socket.socket
    line: Connection
    replaces: int | None
    """The exit code of the worker that had the seat before."""

    _asking: ClassVar[threading.Lock] = threading.Lock()

    def report_ready(self, timeout_seconds: float) -> bool:
        """Returns whether the whole server has now started. Longer silence gets a worker killed."""
        return bool(self._ask("ready", timeout_seconds))

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Have the supervisor call a function, so that what it starts outlives this worker."""
        return self._ask("call", function, *arguments)

    def processes(self) -> list[int]:
        return [standing.pid for standing in self.board]

    def succeed(self, name: str) -> str:
        standing = self.board[self.number]
        earlier, standing.name = standing.name, name.encode()
        return str(earlier.decode())

    def _ask(self, *question: object) -> object:
        with self._asking:
            self.line.send(question)
            answer = self.line.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer


class _Worker(Process):
    def __init__(
        self, config: uvicorn.Config, command: Callable[[], None], seat: Seat, folder: str
    ):
        self._command, self._seat, self._folder = command, seat, folder
        super().__init__(config, [])

    def target(self, sockets: list[socket.socket] | None = None) -> None:
        Seat.own = seat = self._seat
        for descriptor in (seat.listener.fileno(), seat.line.fileno()):
            os.set_inheritable(descriptor, False)
        for job in (self.always_pong, self._end_with_supervisor):
            threading.Thread(target=job, daemon=True).start()
        try:
            self._command()
        except SystemExit as ending:
            if ending.code:
                with suppress(OSError):
                    seat.line.send(("failed",))
            raise

    def _end_with_supervisor(self) -> None:
        """To kill the supervisor is to kill the server. Its runs resume at the next start."""
        supervisor = multiprocessing.parent_process()
        assert supervisor
        supervisor.join()
        shutil.rmtree(self._folder, ignore_errors=True)
        os._exit(1)


@dataclass
class _Post:
    """What the supervisor knows about a seat."""

    worker: _Worker | None = None
    answering: threading.Thread = field(default_factory=threading.Thread)
    timeout_seconds: float | None = None
    """Known once the worker is ready."""

    has_failed: bool = False
    """Whether the worker ended with an error message of its own, as opposed to a crash."""

    exit_code: int | None = None
    pause_seconds: float = 0
    start_at: float = math.inf


class _Supervisor(Multiprocess):
    def __init__(
        self, listener: socket.socket, count: int, command: Callable[[], None], folder: str
    ):
        before = {number: signal.getsignal(number) for number in SIGNALS}
        super().__init__(uvicorn.Config("", workers=count, log_config=None), [listener])
        # Signals mean what they mean to a single process.
        for number, handler in before.items():
            signal.signal(number, self._stop if number in HANDLED_SIGNALS else handler)
        self.failure: _Post | None = None
        self._command, self._folder = command, folder
        self._board = make_board(count)
        self._posts = [_Post() for _ in range(count)]
        self._has_started = False
        self._changing = threading.RLock()

    def _stop(self, number: int, frame: object) -> None:
        if self.should_exit.is_set():
            os._exit(128 + number)
        self.should_exit.set()

    def init_processes(self) -> None:
        # One at first: it migrates the database, and if something is wrong it alone says so.
        self._start(0)

    def _start(self, number: int) -> None:
        with self._changing:
            if self.should_exit.is_set():
                return
            post, (ours, theirs) = self._posts[number], multiprocessing.Pipe()
            seat = Seat(number, self._board, self.sockets[0], theirs, post.exit_code)
            worker = _Worker(self.config, self._command, seat, self._folder)
            # With its ends closed here, a worker's death is seen at once and not after a timeout.
            with theirs, worker.child_conn:
                worker.start()
            self.processes.append(worker)
            post.worker, post.has_failed, post.start_at = worker, False, math.inf
            post.answering = threading.Thread(target=self._answer, args=(post, ours), daemon=True)
            post.answering.start()

    def _answer(self, post: _Post, line: Connection) -> None:
        with line, suppress(EOFError, OSError):
            while True:
                match line.recv():
                    case "ready", float() | int() as timeout_seconds:
                        line.send(self._note_ready(post, timeout_seconds))
                    case "call", function, *arguments:
                        line.send(_outcome(function, *arguments))
                    case _:
                        post.has_failed = True

    def _note_ready(self, post: _Post, timeout_seconds: float) -> bool:
        with self._changing:
            post.timeout_seconds, post.pause_seconds = timeout_seconds, 0
            if self._has_started:
                return False
            for number, other in enumerate(self._posts):
                if other.worker is None:
                    self._start(number)
            self._has_started = all(other.timeout_seconds for other in self._posts)
            return self._has_started

    def keep_subprocess_alive(self) -> None:
        for number, post in enumerate(self._posts):
            worker, timeout_seconds = post.worker, post.timeout_seconds
            if worker and not self.should_exit.is_set():
                if timeout_seconds and not worker.is_alive(timeout_seconds):
                    worker.kill()
                    worker.join()
                if worker.exitcode is not None:
                    self._note_end(post, worker)
            if post.start_at <= time.monotonic():
                self._start(number)

    def _note_end(self, post: _Post, worker: _Worker) -> None:
        # Its last words may still be on their way.
        post.answering.join(0.1)
        with self._changing:
            self.processes.remove(worker)
            post.worker, post.timeout_seconds, post.exit_code = None, None, worker.exitcode
            is_served = any(other.timeout_seconds for other in self._posts)
            if not self._has_started or (post.has_failed and not is_served):
                self.failure = post
                self.should_exit.set()
            post.start_at = time.monotonic() + post.pause_seconds
            post.pause_seconds = min(2 * post.pause_seconds or 0.5, LONGEST_PAUSE_SECONDS)

    def terminate_all(self) -> None:
        with self._changing:
            super().terminate_all()
        # Or, once the last worker has stopped listening, new connections would wait for nobody.
        self.sockets[0].close()


def _outcome(function: Callable[..., object], *arguments: object) -> object:
    try:
        return function(*arguments)
    except Exception as error:
        return error


def supervise(listener: socket.socket, count: int, command: Callable[[], None]) -> int:
    """Keep `command` running in `count` processes, each with a `Seat.own`. Gives an exit code."""
    with tempfile.TemporaryDirectory(prefix="stepwell-", ignore_cleanup_errors=True) as folder:
        os.environ.setdefault(METRICS_VARIABLE, folder)
        supervisor = _Supervisor(listener, count, command, folder)
        supervisor.run()
    if (post := supervisor.failure) is None:
        return 0
    if not post.has_failed:
        raise StepwellError(
            f"A worker died with code {post.exit_code} as it started: try without --workers."
        )
    return post.exit_code or 1
