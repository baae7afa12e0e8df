"""Who may call the server: the address, the web origin and the key."""

import hashlib
import ipaddress
import re
from functools import lru_cache

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from stepwell.api.http.bodies import read_json_body
from stepwell.api.http.errors import error_response
from stepwell.errors import SettingsError
from stepwell.settings import Settings

STUDIO_ORIGIN = "https://smith.langchain.com"
OWNER = "stepwell.owner"
"""Where the guard leaves the name of the caller's key in the ASGI scope."""

_KEYLESS_PATH = re.compile(r"/(|ok|ready|info|docs|openapi\.json|console/.*)")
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

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._max_body_bytes = settings.max_body_bytes
        # Looking up digests keeps the time taken from saying how much of a key was right.
        self._owners = {_digest(k.get_secret_value()): n for n, k in settings.api_keys.items()}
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
        if not self._owners and not _is_local(scope, host):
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
            scope[OWNER] = self._identify(scope)
            if scope["method"] not in ("GET", "HEAD"):
                receive = await read_json_body(scope, receive, self._max_body_bytes)
        except HTTPException as error:
            app = error_response(error.status_code, error.detail)
        await app(scope, receive, send)

    def _identify(self, scope: Scope) -> str | None:
        if not self._owners:
            return ""
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        # The SDKs send a LangSmith key from the environment as x-api-key, so try both headers.
        for key in (headers.get("x-api-key", ""), token if scheme.lower() == "bearer" else ""):
            if owner := self._owners.get(_digest(key.strip())):
                return owner
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if scope["method"] in ("GET", "HEAD") and _KEYLESS_PATH.fullmatch(path):
            return None
        raise HTTPException(401, "Send one of this server's keys as x-api-key or a bearer token.")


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


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
