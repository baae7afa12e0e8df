"""How the workers behind one port divide its connections.

Left to the system, whichever wakes first takes a whole burst, and keeps it for as long as the
clients keep their connections. So a worker accepts only while it has about the fewest.
"""

import asyncio
import ctypes
import logging
import math
import multiprocessing
import os
import socket
import time
from collections.abc import Callable, Sized

LEAD_FACTOR = 1.125
TURN_SECONDS = 0.001
BEAT_SECONDS = 0.05
# A worker that has been silent this long is blocked or dead, and nobody waits for it.
SILENT_SECONDS = 0.25
OUT_OF_FILES_SECONDS = 1


class Standing(ctypes.Structure):
    _fields_ = (
        ("pid", ctypes.c_int),
        ("connections", ctypes.c_double),
        ("beat", ctypes.c_double),
        ("name", ctypes.c_char * 64),
    )


def make_board(workers: int) -> "ctypes.Array[Standing]":
    """Memory that the workers share, where each writes its own standing."""
    board: ctypes.Array[Standing] = multiprocessing.get_context("spawn").RawArray(Standing, workers)
    return board


class Acceptor:
    def __init__(
        self,
        listener: socket.socket,
        board: "ctypes.Array[Standing]",
        number: int,
        connections: Sized,
        make_protocol: Callable[[], asyncio.Protocol],
    ) -> None:
        self.is_draining = False
        """A worker that drains accepts only if no other would."""

        self._listener = listener
        self._own, self._others = board[number], [*board[:number], *board[number + 1 :]]
        self._connections = connections
        self._make_protocol = make_protocol
        self._adopting: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        self._pause: asyncio.TimerHandle | None = None
        self._own.pid = os.getpid()
        listener.setblocking(False)
        self._beat()
        self._listen()

    def close(self) -> None:
        self._loop.remove_reader(self._listener.fileno())
        for timer in filter(None, (self._pause, self._next_beat)):
            timer.cancel()
        self._own.beat = 0
        self._listener.close()

    def _listen(self) -> None:
        self._loop.add_reader(self._listener.fileno(), self._accept)

    def _beat(self) -> None:
        self._publish()
        self._next_beat = self._loop.call_later(BEAT_SECONDS, self._beat)

    def _publish(self) -> None:
        count = len(self._connections) + len(self._adopting)
        self._own.connections = math.inf if self.is_draining else count
        self._own.beat = time.monotonic()

    def _has_turn(self) -> bool:
        self._publish()
        awake = (other for other in self._others if self._own.beat - other.beat < SILENT_SECONDS)
        return all(self._own.connections <= other.connections * LEAD_FACTOR for other in awake)

    def _accept(self) -> None:
        seconds = TURN_SECONDS
        try:
            while self._has_turn():
                task = self._loop.create_task(self._adopt(self._listener.accept()[0]))
                self._adopting.add(task)
                task.add_done_callback(self._adopting.discard)
        except (BlockingIOError, ConnectionAbortedError):
            return
        except OSError as error:
            logging.getLogger("stepwell").warning("A connection must wait: %s.", error.strerror)
            seconds = OUT_OF_FILES_SECONDS
        self._loop.remove_reader(self._listener.fileno())
        self._pause = self._loop.call_later(seconds, self._listen)

    async def _adopt(self, connection: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(self._make_protocol, connection)
        except OSError:
            connection.close()
