"""Connections to MCP servers, which are made again when a server stops or forgets its session."""

import asyncio
import contextlib
import contextvars
import json
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeVar
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.message import SessionMessage

from stepwell.tools.external.mcp.config import ServerEntry
from stepwell.tools.external.mcp.decoding import ENCODING, mend_body, without_noise
from stepwell.tools.external.mcp.replies import mend_reply

if TYPE_CHECKING:
    from mcp.client._transport import TransportStreams

T = TypeVar("T")
_Incoming = SessionMessage | Exception
_Mode = Literal["legacy", "auto"]

STDIO_FIELDS = {"command", "args", "env", "cwd"}
_CLOSED = (anyio.BrokenResourceError, anyio.ClosedResourceError)
_SESSION_LOST = types.ErrorData(code=-32404, message="it does not know its own session")

# A connection belongs to its event loop, and all the graphs on that loop share it.
_connections: dict[tuple[asyncio.AbstractEventLoop, str], "_ServerConnection"] = {}

# The SDK logs a traceback for each stray line that a server prints, and for each lost stream.
for _name in ("stdio", "sse"):
    logging.getLogger(f"mcp.client.{_name}").addFilter(lambda record: not record.exc_info)


class NotSent(Exception):
    """The server did not take the request, so nothing ran. The message says why."""


async def send(server: ServerEntry, request: Callable[[Client], Awaitable[T]]) -> T:
    """Make the request. Only if it surely did not run is it made again, on a new connection."""
    connection = _connection_to(server)
    was_open = connection.is_open
    try:
        return await connection.send(request)
    except NotSent:
        if not was_open:
            raise
    return await _connection_to(server).send(request)


def _connection_to(server: ServerEntry) -> "_ServerConnection":
    key = (asyncio.get_running_loop(), server.model_dump_json())
    if key not in _connections:
        _connections[key] = _ServerConnection(server, key)
    return _connections[key]


