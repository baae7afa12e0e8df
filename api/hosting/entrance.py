"""What the `http` section does to a request before anything else sees it."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from stepwell.api.hosting.own_client import IN_PROCESS, AppHost
from stepwell.api.hosting.section import HttpSection
from stepwell.api.http.errors import error_response
from stepwell.runs.requests.specs import header_values

_PROBES = ("/ok", "/ready", "/metrics")


class Entrance:
    """ASGI middleware for the mount prefix and the configurable headers."""

    def __init__(self, app: ASGIApp, section: HttpSection, host: AppHost) -> None:
        self._app = app
        self._host = host
        self._prefix = section.mount_prefix
        self._headers = section.configurable_headers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        self._host.enter()
        app = self._app
        if self._headers:
            sent = Headers(scope=scope).items()
            header_values.set({name: value for name, value in sent if self._headers.takes(name)})
        if self._prefix and IN_PROCESS not in scope:
            root = scope.get("root_path", "")
            path = scope["path"].removeprefix(root)
            if f"{path}/".startswith(f"{self._prefix}/"):
                scope["root_path"] = root + self._prefix
                scope["path"] = root + self._prefix + (path.removeprefix(self._prefix) or "/")
            elif path not in _PROBES:
                app = error_response(404, f"The routes of this server are under {self._prefix}.")
        await app(scope, receive, send)


class DisabledRoutes:
    """ASGI middleware that hides the routes which the config turns off, but not from its code."""

    def __init__(self, app: ASGIApp, section: HttpSection) -> None:
        self._app = app
        self._paths = section.disabled_paths()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if self._paths and self._paths.match(path) and IN_PROCESS not in scope:
            app = error_response(404, 'This route is turned off by "http" in the config.')
        await app(scope, receive, send)
