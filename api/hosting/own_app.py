"""The Starlette or FastAPI app that `http.app` names.

It stays whole, with its own state, error handlers and middleware. A switch under its last
middleware sends each request on to its routes, or over to ours.
"""

import contextlib
import re
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Receive, Scope, Send

from stepwell.api.hosting.own_client import IN_PROCESS
from stepwell.api.hosting.section import HttpSection
from stepwell.api.http.guard import OWNER
from stepwell.errors import SettingsError
from stepwell.runs.access.gate import act_for
from stepwell.runs.catalog import GraphConfig
from stepwell.runs.records import Json
from stepwell.settings import Settings

_SWITCH = "stepwell.switch"
_ROUTES = "stepwell.routes"
_ALWAYS_OURS = re.compile(r"/(ok|ready|docs|docs/swagger-ui[^/]*|openapi\.json|metrics)")


class OwnApp:
    def __init__(self, config: GraphConfig, section: HttpSection, settings: Settings) -> None:
        self.app: Starlette = config.load(section.app or "", '"http.app"', _as_app)
        self.section = section
        self.state: Json = {}
        """What its lifespan has yielded, for `request.state`."""

        self._settings = settings
        if all(each.cls is not _switch for each in self.app.user_middleware):
            self.app.user_middleware.append(Middleware(_switch))
            self.app.middleware_stack = None

    @contextlib.asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            try:
                state = await stack.enter_async_context(self.app.router.lifespan_context(self.app))
            except Exception as error:
                cause = self._settings.redact(f"{type(error).__name__}: {error}").rstrip(".")
                raise SettingsError(f'The lifespan of "http.app" failed ({cause}).') from error
            self.state = dict(state or {})
            yield

    def cors(self) -> list[Json]:
        """The arguments of its own CORS middleware: the pages that it invites."""
        layers: list[Any] = self.app.user_middleware
        return [dict(each.kwargs) for each in layers if each.cls is CORSMiddleware]

    def describe_in(self, schema: Json) -> None:
        """Add its routes to the description of the API."""
        theirs = self.app.openapi() if hasattr(self.app, "openapi") else {}
        for path, operations in theirs.get("paths", {}).items():
            if not _ALWAYS_OURS.fullmatch(path):
                schema["paths"][path] = schema["paths"].get(path, {}) | operations
        for kind, entries in theirs.get("components", {}).items():
            schema["components"][kind] = entries | schema["components"].get(kind, {})


class BothApps:
    """ASGI middleware that stands in the guard's place, and puts that where the config asks."""

    def __init__(self, app: ASGIApp, own: OwnApp, guard: Callable[..., ASGIApp]) -> None:
        self._own = own
        login = "always" if own.section.enable_custom_route_auth else "never"
        self._ours = guard(app)
        self._theirs = guard(_their_routes, login=login, reads_json=False)
        self._before_ours = guard(own.app, reads_json=False)
        self._before_theirs = guard(own.app, login=login, reads_json=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        our_app = scope["app"]
        # The project's own calls go past its middleware, which may ask for a login of its own.
        if scope["type"] == "lifespan" or (IN_PROCESS in scope and _has_route(our_app, scope)):
            return await self._ours(scope, receive, send)
        scope[_SWITCH] = partial(self._choose, our_app)
        scope["state"] = self._own.state | scope.get("state", {})
        app: ASGIApp = self._own.app
        if self._own.section.middleware_order == "auth_first":
            app = self._before_theirs if self._is_theirs(our_app, scope) else self._before_ours
        await app(scope, receive, send)

    async def _choose(
        self, our_app: Starlette, routes: ASGIApp, scope: Scope, receive: Receive, send: Send
    ) -> None:
        # Judged and guarded here in any case, since their middleware may have changed the path.
        if self._is_theirs(our_app, scope):
            scope[_ROUTES] = routes
            await self._theirs(scope, receive, send)
        else:
            scope["app"] = our_app
            await self._ours(scope, receive, send)

    def _is_theirs(self, our_app: Starlette, scope: Scope) -> bool:
        """Their routes win, and they answer for a path that nobody has."""
        if _ALWAYS_OURS.fullmatch(scope["path"].removeprefix(scope.get("root_path", ""))):
            return False
        theirs = _best_match(self._own.app.routes, scope)
        return theirs.value >= _best_match(our_app.routes, scope).value


def _as_app(found: object) -> Starlette:
    if not isinstance(found, Starlette):
        raise TypeError("it is neither a Starlette nor a FastAPI app.")
    return found


def _switch(routes: ASGIApp) -> ASGIApp:
    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        app = partial(scope[_SWITCH], routes) if _SWITCH in scope else routes
        await app(scope, receive, send)

    return call


async def _their_routes(scope: Scope, receive: Receive, send: Send) -> None:
    if (who := scope.get(OWNER)) is not None:
        act_for(who)
    await scope[_ROUTES](scope, receive, send)


def _has_route(app: Starlette, scope: Scope) -> bool:
    return _best_match(app.routes, scope) is Match.FULL


def _best_match(routes: Iterable[BaseRoute], scope: Scope) -> Match:
    return Match(max((route.matches(dict(scope))[0].value for route in routes), default=0))
