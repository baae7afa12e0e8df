"""Puts the HTTP server together."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from os import PathLike
from pathlib import Path

from fastapi import FastAPI

from stepwell import __version__
from stepwell.api import console
from stepwell.api.http.context import EngineHolder
from stepwell.api.http.errors import DOCUMENTED_ERRORS, handle_errors
from stepwell.api.http.guard import Guard, allowed_origins
from stepwell.api.http.identity import Identifier
from stepwell.api.protocols import openai
from stepwell.api.protocols.mcp import route as mcp
from stepwell.api.protocols.openai.errors import OpenAIErrors
from stepwell.api.routes import assistants, crons, runs, states, store, system, threads
from stepwell.errors import SettingsError
from stepwell.runs.access.rules import load_rules
from stepwell.runs.catalog import Source, load_graphs, read_config
from stepwell.runs.engine import Engine
from stepwell.runs.execution.services import Role
from stepwell.runs.records import Json
from stepwell.settings import Settings, load_settings

DESCRIPTION = """\
A durable server for LangGraph graphs. It speaks the Agent Server protocol, so Studio, both
`langgraph-sdk` clients and `RemoteGraph` work with it as they are.

Start with `POST /runs/wait`. For a conversation, create a thread and post runs to it.
"""
_KEY_SCHEMES = {
    "key": {"type": "apiKey", "in": "header", "name": "x-api-key"},
    "bearer": {"type": "http", "scheme": "bearer"},
}


class App(FastAPI):
    """The server as an ASGI app."""

    def lifespan(self, host: object = None) -> AbstractAsyncContextManager[None]:
        """For the app that mounts this one: `FastAPI(lifespan=stepwell_app.lifespan)`.

        Without it, unfinished runs resume at the first request, not at start-up.
        """
        holder: EngineHolder = self.state.engine
        return holder.lifespan()

    def openapi(self) -> Json:
        """The description of the API, with the keys that the guard asks for."""
        schema = super().openapi()
        rules = self.state.rules
        if rules and rules.openapi:
            schema["components"]["securitySchemes"] = rules.openapi.get("securitySchemes", {})
            schema["security"] = rules.openapi.get("security", [])
        elif rules or self.state.settings.api_keys:
            schema["components"]["securitySchemes"] = _KEY_SCHEMES
            schema["security"] = [{name: []} for name in _KEY_SCHEMES]
        return schema


def create_app(
    settings: Settings | None = None,
    *,
    config: str | PathLike[str] | None = None,
    graphs: Mapping[str, Source] | None = None,
    worker: bool = True,
) -> App:
    """Build the server, to run by itself or to mount in another app.

    It serves the graphs of `config` (a `langgraph.json`), or `graphs` (compiled graphs or
    factories, by id), or else the built-in ones. With `worker` off it executes no runs.
    """
    if config is not None and graphs is not None:
        raise SettingsError("create_app() takes `config` or `graphs`, not both.")
    # First, because the config's `env` may hold settings.
    graph_config = None if config is None else read_config(Path(config))
    settings = settings or load_settings()
    allowed_origins(settings)
    if graph_config:
        graphs = load_graphs(settings, graph_config)
    # Fixed now, since a mounted app opens its engine later, perhaps in another folder.
    folder = graph_config.project if graph_config else Path.cwd()
    role: Role = "server" if worker else "gateway"
    holder = EngineHolder(
        partial(Engine, settings, graphs, role, folder=folder, config=graph_config)
    )
    app = App(
        title="Stepwell",
        version=__version__,
        description=DESCRIPTION,
        lifespan=holder.lifespan,
        responses=DOCUMENTED_ERRORS,
        redoc_url=None,
        redirect_slashes=False,
        # Its logs would quote request bodies.
        telemetry={"logs": False},
    )
    app.state.settings = settings
    app.state.config = graph_config
    app.state.engine = holder
    app.state.rules = rules = load_rules(graph_config)
    app.add_middleware(Guard, settings=settings, identifier=Identifier(settings, rules))
    app.add_middleware(OpenAIErrors)
    handle_errors(app)
    for part in (runs, threads, states, assistants, crons, store, system, openai, mcp, console):
        app.include_router(part.router)
    return app
