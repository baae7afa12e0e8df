"""Who may call the server: the address, the web origin and the key."""

import ipaddress
import re
from functools import lru_cache

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from stepwell.api.http.bodies import Rereadable, read_json_body
from stepwell.api.http.errors import error_response, refusal_response
from stepwell.api.http.identity import Identifier
from stepwell.errors import SettingsError
from stepwell.runs.access.rules import Refused
from stepwell.settings import Settings

STUDIO_ORIGIN = "https://smith.langchain.com"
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

    def __init__(self, app: ASGIApp, settings: Settings, identifier: Identifier) -> None:
        self._app = app
        self._max_body_bytes = settings.max_body_bytes
        self._identifier = identifier
        self._origins = allowed_origins(settings)
        self._admit_across_origins = CORSMiddleware(
            self._admit,
            allow_origins=self._origins,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_credentials=True,
            allow_private_network=True,
            expose_headers=["Location", "Content-Location", "X-Pagination-Next", "Retry-After"],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        app: ASGIApp = self._admit
        if not (self._identifier.asks_who or OWNER in scope or _is_local(scope, host)):
            app = error_response(
                403, "With no keys this server answers only on localhost: set STEPWELL_API_KEYS."
            )
        elif origin in self._origins:
            app = self._admit_across_origins
        elif origin not in (None, f"http://{host}", f"https://{host}"):
            # Leaving out the CORS headers is not enough: a text/plain POST needs no preflight.
            app = error_response(
                403, f"Pages of {origin} may not call this server: see STEPWELL_ALLOWED_ORIGINS."
            )
        await app(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        try:
            if OWNER not in scope:
                body = Rereadable(receive, self._max_body_bytes)
                scope[OWNER] = await self._identifier.identify(Request(scope, body.read))
                receive = body.from_start()
            if scope["method"] not in ("GET", "HEAD"):
                receive = await read_json_body(scope, receive, self._max_body_bytes)
        except HTTPException as error:
            app = error_response(error.status_code, error.detail)
        except Refused as error:
            app = refusal_response(error)
        await app(scope, receive, send)


def allowed_origins(settings: Settings) -> frozenset[str]:
    """Studio's origin and the operator's, spelt as a browser sends them."""
    origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}
    for origin in origins:
        if not re.fullmatch(r"[a-z][a-z\d+.-]*://[^/*?#@\s]+", origin):
            raise SettingsError(
                f"STEPWELL_ALLOWED_ORIGINS holds {origin}: "
                "give each as scheme://host or scheme://host:port, with no path or wildcard."
            )
    spelt = (re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", each) for each in origins)
    return frozenset({STUDIO_ORIGIN, *spelt})


def _is_local(scope: Scope, host: str) -> bool:
    # A host app may listen on any address, and a distant caller can write any Host header.
    peer = _address(scope["client"][0]) if scope.get("client") else None
    parts = _HOST.fullmatch(host)
    if not parts or (peer and not peer.is_loopback):
        return False
    name = parts["ipv6"] or parts["name"]
    # A socket's own address is never a name that DNS could rebind; a test client's is its own.
    return is_loopback(name) or name == (scope.get("server") or [None])[0]
