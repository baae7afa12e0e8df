"""Responses: JSON that is written once, and bodies that take as long as a run does."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing

from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from stepwell.errors import StepwellError
from stepwell.runs.errors import Unavailable
from stepwell.runs.records import Event, Failure, Outcome
from stepwell.runs.to_json import dumps

HEARTBEAT_SECONDS = 5
WRITE_BYTES = 256 * 1024
"""The most that is handed to the connection at once. It keeps whatever its client has not read."""


class JsonReply(Response):
    """JSON from the engine's records, which may hold messages and other live objects."""

    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return dumps(content)


class LongReply(Response):
    """A body that is sent as it comes, with a heartbeat so that no proxy gives up on it.

    `on_disconnect` runs only if the client leaves early. When the server stops, the connection
    is dropped rather than ended, which makes a client rejoin.
    """

    heartbeat = b"\n"
    media_type = "application/json"

    def __init__(
        self,
        chunks: AsyncGenerator[bytes, None],
        headers: Mapping[str, str] | None = None,
        on_disconnect: Callable[[], Awaitable[object]] | None = None,
        status_code: int = 200,
    ) -> None:
        self._chunks = chunks
        self._sending = asyncio.Lock()
        self._on_disconnect = on_disconnect
        self.status_code = status_code
        self.background = None
        self.init_headers(
            {"Cache-Control": "no-store", "X-Accel-Buffering": "no", **(headers or {})}
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start", **start})
        if scope["method"] == "HEAD":
            return await send({"type": "http.response.body"})
        writing = asyncio.create_task(self._write(send))
        leaving = asyncio.create_task(disconnection(receive))
        try:
            while not await _any_done(writing, leaving):
                if not self._sending.locked():
                    await self._send_whole(send, self.heartbeat)
            is_written = writing.done()
        finally:
            writing.cancel()
            leaving.cancel()
        if not is_written:
            await asyncio.wait([writing])
            if self._on_disconnect:
                await self._on_disconnect()
        elif writing.result():
            await send({"type": "http.response.body"})

    async def _write(self, send: Send) -> bool:
        try:
            async with aclosing(self._chunks):
                async for chunk in self._chunks:
                    await self._send_whole(send, chunk)
        except Unavailable:
            return False
        except StepwellError as error:
            ending = self.render_failure(Failure(error=type(error).__name__, message=str(error)))
            await self._send_whole(send, ending)
            return bool(ending)
        return True

    async def _send_whole(self, send: Send, chunk: bytes) -> None:
        async with self._sending:
            for start in range(0, len(chunk), WRITE_BYTES):
                await send(_part(chunk[start : start + WRITE_BYTES]))

    def render_failure(self, failure: Failure) -> bytes:
        """How to end a body whose status has already gone out. With nothing, it is dropped."""
        return dumps({"__error__": failure})


class EventStream(LongReply):
    """Server-sent events."""

    heartbeat = b": heartbeat\n\n"
    media_type = "text/event-stream"

    def render_failure(self, failure: Failure) -> bytes:
        return _frame(Event(None, "error", dumps(failure)))


class _LongList(LongReply):
    def render_failure(self, failure: Failure) -> bytes:
        return b""


async def list_reply(
    rows: AsyncIterator[object], headers: Mapping[str, str] | None = None, *, key: str = ""
) -> Response:
    """A JSON list, alone or under a key. One that turns out long is sent as it is read."""
    opening, closing = (b"{%b:[" % dumps(key), b"]}") if key else (b"[", b"]")

    async def take() -> tuple[bytes, bool]:
        texts, size = [], 0
        async for row in rows:
            texts.append(dumps(row))
            if (size := size + len(texts[-1])) >= WRITE_BYTES:
                break
        return b",".join(texts), size >= WRITE_BYTES

    async def chunks(text: bytes) -> AsyncGenerator[bytes, None]:
        has_more = True
        yield opening
        while text:
            yield text
            await asyncio.sleep(0)  # Neither SQLite nor a quick client lets others run.
            text, has_more = await take() if has_more else (b"", False)
            yield b"," if text else closing

    first, is_long = await take()
    if is_long:
        return _LongList(chunks(first), headers)
    return Response(opening + first + closing, headers=headers, media_type=JsonReply.media_type)


async def frames(batches: AsyncGenerator[list[Event], None]) -> AsyncGenerator[bytes, None]:
    """The engine's events as an event stream, with one write for each batch."""
    async with aclosing(batches):
        async for batch in batches:
            yield b"".join(map(_frame, batch))


async def outcome(join: Callable[[], Awaitable[Outcome]]) -> AsyncGenerator[bytes, None]:
    """A run's last values, or its error, as one JSON document."""
    _, values, error = await join()
    yield dumps({"__error__": error} if error else {} if values is None else values)


def next_page(found: int, limit: int, offset: int) -> dict[str, str]:
    """For a search that asked for one row more, to learn whether another page follows."""
    return {"X-Pagination-Next": str(offset + limit)} if found > limit else {}


def _frame(event: Event) -> bytes:
    if event.id is None:
        return b"event: %b\ndata: %b\n\n" % (event.name.encode(), event.data)
    return b"event: %b\ndata: %b\nid: %b\n\n" % (event.name.encode(), event.data, event.id.encode())


def _part(body: bytes) -> Message:
    return {"type": "http.response.body", "body": body, "more_body": True}


async def _any_done(*tasks: asyncio.Task[object]) -> bool:
    done, _ = await asyncio.wait(tasks, timeout=HEARTBEAT_SECONDS, return_when="FIRST_COMPLETED")
    return bool(done)


async def disconnection(receive: Receive) -> None:
    """Wait until the client has gone."""
    while (await receive())["type"] != "http.disconnect":
        pass
