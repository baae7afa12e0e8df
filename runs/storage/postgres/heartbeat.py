"""A process's sign of life. It comes from a thread, so a blocked event loop cannot stop it."""

import asyncio
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import psycopg

BEAT = (
    "INSERT INTO stepwell.workers (worker, host, seen_at) VALUES (%s, %s, now())"
    " ON CONFLICT (worker) DO UPDATE SET seen_at = now()"
)
_SIGN_OFF = "DELETE FROM stepwell.workers WHERE worker = %s OR seen_at < now() - interval '1 day'"
RETRY_SECONDS = 0.2
SIGN_OFF_SECONDS = 1


class Heartbeat:
    def __init__(self, url: str, options: dict[str, Any], worker: str, seconds: float) -> None:
        self.names = (worker, socket.gethostname())
        self._url = url
        self._options = options
        self._seconds = seconds
        self._stopping = threading.Event()
        self._stopped: Future[None] = Future()

    def start(self) -> None:
        threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True).start()

    async def stop(self) -> None:
        """Sign off, so that others need not wait for the silence. The database may be away."""
        self._stopping.set()
        await asyncio.wait([asyncio.wrap_future(self._stopped)], timeout=SIGN_OFF_SECONDS)

    def _keep_beating(self) -> None:
        while True:
            # A connection that was lost unnoticed gets one more try, for the sake of signing off.
            is_last = self._stopping.is_set()
            with suppress(psycopg.Error):
                self._beat_until_stopped()
                break
            if is_last:
                break
            self._stopping.wait(RETRY_SECONDS)
        self._stopped.set_result(None)

    def _beat_until_stopped(self) -> None:
        with psycopg.connect(self._url, autocommit=True, **self._options) as connection:
            while not self._stopping.is_set():
                connection.execute(BEAT, self.names)
                self._stopping.wait(self._seconds)
            connection.execute(_SIGN_OFF, self.names[:1])
