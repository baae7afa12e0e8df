"""`stepwell serve`: the HTTP server."""

import gc
import logging
from pathlib import Path
from typing import Annotated

import typer

from stepwell.cli.commands.options import Config, Host
from stepwell.cli.terminal import tell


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
