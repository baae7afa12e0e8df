"""The commands that keep running for others to call: `serve`, `worker`, `mcp` and `agentcp`."""

import contextlib
import gc
import logging
import os
import signal
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stepwell.cli import main
from stepwell.cli.commands.options import Config
from stepwell.cli.exits import UsageError, report
from stepwell.cli.terminal import tell
from stepwell.errors import SettingsError, needs_extra

if TYPE_CHECKING:
    from socket import socket

    from starlette.types import ASGIApp, Receive, Scope, Send

    from stepwell.api.app import App
    from stepwell.api.supervisor import Seat
    from stepwell.runs.engine import Engine

Host = Annotated[str, typer.Option(help="The address. Any but loopback needs keys or auth.")]

_OPERATOR_PATHS = ("/ok", "/ready", "/metrics")


def serve(
    host: Host = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 2024,
    config: Config = None,
    worker: Annotated[
        bool, typer.Option(help="Execute runs here too. Only PostgreSQL can do without.")
    ] = True,
    reload: Annotated[
        bool, typer.Option("--reload", help="Restart when the project's code changes.")
    ] = False,
    workers: Annotated[
        int, typer.Option(min=1, max=256, help="Processes behind the port: up to one a core.")
    ] = 1,
) -> int | None:
    """Serve the HTTP API and the console."""
    if workers > 1 and (reload or os.name == "nt"):
        cure = "leave out one of them" if reload else "use WSL or a container"
        other = "with --reload" if reload else "on Windows"
        raise UsageError(f"--workers does not work {other}: {cure}.")
    if reload:
        _serve_and_reload(host, port, config, worker)
        return None
    # Imports make many objects and next to no garbage. `run` turns the collector on again.
    gc.disable()
    try:
        from stepwell.api.server import bind
        from stepwell.api.supervisor import Seat, supervise

        if Seat.own:
            _serve_in_seat(Seat.own, host, config, worker)
        elif workers > 1:
            gc.enable()
            with bind(host, port) as listener:
                # Each worker runs this same command line.
                return supervise(listener, workers, main)
        else:
            _serve_alone(host, port, config, worker)
    finally:
        gc.enable()
    return None


def _serve_alone(host: str, port: int, config: Path | None, worker: bool) -> None:
    from stepwell.api.server import bind, check_host, run

    app = _load(config, worker)
    check_host(host, app)
    with bind(host, port) as listener:
        run(app, listener, partial(_announce, listener, config, app))


def _serve_in_seat(seat: "Seat", host: str, config: Path | None, worker: bool) -> None:
    from stepwell.api.server import check_host, run
    from stepwell.local.engine import start_engines_through

    def ready() -> None:
        if seat.replaces is not None:
            facts = {"worker": seat.number, "exit_code": seat.replaces}
            logging.getLogger("stepwell").warning("A worker was replaced.", extra={"facts": facts})
        if seat.report_ready(app.state.settings.worker_timeout_seconds):
            _announce(seat.listener, config, app)

    start_engines_through(seat.call)
    app = _load(config, worker)
    app.state.host.crew = seat
    check_host(host, app)
    run(app, seat.listener, ready)


def _load(config: Path | None, worker: bool) -> "App":
    from stepwell.api import create_app
    from stepwell.runs.logs import configure_logging

    app = create_app(config=config, worker=worker)
    configure_logging(app.state.settings)
    return app


def _serve_and_reload(host: str, port: int, config: Path | None, worker: bool) -> None:
    from stepwell.api.reloader import keep_reloading
    from stepwell.api.server import bind

    # A run that needs longer goes on in the new process, on the new code.
    os.environ.setdefault("STEPWELL_DRAIN_SECONDS", "0.5")
    with bind(host, port) as listener:
        keep_reloading(partial(_serve_once, listener, host, config, worker), config, tell)


