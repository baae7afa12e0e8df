"""Requests to outside services: pooled, capped in size, and failing with tool errors."""

import asyncio
import contextlib
import functools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2

from stepwell import __version__
from stepwell.errors import PassingToolError, ToolError
from stepwell.per_loop import PerLoop
from stepwell.scope import current_call

MAX_BYTES = 5 * 2**20
TIMEOUT = httpx2.Timeout(30, connect=10, pool=None)


@dataclass(frozen=True)
class Fetched:
    service: str
    status: int
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> dict[str, Any]:
        """The body as a JSON object."""
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(self.body), dict):
                return value
        raise ToolError(f"{self.service} sent an unreadable reply (HTTP {self.status}).")


async def fetch(
    service: str,
    url: str | httpx2.URL,
    *,
    method: str = "GET",
    max_bytes: int = MAX_BYTES,
    **options: Any,
) -> Fetched:
    """Send one request, with `options` as httpx2 takes them. `service` is the name in errors.

    A broken connection, 429 and 5xx raise `PassingToolError`, or `ToolError` if the service asks
    for a pause. Other statuses are returned.
    """
    client = await _clients.get()
    body = bytearray()
    with _translated(service):
        async with client.stream(method, url, **options) as response:
            if response.status_code == 429 or response.is_server_error:
                raise _refusal(service, response)
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > max_bytes:
                    raise ToolError(f"{service} sent more than the limit of {max_bytes:,} bytes.")
    return Fetched(service, response.status_code, response.headers, bytes(body))


def _refusal(service: str, response: httpx2.Response) -> ToolError:
    status, wait = response.status_code, response.headers.get("retry-after", "")
    state = "busy, or its request limit is used up" if status == 429 else "busy or down"
    sentence = f"{service} is {state} (HTTP {status})."
    if wait in ("", "0"):
        return PassingToolError(sentence)
    # A retry would come sooner than that, and Wikipedia blocks clients that do not wait.
    when = f"in {wait:.10} seconds" if wait.isdecimal() else "later"
    return ToolError(f"{sentence} Try again {when}.")


async def _introduce(request: httpx2.Request) -> None:
    about = "; ".join(filter(None, ["tool-using agent", current_call.get().contact]))
    request.headers["User-Agent"] = f"Stepwell/{__version__} ({about}) httpx2/{httpx2.__version__}"


def _new_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        verify=certificates(),
        timeout=TIMEOUT,
        follow_redirects=True,
        event_hooks={"request": [_introduce]},
        # Every owner's calls share a client, so it must remember nothing.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
    )


certificates = functools.cache(httpx2.create_ssl_context)
# Making a client reads certificates and imports modules.
_clients = PerLoop(lambda: asyncio.to_thread(_new_client))


@contextlib.contextmanager
def _translated(service: str) -> Iterator[None]:
    # Only the error's type is kept, because its text can hold an address with a key in it.
    try:
        yield
    except httpx2.TimeoutException:
        raise PassingToolError(f"{service} did not answer in time.") from None
    except (httpx2.NetworkError, httpx2.RemoteProtocolError, httpx2.ProxyError) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise ToolError(f"{service} has a certificate that cannot be trusted.") from None
        raise PassingToolError(f"{service} cannot be reached ({type(error).__name__}).") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ToolError(f"The request to {service} failed ({type(error).__name__}).") from None
