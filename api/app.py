"""Puts the HTTP server together."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from os import PathLike
from pathlib import Path

from fastapi import FastAPI

from stepwell import __version__
from stepwell.api import console
from stepwell.api.hosting.entrance import DisabledRoutes, Entrance
from stepwell.api.hosting.origins import cors_rules
from stepwell.api.hosting.own_app import BothApps, OwnApp
from stepwell.api.hosting.own_client import AppHost, redirect_sdk
from stepwell.api.hosting.section import HttpSection, read_http
from stepwell.api.http.context import EngineHolder
from stepwell.api.http.errors import DOCUMENTED_ERRORS, handle_errors
from stepwell.api.http.guard import Guard
from stepwell.api.http.identity import Identifier
from stepwell.api.protocols import events, openai
from stepwell.api.protocols.mcp import route as mcp
from stepwell.api.protocols.openai.errors import OpenAIErrors
from stepwell.api.routes import (
    assistants,
    crons,
    files,
    memory,
    runs,
    schedules,
    states,
    store,
    system,
    threads,
)
from stepwell.errors import SettingsError
from stepwell.runs.access.rules import load_rules
from stepwell.runs.catalog import GraphConfig, Source, load_graphs, read_config
from stepwell.runs.engine import Engine
from stepwell.runs.execution.services import Role
from stepwell.runs.records import Json
from stepwell.settings import Settings, load_settings

DESCRIPTION = """\
A durable server for LangGraph graphs. It speaks the Agent Server protocol, so Studio, both
`langgraph-sdk` clients and `RemoteGraph` work with it as they are.

Start with `POST /runs/wait`. For a conversation, create a thread and post runs to it.
"""
_OPEN_TO_PAGES = (
    "The project allows every origin and asks for no key, so any page in this machine's browser "
    "can call it: list the origins, or set STEPWELL_API_KEYS."
)
_KEY_SCHEMES = {
    "key": {"type": "apiKey", "in": "header", "name": "x-api-key"},
    "bearer": {"type": "http", "scheme": "bearer"},
}


class App(FastAPI):
    """The server as an ASGI app."""

    own_app: OwnApp | None = None
    prefix = ""
    """The path that every route is under."""

    @asynccontextmanager
    async def lifespan(self, parent: object = None) -> AsyncIterator[None]:
        """For the app that mounts this one: `FastAPI(lifespan=stepwell_app.lifespan)`.

        Without it, unfinished runs resume at the first request, not at start-up.
        """
        holder: EngineHolder = self.state.engine
        host: AppHost = self.state.host
        if self.own_app:
            host.is_ready.clear()
        async with holder.lifespan(), AsyncExitStack() as stack:
            if self.own_app:
                host.enter()
                await stack.enter_async_context(self.own_app.lifespan())
                # Runs end before the project closes what they use.
                stack.push_async_callback((await holder.get()).drain)
                host.is_ready.set()
            yield

    def openapi(self) -> Json:
        """The description of the API, with the keys that the guard asks for."""
        schema = super().openapi()
        if self.own_app:
            self.own_app.describe_in(schema)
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
    role: Role = "server" if worker else "gateway"
    return build_app(settings or load_settings(), graph_config, graphs, role)


def build_app(
    settings: Settings,
    graph_config: GraphConfig | None,
    graphs: Mapping[str, Source] | None,
    role: Role,
) -> App:
    section = read_http(graph_config)
    is_project = graph_config is not None or graphs is not None
    if is_project:
        redirect_sdk()
    if graph_config:
        graphs = load_graphs(settings, graph_config)
    app = _bare_app()
    app.state.settings, app.state.config = settings, graph_config
    app.state.rules = load_rules(graph_config)
    app.state.host = AppHost(app, has_users=app.state.rules is not None)
    # Fixed now, since a mounted app opens its engine later, perhaps in another folder.
    folder = graph_config.project if graph_config else Path.cwd()
    app.state.engine = EngineHolder(partial(_make_engine, app, graphs, role, folder))
    if graph_config and section.app:
        app.own_app = OwnApp(graph_config, section, settings)
    app.prefix = section.mount_prefix
    _add_middleware(app, section, is_project)
    return app


def _bare_app() -> App:
    app = App(
        title="Stepwell",
        version=__version__,
        description=DESCRIPTION,
        lifespan=App.lifespan,
        responses=DOCUMENTED_ERRORS,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # Its logs would quote request bodies.
        telemetry={"logs": False},
    )
    handle_errors(app)
    protocols = (events, openai, mcp)
    resources = (runs, threads, states, assistants, crons, schedules, store, files, memory)
    for part in (*resources, system, *protocols, console):
        app.include_router(part.router)
    return app


def _make_engine(app: App, graphs: Mapping[str, Source] | None, role: Role, folder: Path) -> Engine:
    state = app.state
    state.host.enter()
    return Engine(state.settings, graphs, role, folder=folder, config=state.config, host=state.host)


def _add_middleware(app: App, section: HttpSection, is_project: bool) -> None:
    """From the innermost to the outermost."""
    settings, identifier = app.state.settings, Identifier(app.state.settings, app.state.rules)
    cors = cors_rules(settings, section, app.own_app)
    if not identifier.asks_who and any("*" in rule.get("allow_origins", ()) for rule in cors):
        app.state.config.warnings.append(_OPEN_TO_PAGES)
    guard = partial(Guard, settings=settings, identifier=identifier, cors=cors)
    if section.disabled_paths():
        app.add_middleware(DisabledRoutes, section=section)
    app.add_middleware(partial(BothApps, own=app.own_app, guard=guard) if app.own_app else guard)
    app.add_middleware(OpenAIErrors)
    if is_project:
        app.add_middleware(Entrance, section=section, host=app.state.host)