def _serve_once(
    listener: "socket", host: str, config: Path | None, worker: bool, until: Callable[[], None]
) -> None:
    from stepwell.api.server import check_host, refuse_all, run

    try:
        app = _load(config, worker)
        check_host(host, app)
        run(app, listener, partial(_announce, listener, config, app), until)
    except Exception as error:
        report(error)
        tell("Waiting for a change.", dim=True)
        refuse_all(listener, until)


def _announce(listener: "socket", config: Path | None, app: "App") -> None:
    log = logging.getLogger("stepwell")
    if config is None and Path("langgraph.json").is_file():
        log.warning(
            "Serving the built-in graphs. If this folder has graphs or a login (auth) of its own,"
            " they are not in use: add --config langgraph.json for those."
        )
    host, port = listener.getsockname()[:2]
    if app.state.settings.log_format == "json":
        log.info("Serving on %s", _url(host, port) + app.prefix)
        return
    url = _url({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port) + app.prefix
    tell(f"Serving on {_url(host, port)}{app.prefix}")
    tell(f"  Console  {url}", dim=True)
    tell(f"  API      {url}/docs", dim=True)
    tell(f"  Studio   https://smith.langchain.com/studio/?baseUrl={url}", dim=True)


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def worker(
    config: Config = None,
    host: Host = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="For /ok, /ready and /metrics. 0 picks one.")
    ] = 0,
) -> None:
    """Execute the runs that servers on the same database accept."""
    from stepwell.api.server import bind, check_host, run

    app = _load(config, worker=True)
    app.add_middleware(_only_operator_paths)
    check_host(host, app)
    with bind(host, port) as listener:
        bound = listener.getsockname()[1]
        run(app, listener, lambda: tell(f"Working. Health and metrics on http://{host}:{bound}"))


def _only_operator_paths(app: "ASGIApp") -> "ASGIApp":
    from starlette.responses import JSONResponse

    from stepwell.api.hosting.own_client import IN_PROCESS

    refuse = JSONResponse({"detail": f"A worker serves only {', '.join(_OPERATOR_PATHS)}."}, 404)

    async def route(scope: "Scope", receive: "Receive", send: "Send") -> None:
        is_served = scope["path"] in _OPERATOR_PATHS or IN_PROCESS in scope
        await (app if is_served else refuse)(scope, receive, send)

    return route


def mcp(config: Config = None) -> None:
    """Serve the graphs as MCP tools on standard input and output."""
    try:
        from stepwell.api.protocols.mcp.server import serve_stdio
    except ImportError as error:
        raise SettingsError(needs_extra(f"MCP ({error})", "mcp")) from None
    import asyncio

    from stepwell.api.app import build_app
    from stepwell.runs.catalog import read_config
    from stepwell.runs.logs import configure_logging
    from stepwell.settings import load_settings

    graph_config = None if config is None else read_config(config)
    settings = load_settings()
    configure_logging(settings)
    # A host stops the server by closing its input. That read cannot be cancelled, so with
    # Python's own handler Ctrl-C would wait for the next line.
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    @contextlib.asynccontextmanager
    async def open_engine() -> AsyncIterator["Engine"]:
        # In an app, though none is served, for the project's lifespan and its `get_client()`.
        app = build_app(settings, graph_config, None, "command")
        async with app.lifespan():
            yield await app.state.engine.get()

    asyncio.run(serve_stdio(open_engine))


def agentcp() -> None:
    """Answer other agents on the AgentCP network."""
    try:
        from stepwell.api.protocols.agentcp.answering import serve
    except ImportError as error:
        raise SettingsError(needs_extra(f"AgentCP ({error})", "agentcp")) from None
    from stepwell.cli.loop import open_runner
    from stepwell.runs.logs import configure_logging
    from stepwell.settings import load_settings

    settings = load_settings()
    configure_logging(settings)
    with contextlib.suppress(KeyboardInterrupt), open_runner() as runner:
        runner.run(serve(settings, lambda identity: tell(f"Online as {identity}")))
