"""Whose request it is: a key's, or a user's whom the project's `authenticate` recognises."""

import hashlib
import inspect
import re
from collections.abc import Callable

from fastapi.routing import iter_route_contexts
from starlette.authentication import UnauthenticatedUser
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Match
from starlette.types import Scope

from stepwell.errors import SettingsError
from stepwell.runs.access.gate import Who
from stepwell.runs.access.rules import Rules, refusals
from stepwell.runs.access.users import User
from stepwell.runs.records import Json
from stepwell.settings import Settings

_OPEN_PATH = re.compile(r"/(|ok|ready|info|docs|docs/swagger-ui[^/]*|openapi\.json|console/.*)")


class Identifier:
    def __init__(self, settings: Settings, rules: Rules | None) -> None:
        # Looking up digests keeps the time taken from saying how much of a key was right.
        self._owners = {_digest(k.get_secret_value()): n for n, k in settings.api_keys.items()}
        self._authenticator = Authenticator(rules.authenticate) if rules else None
        self.asks_who = bool(self._owners or rules)
        """Whether callers must say who they are. If not, only this machine may call."""

    async def identify(self, request: Request, *, always: bool = False) -> Who | None:
        """None stands for a stranger on a path that shows nobody's data, unless `always`."""
        if not self.asks_who:
            return ""
        if owner := self._key_name(request.headers):
            return owner
        scope = request.scope
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        is_open = _OPEN_PATH.fullmatch(path) or (path == "/metrics" and not self._owners)
        if is_open and not always and request.method in ("GET", "HEAD"):
            return None
        if self._authenticator:
            return await self._authenticator.user_of(request)
        raise HTTPException(401, "Send one of this server's keys as x-api-key or a bearer token.")

    def _key_name(self, headers: Headers) -> str | None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        # The SDKs send a LangSmith key from the environment as x-api-key, so try both headers.
        for key in (headers.get("x-api-key", ""), token if scheme.lower() == "bearer" else ""):
            if owner := self._owners.get(_digest(key.strip())):
                return owner
        return None


def _path_params(scope: Scope) -> Json:
    # The request has not been routed yet.
    for route in iter_route_contexts(scope["app"].routes):
        match, found = route.matches(scope)
        if match is Match.FULL:
            return dict(found.get("path_params", {}))
    return {}


_ARGUMENTS: dict[str, Callable[[Request], object]] = {
    "request": lambda request: request,
    "authorization": lambda request: request.headers.get("authorization"),
    "headers": lambda request: dict(request.scope["headers"]),
    "method": lambda request: request.method,
    "path": lambda request: request.scope["path"],
    "path_params": lambda request: request.path_params,
    "query_params": lambda request: request.query_params,
    "scope": lambda request: request.scope,
    "scopes": lambda request: list(getattr(request.scope.get("auth"), "scopes", [])),
    "user": lambda request: request.scope.get("user") or UnauthenticatedUser(),
}


class Authenticator:
    """Calls the project's `authenticate` with the arguments that it names."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function)
        parameters = inspect.signature(function).parameters
        self._names = [name for name in parameters if name in _ARGUMENTS or name == "body"]
        for name, each in parameters.items():
            is_optional = each.default is not each.empty or "VAR" in each.kind.name
            if not is_optional and name not in self._names:
                raise SettingsError(
                    f"The function with @auth.authenticate takes `{name}`:"
                    f" choose among {', '.join(_ARGUMENTS)} and body."
                )

    async def user_of(self, request: Request) -> User:
        if {"request", "path_params", "scope"} & {*self._names}:
            request.scope["path_params"] = _path_params(request.scope)
        given = {name: _ARGUMENTS[name](request) for name in self._names if name != "body"}
        if "body" in self._names:
            given["body"] = await _json_of(request)
        with refusals("The project's `authenticate`", 401, "Unauthorized"):
            if self._is_async:
                returned = self._function(**given)
            else:
                returned = await run_in_threadpool(self._function, **given)
            if inspect.isawaitable(returned):
                returned = await returned
            if not returned:
                raise HTTPException(401, "Unauthorized")
            return User.of(returned)


async def _json_of(request: Request) -> object:
    try:
        return await request.json()
    except (ValueError, RecursionError):
        return {}


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
