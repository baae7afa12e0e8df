"""A small HTTP server on loopback, for standing in for outside services."""

import contextlib
import json
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    """A body of bytes is sent whole, a dict as JSON, and any other iterable in chunks.

    An iterable that raises `ConnectionError` drops the socket at that point.
    """

    body: bytes | dict | Iterable[bytes] = b""
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "application/json"})


class Loopback:
    """Answers each request with `handle(request)`: a `Response`, or just its body."""

    def __init__(self, handle):
        self.handle = handle
        self.requests = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.loopback = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        self.server.loopback.requests.append(request)
        reply = self.server.loopback.handle(request)
        self._send(reply if isinstance(reply, Response) else Response(reply))

    do_POST = do_HEAD = do_GET

    def _send(self, response):
        body = response.body
        if isinstance(body, dict):
            body = json.dumps(body).encode()
        self.send_response(response.status)
        # A pooled connection would outlive the test's event loop, and warn when collected.
        headers = {"Connection": "close", **response.headers}
        if isinstance(body, bytes):
            headers.setdefault("Content-Length", str(len(body)))
        else:
            headers["Transfer-Encoding"] = "chunked"
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        if isinstance(body, bytes):
            self.wfile.write(body)
            return
        for chunk in filter(None, body):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
