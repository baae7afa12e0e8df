"""One streamed Chat Completions request, read in batches.

The OpenAI client builds several objects for every token, and its pool scans every connection on
each request. Under load that costs more than all the rest of a run, so this uses aiohttp.
"""

import asyncio
import json
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import httpx2
import orjson

from stepwell import __version__
from stepwell.errors import SettingsError
from stepwell.per_loop import PerLoop

REASONING = "reasoning_content"
ERROR_BYTES = 8192

Json = dict[str, Any]


class StatusError(Exception):
    def __init__(self, status_code: int, headers: Mapping[str, str], text: str) -> None:
        super().__init__(text)
        self.status_code = status_code
        self.headers = headers


async def stream_chunks(url: str, key: str, payload: Json) -> AsyncGenerator[Json]:
    """One chunk for all the text that has arrived, and a last one with the calls and the usage."""
    session = await _sessions.get()
    route = _routes.get(url) or await asyncio.to_thread(_find_route, url)
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    reply = _Reply()
    try:
        async with session.post(url, data=_encode(payload), headers=headers, **route) as got:
            if got.status != 200:
                said = _error_text(await _read_start(got))
                raise StatusError(got.status, got.headers, said)
            async for events in _read_events(got):
                if text := reply.add(events):
                    yield {"choices": [{"delta": text}]}
    except aiohttp.ClientError as error:
        # Only the type: the text of a proxy's error holds its password.
        raise ConnectionError(type(error).__name__) from error
    yield reply.ending()


async def _new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(sock_connect=15),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": f"Stepwell/{__version__}"},
    )


_sessions = PerLoop(_new_session)
_routes: dict[str, Json] = {}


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


async def _read_start(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readexactly(ERROR_BYTES)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def _error_text(body: bytes) -> str:
    try:
        error = orjson.loads(body)["error"]
        return str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, LookupError, TypeError):
        return body.decode(errors="replace")


async def _read_events(response: aiohttp.ClientResponse) -> AsyncIterator[list[Json]]:
    if response.content_type == "application/json":
        yield [orjson.loads(await response.read())]
        return
    unfinished = b""
    async for data in response.content.iter_any():
        *lines, unfinished = (unfinished + data).split(b"\n")
        yield _parse_lines(lines)
    yield _parse_lines([unfinished])


def _parse_lines(lines: list[bytes]) -> list[Json]:
    bodies = (line[5:].strip() for line in lines if line.startswith(b"data:"))
    return [orjson.loads(body) for body in bodies if body and body != b"[DONE]"]


def _text_of(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def _encode(payload: Json) -> bytes:
    try:
        return orjson.dumps(payload)
    except TypeError:  # A lone surrogate, which a server would refuse even if it were escaped.
        return json.dumps(payload, ensure_ascii=False).encode(errors="replace")


class _Reply:
    """Passes text on, and keeps the rest of a stream for its end."""

    def __init__(self) -> None:
        self._calls: dict[Any, Json] = {}
        self._facts: Json = {}
        self._finish: str | None = None

    def add(self, events: list[Json]) -> dict[str, str]:
        text: dict[str, str] = {}
        for event in events:
            if event.get("error"):
                raise ConnectionError(_error_text(orjson.dumps(event)))
            if usage := event.get("usage"):
                self._facts = {"usage": usage, "model": event.get("model")}
            for choice in event.get("choices") or ():
                self._finish = choice.get("finish_reason") or self._finish
                delta = choice.get("delta") or choice.get("message") or {}
                if content := delta.get("content"):
                    text["content"] = text.get("content", "") + _text_of(content)
                if (reasoning := delta.get(REASONING)) is not None:
                    text[REASONING] = text.get(REASONING, "") + reasoning
                for part in delta.get("tool_calls") or ():
                    self._add_to_call(part)
        return text

    def _add_to_call(self, part: Json) -> None:
        calls, key, function = self._calls, part.get("index"), part.get("function") or {}
        # Some servers number no calls, and some give every call the number 0.
        if key in calls and function.get("name") and part.get("id") not in (None, calls[key]["id"]):
            calls[object()] = calls.pop(key)
        blank = {"index": len(calls), "id": part.get("id"), "function": {"arguments": ""}}
        merged = calls.setdefault(key, blank)["function"]
        arguments = function.get("arguments") or ""
        merged["name"] = merged.get("name") or function.get("name")
        merged["arguments"] += (
            arguments if isinstance(arguments, str) else orjson.dumps(arguments).decode()
        )

    def ending(self) -> Json:
        delta = {"tool_calls": list(self._calls.values())}
        return self._facts | {"choices": [{"delta": delta, "finish_reason": self._finish}]}
