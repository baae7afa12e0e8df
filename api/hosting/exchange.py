"""HTTP clients' transports that call an ASGI app in this process, from any thread.

httpx's own holds a reply back until it has ended, has no blocking form, and runs the app on the
caller's event loop.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import TypeVar

import httpx
from starlette.types import ASGIApp, Message

from stepwell.runs.storage.database import spawn

T = TypeVar("T")
logger = logging.getLogger("stepwell.api")

Target = Callable[[], tuple[ASGIApp, asyncio.AbstractEventLoop]]
"""Gives the app to call, and its event loop. It is asked in the caller's context."""


class Call(httpx.SyncByteStream, httpx.AsyncByteStream):
    """One request, and the body of its reply."""

    def __init__(self, target: Target, request: httpx.Request) -> None:
        self._app, self._loop = target()
        self._request = request
        self._unread = [{"type": "http.request", "body": request.content}]
        self._replies: asyncio.Queue[Message] = asyncio.Queue(maxsize=16)
        self._is_closed = asyncio.Event()
        self._has_more = True

    def wait(self, work: Callable[[], Coroutine[object, None, T]]) -> T:
        if self._loop is _running_loop():
            raise RuntimeError("get_sync_client() would block the server: use get_client() here.")
        return asyncio.run_coroutine_threadsafe(work(), self._loop).result()

    async def await_(self, work: Callable[[], Coroutine[object, None, T]]) -> T:
        if self._loop is _running_loop():
            return await work()
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work(), self._loop))

    async def start(self) -> httpx.Response:
        self._task = spawn(self._serve())
        head = await self._next_reply()
        return httpx.Response(head["status"], headers=head.get("headers"), stream=self)

    def __iter__(self) -> Iterator[bytes]:
        while self._has_more:
            yield self.wait(self._next_part)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._has_more:
            yield await self.await_(self._next_part)

    def close(self) -> None:
        # A generator that was dropped may be closed after the server has ended.
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._hang_up)

    async def aclose(self) -> None:
        self.close()

    def _hang_up(self) -> None:
        self._is_closed.set()
        while not self._replies.empty():
            self._replies.get_nowait()

    async def _next_part(self) -> bytes:
        message = await self._next_reply()
        self._has_more = message.get("more_body", False)
        return bytes(message.get("body", b""))

    async def _next_reply(self) -> Message:
        try:
            async with asyncio.timeout(self._request.extensions.get("timeout", {}).get("read")):
                message = await self._replies.get()
        except BaseException as error:
            self._hang_up()
            if isinstance(error, TimeoutError):
                raise httpx.ReadTimeout("The server did not answer in time.") from None
            raise
        if not message:
            raise httpx.RemoteProtocolError("The server broke off its reply.")
        return message

    async def _serve(self) -> None:
        request, url = self._request, self._request.url
        scope = {
            "type": "http",
            "asgi": {"version": "3.0"},
            "http_version": "1.1",
            "method": request.method,
            "scheme": url.scheme,
            "server": (url.host, url.port),
            "root_path": "",
            "path": url.path,
            "raw_path": url.raw_path.partition(b"?")[0],
            "query_string": url.query,
            "headers": [(name.lower(), value) for name, value in request.headers.raw],
        }
        try:
            await self._app(scope, self._receive, self._send)
        except Exception:
            logger.exception("A call through get_client() failed.")
        await self._send({})

    async def _receive(self) -> Message:
        if self._unread:
            return self._unread.pop()
        await self._is_closed.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if not self._is_closed.is_set():
            await self._replies.put(message)


class LocalTransport(httpx.BaseTransport, httpx.AsyncBaseTransport):
    def __init__(self, target: Target) -> None:
        self._target = target

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        request.read()
        call = Call(self._target, request)
        return call.wait(call.start)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        await request.aread()
        call = Call(self._target, request)
        return await call.await_(call.start)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
