"""Runs the app on a socket, and stops it without losing work.

A supervisor binds its socket here, so importing this loads neither the app nor LangGraph.
"""

import asyncio
import contextlib
import errno
import gc
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Generator
from functools import partial
from typing import TYPE_CHECKING

import uvicorn
from uvicorn.server import HANDLED_SIGNALS

from stepwell.api.accepting import Acceptor
from stepwell.api.supervisor import Seat
from stepwell.errors import SettingsError

if TYPE_CHECKING:
    from stepwell.api.app import App

BACKLOG = 4096
LINGER_SECONDS = 1
LARGE_IMPORT_MODULES = 100
# High, since a run leaves little garbage that is cyclic.
GC_THRESHOLDS = (20_000, 20, 50)


def check_host(host: str, app: "App") -> None:
    """Refuse an address that would open a server with no login to other machines."""
    from stepwell.api.http.guard import is_loopback

    host = host.strip("[]")
    if not (app.state.settings.api_keys or app.state.rules or is_loopback(host)):
        raise SettingsError(
            f"Other machines could reach {host or 'every address'}, so the server needs keys: "
            "set STEPWELL_API_KEYS=name:key, or leave out --host."
        )


def bind(host: str, port: int) -> socket.socket:
    host = host.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SettingsError(f"Port {port} is in use: choose another with --port.") from None
        cause = (error.strerror or "").partition(" (while")[0]
        raise SettingsError(
            f"Cannot listen on {host} port {port} ({cause}): check --host and --port."
        ) from None
    # Without uvloop nothing else sets it, and each token would wait for the last one's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class DrainingServer(uvicorn.Server):
    """Uvicorn, with the engine opened before the first request and drained before the last."""

    def __init__(self, app: "App", on_ready: Callable[[], None]) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="auto" if app.own_app else "none",
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=BACKLOG,
            # Longer than clients and proxies keep theirs, so that they never reuse a closing one.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=2,
        )
        super().__init__(config)
        self._app = app
        self._on_ready = on_ready

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        # Uvicorn's own lifespan would turn a failure to start into a traceback.
        async with self._app.lifespan():
            await super().serve(sockets)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # The socket stays open meanwhile, so that clients can follow their runs to the end.
        await self._drain()
        await super().shutdown(sockets)

    async def _drain(self) -> None:
        was_busy = bool(self.server_state.tasks)
        await (await self._app.state.engine.get()).drain()
        # When a stream ends, the SDKs ask whether its run has too, and fail if nobody answers.
        await asyncio.sleep(LINGER_SECONDS if was_busy else 0)

    @contextlib.contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        # Uvicorn would raise the signal again before the engine has closed.
        yield


class WorkerServer(DrainingServer):
    """One of several behind a port. It takes its share of the connections, and no more."""

    def __init__(self, app: "App", on_ready: Callable[[], None], seat: Seat) -> None:
        super().__init__(app, on_ready)
        self._seat = seat

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        seat, state = self._seat, self.server_state
        kind: Callable[..., asyncio.Protocol] = self.config.http_protocol_class
        protocol = partial(kind, config=self.config, server_state=state, app_state={})
        self._acceptor = Acceptor(
            seat.listener, seat.board, seat.number, state.connections, protocol
        )
        await super().startup([])

    async def _drain(self) -> None:
        self._acceptor.is_draining = True
        await super()._drain()
        self._acceptor.close()


def run(
    app: "App",
    listener: socket.socket,
    on_ready: Callable[[], None],
    until: Callable[[], None] | None = None,
) -> None:
    """Serve until SIGTERM, Ctrl-C or the return of `until`, then drain.

    A second signal ends the process at once. A worker leaves that to its supervisor, which
    passes on a signal that the terminal may have sent to both.
    """

    def ready() -> None:
        _start_collecting()
        on_ready()

    def stop(number: int, frame: object) -> None:
        if server.should_exit and not seat:
            os._exit(128 + number)
        server.should_exit = True

    seat = Seat.own
    server = WorkerServer(app, ready, seat) if seat else DrainingServer(app, ready)
    for number in HANDLED_SIGNALS:
        signal.signal(number, stop)
    if until:
        _stop_after(until, server)
    _allow_many_connections()
    log = logging.getLogger("uvicorn.error")
    log.setLevel(logging.WARNING)
    # Streams are dropped on purpose when the server stops.
    log.addFilter(lambda record: "without completing response" not in str(record.msg))
    with asyncio.Runner(loop_factory=server.config.get_loop_factory()) as runner:
        _outlast_exits(runner.get_loop().create_task(server.serve([listener])))


def refuse_all(listener: socket.socket, until: Callable[[], None]) -> None:
    """Stand in for a project that does not load, so that its clients are not left waiting."""
    from stepwell.api.http.errors import error_response

    reply = error_response(503, "The project does not load: see the server's log.")
    config = uvicorn.Config(reply, lifespan="off", ws="none", log_config=None, access_log=False)
    _stop_after(until, server := uvicorn.Server(config))
    server.run([listener])


def _start_collecting() -> None:
    """What imports have made stays alive, and looking through it would hold up every run."""
    modules = len(sys.modules)

    def spare_later_imports(phase: str, facts: object) -> None:
        nonlocal modules
        # Only large ones, since the cycles of the runs under way are then never freed either.
        if phase == "stop" and len(sys.modules) >= modules + LARGE_IMPORT_MODULES:
            modules = len(sys.modules)
            gc.freeze()

    gc.freeze()
    gc.callbacks.append(spare_later_imports)
    gc.set_threshold(*GC_THRESHOLDS)
    gc.enable()


def _stop_after(until: Callable[[], None], server: uvicorn.Server) -> None:
    def wait() -> None:
        until()
        server.should_exit = True

    threading.Thread(target=wait, daemon=True).start()


def _outlast_exits(serving: asyncio.Task[None]) -> None:
    """Only a signal ends the server. A graph's code also runs in callbacks, outside any run."""
    while not serving.done():
        try:
            serving.get_loop().run_until_complete(serving)
        except (SystemExit, KeyboardInterrupt) as error:
            if not serving.done():
                logging.getLogger("stepwell").warning("%s was ignored.", type(error).__name__)
    serving.result()


def _allow_many_connections() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        with contextlib.suppress(ValueError, OSError):
            if soft != resource.RLIM_INFINITY and soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