class _ServerConnection:
    """A task holds it open, since the SDK must close it where it was opened."""

    def __init__(self, server: ServerEntry, key: tuple[asyncio.AbstractEventLoop, str]) -> None:
        self._server, self._key = server, key
        self._settled = asyncio.Event()
        self._client: Client | None = None
        self._failure = ""
        self._status = 0
        self._users = 0
        self._task = asyncio.create_task(self._hold(), context=contextvars.Context())

    @property
    def is_open(self) -> bool:
        return self._client is not None

    async def send(self, request: Callable[[Client], Awaitable[T]]) -> T:
        self._users += 1
        try:
            await self._settled.wait()
            if not self._client:
                raise NotSent(f"it cannot be started or reached ({self._failure or 'stopped'})")
            return await request(self._client)
        except MCPError as error:
            is_unreached = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            if is_unreached or error.error == _SESSION_LOST:
                self._retire()
                raise NotSent(reason_for(error)) from None
            if isinstance(error, ConnectionClosedError):
                self._retire()
            raise
        finally:
            self._users -= 1
            if not (self._users or self._settled.is_set()):  # It hangs at its start.
                self._retire()
            self._close_if_retired()

    def _retire(self) -> None:
        """Take no more requests. Those under way still get their own replies."""
        if _connections.get(self._key) is self:
            del _connections[self._key]

    def _close_if_retired(self) -> None:
        is_retired = _connections.get(self._key) is not self
        if is_retired and not (self._users or self._task.cancelling()):
            self._task.cancel()

    async def _hold(self) -> None:
        try:
            for is_sse, mode in _ways_to(self._server):
                try:
                    return await self._stay_connected(is_sse, mode)
                except Exception as error:
                    cause = f"HTTP {self._status}" if self._status else reason_for(error)
                    self._failure = self._failure or cause
                    if self._settled.is_set() or not _is_refusal(error):
                        return
        finally:
            self._client = None
            self._settled.set()
            self._retire()

    async def _stay_connected(self, is_sse: bool, mode: _Mode) -> None:
        # A result that misses its own output schema is still of use to a model.
        client = Client(
            self._watched(is_sse), mode=mode, middleware=[mend_reply], validate_tool_results=False
        )
        async with client as self._client:
            self._settled.set()
            # Caught inside, so that the SDK gets to stop the server in good order.
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()

    @contextlib.asynccontextmanager
    async def _watched(self, is_sse: bool) -> AsyncIterator["TransportStreams"]:
        """The server's streams. The SDK would notice their end only by losing the next call."""
        self._inbox, received = anyio.create_memory_object_stream[_Incoming]()

        async def relay() -> None:
            with self._inbox, contextlib.suppress(*_CLOSED):
                async for message in incoming:
                    await self._inbox.send(without_noise(message))
            if self.is_open:
                self._retire()
                self._close_if_retired()

        with self._inbox, received:
            async with self._transport(is_sse) as (incoming, outgoing):
                relaying = asyncio.create_task(relay())
                try:
                    yield received, outgoing
                finally:
                    relaying.cancel()

    @contextlib.asynccontextmanager
    async def _transport(self, is_sse: bool) -> AsyncIterator["TransportStreams"]:
        server = self._server
        transport: Transport
        async with contextlib.AsyncExitStack() as stack:
            if server.command:
                # The SDK passes on a few harmless variables and the entry's own, so no key of ours.
                fields = server.model_dump(include=STDIO_FIELDS)
                command = StdioServerParameters(**fields, encoding=ENCODING)
                transport = stdio_client(command, errlog=sys.__stderr__ or sys.stderr)
            else:
                http = await asyncio.to_thread(
                    httpx2.AsyncClient,
                    headers=server.headers,
                    timeout=httpx2.Timeout(30, read=None),
                    event_hooks={"response": [mend_body, partial(self._notice_refusal, is_sse)]},
                )
                if is_sse:
                    transport = sse_client(server.url, httpx_client_factory=lambda *_, **__: http)
                else:
                    await stack.enter_async_context(http)
                    transport = streamable_http_client(
                        server.url, http_client=http, keep_open_on_network_error=True
                    )
            yield await stack.enter_async_context(transport)

    async def _notice_refusal(self, is_sse: bool, response: httpx2.Response) -> None:
        """A restarted server should answer an old session with 404, and many answer with 400."""
        request, status = response.request, response.status_code
        self._status = status if response.is_error else 0
        has_session = self.is_open and (is_sse or "mcp-session-id" in request.headers)
        if not (has_session and request.method == "POST" and status in (400, 404)):
            return
        sent = json.loads(request.content)
        blames_arguments = str(types.INVALID_PARAMS).encode() in await response.aread()
        if "id" in sent and "method" in sent and not blames_arguments:
            lost = types.JSONRPCError(jsonrpc="2.0", id=sent["id"], error=_SESSION_LOST)
            await self._inbox.send(SessionMessage(lost))
            # The request has its reply. After an error status, the SSE client would send no more.
            response.status_code = httpx2.codes.ACCEPTED


def _ways_to(server: ServerEntry) -> list[tuple[bool, _Mode]]:
    """Whether by SSE, and in which mode. The handshake is first: the probe kills old servers."""
    path = urlsplit(server.url).path.rstrip("/")
    is_sse = server.type == "sse" or (not server.type and path.endswith("/sse"))
    ways: list[tuple[bool, _Mode]] = [(is_sse, "legacy"), (is_sse, "auto")]
    return [*ways, (not is_sse, "legacy")] if server.url and not server.type else ways


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _is_refusal(error: Exception) -> bool:
    """Whether the server is up, so that another way to speak to it may work."""
    first = _first(error)
    is_gone = isinstance(first, ConnectionClosedError)
    return isinstance(first, MCPError | httpx2.HTTPStatusError) and not is_gone


def reason_for(error: BaseException) -> str:
    """The cause in a word or two. A network error's text could hold a URL with a key in it."""
    error = _first(error)
    if isinstance(error, MCPError):
        return str(error)[:200]
    return (isinstance(error, OSError) and error.strerror) or type(error).__name__
