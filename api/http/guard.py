"""Who may call the server: the address, the web origin and the key."""

import ipaddress
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from starlette.authentication import AuthCredentials
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stepwell.api.http.bodies import Rereadable, read_json_body
from stepwell.api.http.errors import error_response, refusal_response
from stepwell.api.http.identity import Identifier
from stepwell.errors import SettingsError
from stepwell.runs.access.rules import Refused
from stepwell.runs.access.users import User
from stepwell.runs.records import Json
from stepwell.settings import Settings

OWNER = "stepwell.owner"
"""Where the guard leaves the caller in the ASGI scope.

A call from inside the process comes with it set. Nothing that is sent over a socket can set it.
"""

_HOST = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")


@lru_cache(maxsize=256)
def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this machine."""
    address = _address(host)
    return address.is_loopback if address else host.lower().rstrip(".") == "localhost"


class Guard:
    """ASGI middleware that lets through only requests that are allowed and well formed."""

    def __init__(
        self,
        app: ASGIApp,
        settings: Settings,
        identifier: Identifier,
        cors: Sequence[Json],
        login: Literal["usual", "always", "never"] = "usual",
        reads_json: bool = True,
    ) -> None:
        """Each of `cors` holds the arguments of a CORS middleware. The first that fits counts."""
        self._app = app
        self._max_body_bytes = settings.max_body_bytes
        self._identifier = identifier
        self._login = login
        self._reads_json = reads_json
        self._across_origins = [CORSMiddleware(self._admit, **each) for each in cors]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        app: ASGIApp = self._admit
        if not (self._identifier.asks_who or OWNER in scope or _is_local(scope, host)):
            app = error_response(
                403, "With no keys this server answers only on localhost: set STEPWELL_API_KEYS."
            )
        elif origin is not None:
            app = self._for_origin(origin, host)
        await app(scope, receive, send)

    def _for_origin(self, origin: str, host: str) -> ASGIApp:
        for cors in self._across_origins:
            if cors.is_allowed_origin(origin):
                return cors
        if origin in (f"http://{host}", f"https://{host}"):
            return self._admit
        # Leaving out the CORS headers is not enough: a text/plain POST needs no preflight.
        return error_response(
            403, f"Pages of {origin} may not call this server: see STEPWELL_ALLOWED_ORIGINS."
        )

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        try:
            if self._login != "never" and scope.get(OWNER) is None:
                receive = await self._identify(scope, receive)
            if self._reads_json and _has_json(scope):
                receive = await read_json_body(scope, receive, self._max_body_bytes)
        except HTTPException as error:
            app = error_response(error.status_code, error.detail)
        except Refused as error:
            app = refusal_response(error)
        await app(scope, receive, send)

    async def _identify(self, scope: Scope, receive: Receive) -> Receive:
        body = Rereadable(receive, self._max_body_bytes)
        if scope["type"] == "websocket":
            request = Request({**scope, "type": "http", "method": "GET"}, _no_body)
        else:
            request = Request(scope, body.read)
        scope[OWNER] = await self._identifier.identify(request, always=self._login == "always")
        if isinstance(user := scope[OWNER], User):
            # For `request.user`, in a project's own routes and middleware.
            scope["user"], scope["auth"] = user, AuthCredentials(user.permissions)
        return body.from_start()


def _has_json(scope: Scope) -> bool:
    """Every body is JSON but an uploaded file's."""
    method, path = (
        scope.get("method", "GET"),
        scope["path"].removeprefix(scope.get("root_path", "")),
    )
    return method not in ("GET", "HEAD") and not (method == "PUT" and path.startswith("/files/"))


async def _no_body() -> Message:
    return {"type": "http.request"}


def allowed_origins(settings: Settings) -> frozenset[str]:
    """The operator's origins, spelt as a browser sends them."""
    origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}
    for origin in origins:
        if not re.fullmatch(r"[a-z][a-z\d+.-]*://[^/*?#@\s]+", origin):
            raise SettingsError(
                f"STEPWELL_ALLOWED_ORIGINS holds {origin}: "
                "give each as scheme://host or scheme://host:port, with no path or wildcard."
            )
    spelt = (re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", each) for each in origins)
    return frozenset(spelt)


def _is_local(scope: Scope, host: str) -> bool:
    # A host app may listen on any address, and a distant caller can write any Host header.
    peer = _address(scope["client"][0]) if scope.get("client") else None
    parts = _HOST.fullmatch(host)
    if not parts or (peer and not peer.is_loopback):
        return False
    name = parts["ipv6"] or parts["name"]
    # A socket's own address is never a name that DNS could rebind; a test client's is its own.
    return is_loopback(name) or name == (scope.get("server") or [None])[0]
