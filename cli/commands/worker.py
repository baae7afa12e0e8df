"""`stepwell worker`: executes runs, and serves no API."""

from typing import TYPE_CHECKING, Annotated

import typer

from stepwell.cli.commands.options import Config, Host
from stepwell.cli.terminal import tell

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

_OPERATOR_PATHS = ("/ok", "/ready", "/metrics")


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
