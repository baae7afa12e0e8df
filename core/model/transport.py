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
from langchain_core.messages import AIMessageChunk, ToolCallChunk, UsageMetadata
from langchain_core.messages.tool import tool_call_chunk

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


async def stream_chunks(
    url: str, key: str, payload: Json, seconds: float
) -> AsyncGenerator[AIMessageChunk]:
    """One chunk for all the text that has arrived, and a last one with the calls and the usage."""
    session = await _sessions.get()
    route = _routes.get(url) or await asyncio.to_thread(_find_route, url)
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    timeout = aiohttp.ClientTimeout(total=seconds, sock_connect=15)
    reply, body = _Assembler(), _encode(payload)
    try:
        async with session.post(url, data=body, headers=headers, timeout=timeout, **route) as got:
            if got.status != 200:
                said = _error_text(await _read_start(got))
                raise StatusError(got.status, got.headers, said)
            async for events in _read_events(got):
                if chunk := reply.add(events):
                    yield chunk
    except aiohttp.ClientError as error:
        # Only the type: the text of a proxy's error holds its password.
        raise ConnectionError(type(error).__name__) from error
    yield reply.ending()


async def _new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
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


class _Assembler:
    """Passes text on, and keeps the rest of a stream for its end."""

    def __init__(self) -> None:
        self._calls: dict[object, ToolCallChunk] = {}
        self._last = AIMessageChunk(content="", chunk_position="last")

    def add(self, events: list[Json]) -> AIMessageChunk | None:
        text, extras = "", dict[str, str]()
        for event in events:
            if event.get("error"):
                raise ConnectionError(_error_text(orjson.dumps(event)))
            if usage := event.get("usage"):
                self._last.usage_metadata = _usage(usage)
                self._last.response_metadata["model_name"] = event.get("model")
            for choice in event.get("choices") or ():
                if finish := choice.get("finish_reason"):
                    self._last.response_metadata["finish_reason"] = finish
                delta = choice.get("delta") or choice.get("message") or {}
                text += _text_of(delta.get("content") or "")
                if (reasoning := delta.get(REASONING)) is not None:
                    extras[REASONING] = extras.get(REASONING, "") + reasoning
                for part in delta.get("tool_calls") or ():
                    self._add_to_call(part)
        return AIMessageChunk(content=text, additional_kwargs=extras) if text or extras else None

    def _add_to_call(self, part: Json) -> None:
        calls, key, function = self._calls, part.get("index"), part.get("function") or {}
        # Some servers number no calls, and some give every call the number 0.
        if key in calls and function.get("name") and part.get("id") not in (None, calls[key]["id"]):
            calls[object()] = calls.pop(key)
        call = calls.setdefault(key, tool_call_chunk(id=part.get("id"), index=len(calls)))
        args = function.get("arguments") or ""
        call["name"] = call["name"] or function.get("name")
        call["args"] = (call["args"] or "") + (args if isinstance(args, str) else json.dumps(args))

    def ending(self) -> AIMessageChunk:
        if "finish_reason" not in self._last.response_metadata:
            raise ConnectionError("the stream ended early")
        return AIMessageChunk(content="", tool_call_chunks=list(self._calls.values())) + self._last


def _usage(usage: Json) -> UsageMetadata:
    read, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return UsageMetadata(
        input_tokens=read,
        output_tokens=written,
        total_tokens=read + written,
        input_token_details={"cache_read": cached},
    )
