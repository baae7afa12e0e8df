"""An HTTP client that costs far less CPU than the servers it loads."""

import asyncio
import time

import httptools
import orjson

from benchmarks.speed.errors import Failure

_REQUEST = (
    b"%s %s HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nContent-Type: %s\r\n"
    b"Accept: application/json, text/event-stream\r\nContent-Length: %d\r\n\r\n%s"
)
# Uvicorn closes a connection that has been idle for five seconds.
_REUSE_SECONDS = 2


class Reply:
    def __init__(self):
        self.status = 0
        self.parts = []
        """(time of arrival, bytes)"""

    @property
    def body(self):
        return b"".join(part for _, part in self.parts)

    def json(self):
        return orjson.loads(self.body or b"null")

    def events(self):
        """Each server-sent event as (time of arrival, name, data)."""
        rest = b""
        for arrived, part in self.parts:
            *events, rest = (rest + part).replace(b"\r\n", b"\n").split(b"\n\n")
            for event in events:
                fields = dict(line.partition(b":")[::2] for line in event.split(b"\n"))
                if b"data" in fields:
                    yield arrived, fields.get(b"event", b"").strip().decode(), fields[b"data"]


class Client:
    """Keeps as many connections to one loopback port as there are requests at once."""

    def __init__(self, port, patience_seconds):
        self._port = port
        self.patience_seconds = patience_seconds
        self._idle = []

    async def request(self, method, path, body=None, *, until=None):
        """The whole reply, if its status is a success. An endless one ends at `until`."""
        kind, data = b"application/octet-stream", body
        if not isinstance(body, bytes):
            kind, data = b"application/json", b"" if body is None else orjson.dumps(body)
        request = _REQUEST % (method.encode(), path.encode(), self._port, kind, len(data), data)
        connection = await self._connection()
        try:
            async with asyncio.timeout(self.patience_seconds):
                reply = await connection.exchange(request, until)
        except BaseException as error:
            connection.transport.close()
            if isinstance(error, TimeoutError):
                raise Failure(f"no answer in {self.patience_seconds:g} s") from None
            raise
        self._idle.append((time.monotonic(), connection))
        if reply.status >= 300:
            raise Failure(f"{method} {path} gave {reply.status}: {reply.body[:200]!r}")
        return reply

    async def get(self, path):
        return (await self.request("GET", path)).json()

    async def post(self, path, body):
        return (await self.request("POST", path, body)).json()

    def close(self):
        while self._idle:
            self._idle.pop()[1].transport.close()

    async def _connection(self):
        while self._idle:
            used, connection = self._idle.pop()
            if time.monotonic() - used < _REUSE_SECONDS and not connection.transport.is_closing():
                return connection
            connection.transport.close()
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(_Connection, "127.0.0.1", self._port))[1]


class _Connection(asyncio.Protocol):
    _done = None

    def connection_made(self, transport):
        self.transport = transport
        self._parser = httptools.HttpResponseParser(self)

    def exchange(self, request, until):
        self._until = until
        self._reply, self._done = Reply(), asyncio.get_running_loop().create_future()
        self.transport.write(request)
        return self._done

    def data_received(self, data):
        self._arrived = time.perf_counter()
        self._parser.feed_data(data)

    def on_body(self, body):
        self._reply.parts.append((self._arrived, body))
        if self._until and self._until in body:
            self.transport.close()
            self.on_message_complete()

    def on_message_complete(self):
        self._reply.status = self._parser.get_status_code()
        if not self._parser.should_keep_alive():
            self.transport.close()
        if not self._done.done():
            self._done.set_result(self._reply)

    def connection_lost(self, error):
        if self._done and not self._done.done():
            self._done.set_exception(ConnectionError("the server closed the connection"))
