"""The commands that keep running for others to call: `serve`, `worker`, `mcp` and `agentcp`."""

import contextlib
import gc
import logging
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stepwell.cli.commands.options import Config
from stepwell.cli.terminal import tell
from stepwell.errors import SettingsError

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

Host = Annotated[str, typer.Option(help="The address. Any but loopback needs STEPWELL_API_KEYS.")]

_OPERATOR_PATHS = ("/ok", "/ready", "/metrics")


def serve(
    host: Host = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 2024,
    config: Config = None,
    worker: Annotated[
        bool, typer.Option(help="Execute runs here too. Only PostgreSQL can do without.")
    ] = True,
) -> None:
    """Serve the HTTP API and the console."""
    # Imports make many objects and next to no garbage. `run` turns the collector on again.
    gc.disable()
    try:
        from stepwell.api import create_app
        from stepwell.api.server import listen, run
        from stepwell.runs.logs import configure_logging

        app = create_app(config=config, worker=worker)
        settings = app.state.settings
        configure_logging(settings)
        with listen(host, port, settings) as listener:
            address = listener.getsockname()[:2]
            run(app, listener, lambda: _announce(address, config, settings.log_format))
    finally:
        gc.enable()


def _announce(address: tuple[str, int], config: Path | None, log_format: str) -> None:
    log = logging.getLogger("stepwell")
    if config is None and Path("langgraph.json").is_file():
        log.info("Using the built-in graphs: for this folder's, add --config langgraph.json.")
    host, port = address
    if log_format == "json":
        log.info("Serving on %s", _url(host, port))
        return
    url = _url({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)
    tell(f"Serving on {_url(host, port)}")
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
    from stepwell.api import create_app
    from stepwell.api.server import listen, run
    from stepwell.runs.logs import configure_logging

    app = create_app(config=config)
    app.add_middleware(_only_operator_paths)
    configure_logging(app.state.settings)
    with listen(host, port, app.state.settings) as listener:
        bound = listener.getsockname()[1]
        run(app, listener, lambda: tell(f"Working. Health and metrics on http://{host}:{bound}"))


def _only_operator_paths(app: "ASGIApp") -> "ASGIApp":
    from starlette.responses import JSONResponse

    refuse = JSONResponse({"detail": f"A worker serves only {', '.join(_OPERATOR_PATHS)}."}, 404)

    async def route(scope: "Scope", receive: "Receive", send: "Send") -> None:
        await (app if scope["path"] in _OPERATOR_PATHS else refuse)(scope, receive, send)

    return route


def mcp(config: Config = None) -> None:
    """Serve the graphs as MCP tools on standard input and output."""
    try:
        from stepwell.api.protocols.mcp.server import serve_stdio
    except ImportError as error:
        raise SettingsError(f'MCP needs an extra ({error}): pip install "stepwell[mcp]".') from None
    import asyncio

    from stepwell.runs.catalog import read_config
    from stepwell.runs.engine import Engine
    from stepwell.runs.logs import configure_logging
    from stepwell.settings import load_settings

    graph_config = None if config is None else read_config(config)
    settings = load_settings()
    configure_logging(settings)
    # A host stops the server by closing its input. That read cannot be cancelled, so with
    # Python's own handler Ctrl-C would wait for the next line.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(serve_stdio(lambda: Engine(settings, role="command", config=graph_config)))


def agentcp() -> None:
    """Answer other agents on the AgentCP network."""
    try:
        from stepwell.api.protocols.agentcp.answering import serve
    except ImportError as error:
        raise SettingsError(
            f'AgentCP needs an extra ({error}): pip install "stepwell[agentcp]".'
        ) from None
    from stepwell.cli.loop import open_runner
    from stepwell.runs.logs import configure_logging
    from stepwell.settings import load_settings

    settings = load_settings()
    configure_logging(settings)
    with contextlib.suppress(KeyboardInterrupt), open_runner() as runner:
        runner.run(serve(settings, lambda identity: tell(f"Online as {identity}")))
