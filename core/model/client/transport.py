"""HTTP to a model's server: one streamed Chat Completions request, read in batches.

The OpenAI client builds several objects for every token, and its pool scans every connection on
each request. Under load that costs more than all the rest of a run, so this uses aiohttp.
"""

import asyncio
import codecs
import json
import urllib.request
from collections.abc import AsyncGenerator, Mapping
from urllib.parse import urlsplit

import aiohttp
import httpx2
import orjson
from langchain_core.messages import AIMessageChunk

from stepwell import __version__
from stepwell.errors import ModelError, SettingsError
from stepwell.model.client.assembly import Assembler, Json
from stepwell.model.faults import Refusal
from stepwell.per_loop import PerLoop

ERROR_BYTES = 65_536
LOOKUP_SECONDS = 3
MEASURE_EVERY_BYTES = 65_536
MOST_PIECE_BYTES = 8 * 2**20
"""Of one line, or of a body that is not streamed. JSON may spell a character with twelve bytes."""
MOST_STREAM_BYTES = 64 * 2**20
"""Each token comes wrapped in a few hundred bytes."""


async def stream_chunks(
    url: str, headers: Mapping[str, str], payload: Json, seconds: float
) -> AsyncGenerator[AIMessageChunk]:
    """One chunk for all the text that has arrived, and a last one with the calls and the usage."""
    session, route = await _sessions.get(), await _route(url)
    headers = {**headers, "Content-Type": "application/json"}
    timeout = aiohttp.ClientTimeout(total=seconds, sock_connect=15)
    reader, reply, body = _EventReader(), Assembler(payload["model"]), _encode(payload)
    try:
        async with session.post(url, data=body, headers=headers, timeout=timeout, **route) as got:
            if got.status != 200:
                said = (await _read_start(got, ERROR_BYTES)).decode(errors="replace")
                raise Refusal(got.status, said.removeprefix("data:"), got.headers)
            unmeasured = 0
            async for data in got.content.iter_any():
                if chunk := reply.add(reader.read(data)):
                    yield chunk
                laps, unmeasured = divmod(unmeasured + len(data), MEASURE_EVERY_BYTES)
                if laps and reply.is_too_long:
                    reply.cut_off()
                    reader = _EventReader(is_stream=True)
                    break
    except aiohttp.ClientError as error:
        # Only the type: the text of a proxy's error holds its password.
        raise ConnectionError(type(error).__name__) from None
    if chunk := reply.add(reader.read_rest()):
        yield chunk
    yield reply.ending(is_marked_done=reader.is_done)


async def look_up(url: str, headers: Mapping[str, str]) -> object:
    """The JSON at an address that the server may not have, or None."""
    session, route = await _sessions.get(), await _route(url)
    timeout = aiohttp.ClientTimeout(total=LOOKUP_SECONDS)
    request = session.get(url, headers=headers, timeout=timeout, allow_redirects=False, **route)
    try:
        async with request as got:
            is_found = got.status == 200
            return orjson.loads(await _read_start(got, MOST_PIECE_BYTES)) if is_found else None
    except (aiohttp.ClientError, TimeoutError, ValueError):
        return None


class Meter:
    """Counts what a server sends, and stops it where no reply could be that large."""

    def __init__(self) -> None:
        self._total = self._piece = 0

    def count(self, data: bytes) -> None:
        self._total += len(data)
        ends_event = b"\ndata:" in data or data.startswith(b"data:")
        self._piece = len(data) if ends_event else self._piece + len(data)
        if self._piece > MOST_PIECE_BYTES or self._total > MOST_STREAM_BYTES:
            raise ModelError(
                f"The model's server sent {self._total >> 20} MB without finishing a reply, and"
                " was cut off; check the server, and STEPWELL_MODEL_URL."
            )


class _EventReader:
    """Reads server-sent events, or one JSON body, whichever the content type claims."""

    def __init__(self, *, is_stream: bool = False) -> None:
        self.is_done = False
        self._meter = Meter()
        self._unfinished = b""
        self._is_stream = is_stream
        self._other_lines: list[bytes] = []

    def read(self, data: bytes) -> list[Json]:
        self._meter.count(data)
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        events = []
        for line in lines:
            if not self._is_stream:
                line = line.removeprefix(codecs.BOM_UTF8)
            if line.startswith(b"data:"):
                self._is_stream = True
                if (body := line[5:].strip()) == b"[DONE]":
                    self.is_done = True
                elif body and isinstance(event := orjson.loads(body), dict):
                    events.append(event)
            elif line.startswith(b"error:"):
                events.append({"error": line[6:].decode(errors="replace")})
            elif not self._is_stream and not line.startswith((b":", b"event:")):
                self._other_lines.append(line)
            elif line.startswith(b'{"error"'):
                events.append(orjson.loads(line))
        return events

    def read_rest(self) -> list[Json]:
        events = self.read(b"\n")
        if self._is_stream or events:
            return events
        whole = orjson.loads(b"\n".join(self._other_lines))
        self.is_done = True
        return [whole if isinstance(whole, dict) else {"error": whole}]


async def _new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": f"Stepwell/{__version__}"},
    )


_sessions = PerLoop(_new_session)
_routes: dict[str, Json] = {}


async def _route(url: str) -> Json:
    return _routes.get(url) or await asyncio.to_thread(_find_route, url)


def _find_route(url: str) -> Json:
    """The proxy and the certificates for an address. Finding them reads files."""
    scheme, host = urlsplit(url).scheme, urlsplit(url).hostname or ""
    is_direct = host in ("127.0.0.1", "localhost", "::1") or urllib.request.proxy_bypass(host)
    _routes[url] = {
        "proxy": None if is_direct else _find_proxy(scheme, host),
        "ssl": httpx2.create_ssl_context() if scheme == "https" else True,
    }
    return _routes[url]


def _find_proxy(scheme: str, host: str) -> str | None:
    """Read as httpx2 reads it, so that the model and the tools take the same way out."""
    proxies = urllib.request.getproxies()
    if not (proxy := proxies.get(scheme) or proxies.get("all")):
        return None
    if proxy.lower().startswith("socks") and "://" in proxy:
        raise SettingsError(
            f"The model cannot be reached through a SOCKS proxy: set {scheme.upper()}_PROXY to an"
            f" http:// proxy, or add {host} to NO_PROXY."
        )
    return proxy if "://" in proxy else f"http://{proxy}"


async def _read_start(response: aiohttp.ClientResponse, most_bytes: int) -> bytes:
    try:
        return await response.content.readexactly(most_bytes)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def _encode(payload: Json) -> bytes:
    try:
        return orjson.dumps(payload)
    except TypeError:  # A lone surrogate, which a server would refuse even if it were escaped.
        return json.dumps(payload, ensure_ascii=False).encode(errors="replace")
