"""Stepwell's HTTP server on loopback: as a real process, or inside the test's own."""

import asyncio
import contextlib
import re
import sys
import threading
from pathlib import Path

import uvicorn

from stepwell.api.server import bind
from tests.support.process import bare_environment, launch

PROJECT = Path(__file__).parents[1] / "api" / "project" / "langgraph.json"
"""A config of small graphs that need no model."""


class ServerProcess:
    """`stepwell serve ARGS`, with its data under `folder` and its settings from `env`.

    Of the test's own settings it inherits only those that keep it away from outside services.
    After `kill` or `stop`, `start` brings it back on the same port and database.
    """

    def __init__(self, folder, *args, env=None, python=sys.executable):
        self.folder = Path(folder)
        self.args = [str(arg) for arg in args]
        self.env = bare_environment()
        self.env |= {"STEPWELL_HOME": str(self.folder / "home"), **(env or {})}
        self.python = python
        self.port = 0
        self.lines = []

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def output(self):
        return "".join(self.lines)

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        args = ["serve", "--port", str(self.port), *self.args]
        self.process = launch(*args, folder=self.folder, env=self.env, python=self.python)
        self._reader = threading.Thread(target=self._keep_output, daemon=True)
        for line in self.process.stdout:
            self.lines.append(line)
            if serving := re.search(r"Serving on http://[^\s\"]+:(\d+)", line):
                self.port = int(serving[1])
                self._reader.start()
                return self
        self._reader.start()
        raise RuntimeError(f"The server exited with {self.wait()}:\n{self.output}")

    def kill(self):
        self.process.kill()
        self.wait()

    def stop(self):
        """Send SIGTERM, and return the exit code."""
        self.process.terminate()
        return self.wait()

    def wait(self):
        code = self.process.wait()
        self._reader.join(timeout=5)
        return code

    def _keep_output(self):
        with self.process.stdout as output:
            for line in output:
                self.lines.append(line)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


@contextlib.contextmanager
def serving(app):
    """Serve an ASGI app, such as `create_app(...)`, from a thread. Yields its URL."""
    ready = threading.Event()

    class Server(uvicorn.Server):
        async def startup(self, sockets=None):
            try:
                await super().startup(sockets)
            finally:
                ready.set()

    config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1)
    server = Server(config)
    with bind("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=lambda: asyncio.run(server.serve([listener])), daemon=True)
        thread.start()
        ready.wait()
        assert server.started, "the app did not start"
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
