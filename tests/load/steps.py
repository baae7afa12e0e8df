"""Large inputs, and a client that measures what the server makes of them."""

import base64
import contextlib
import json
import random
import socket
import sqlite3
import uuid
from hashlib import sha256
from pathlib import Path

import httpx

from stepwell.runs.storage.schema import TABLES
from tests.support.capped import CappedServer
from tests.support.model import ModelServer
from tests.support.postgres import query

CONFIG = Path(__file__).with_name("langgraph.json")
MEGABYTE = 10**6
MODES = ["values", "updates", "debug", "events", "checkpoints", "tasks"]


def noise(size):
    """Text that no compression makes much smaller, and that no other call gives."""
    return base64.b64encode(random.Random(uuid.uuid4().int).randbytes(size * 3 // 4)).decode()


def image(size):
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{noise(size)}"}}
    return {"messages": [{"role": "user", "content": [{"type": "text", "text": "See"}, picture]}]}


def prose(size):
    text = noise(size * 7 // 8).replace("a", ' "鱼"\n').replace("b", "\\")
    return {"messages": [{"role": "user", "content": text}]}


def _records(size):
    return [{"id": noise(16), "x": random.random(), "ok": True} for _ in range(size // 60)]


SHAPES = {
    "image": image,
    "prose": prose,
    "document": lambda size: {"document": noise(size)},
    "numbers": lambda size: {"document": [random.random() for _ in range(size // 19)]},
    "rows": lambda size: {"rows": _records(size)},
    "table": lambda size: {"table": {noise(16): noise(32) for _ in range(size // 54)}},
    "text": lambda size: {"text": noise(size)},
}


def size_of(value):
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


class Client(httpx.Client):
    def __init__(self, server):
        super().__init__(base_url=server.url, timeout=120)
        self.server = server

    def new_thread(self, **fields):
        return self.post("/threads", json=fields).raise_for_status().json()["thread_id"]

    def digest(self, method, path, body=None):
        """The headers, and the size and digest of a body that may be too large to keep."""
        size, digest = 0, sha256()
        with self.stream(method, path, json=body) as reply:
            for chunk in reply.raise_for_status().iter_bytes():
                assert b"event: error" not in chunk and b"event: gap" not in chunk, chunk[-500:]
                chunk = chunk.replace(b": heartbeat\n\n", b"")
                size += len(chunk)
                digest.update(chunk)
        return reply.headers, (size, digest.hexdigest())

    def turn(self, thread, graph, given, modes):
        """Stream a run. Returns where to replay it, and what `digest` makes of its events."""
        order = {"assistant_id": graph, "input": given, "stream_mode": modes}
        headers, body = self.digest("POST", f"/threads/{thread}/runs/stream", order)
        return headers["Location"], body

    @contextlib.contextmanager
    def stalled(self, method, path, body=None):
        """A client that takes the first of its answer, and reads no more."""
        data = json.dumps(body).encode() if body else b""
        head = f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(data)}\r\n"
        with socket.socket() as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.connect(("127.0.0.1", self.server.port))
            connection.sendall(f"{head}Content-Type: application/json\r\n\r\n".encode() + data)
            assert connection.recv(12) == b"HTTP/1.1 200"
            yield

    @contextlib.contextmanager
    def database_locked(self):
        if url := self.server.env.get("STEPWELL_DATABASE_URL"):
            import psycopg

            with psycopg.connect(url) as connection:
                connection.execute("LOCK TABLE stepwell.events IN EXCLUSIVE MODE")
                yield
        else:
            with self._file() as file:
                file.execute("BEGIN IMMEDIATE")
                yield

    def _file(self):
        return contextlib.closing(sqlite3.connect(self.server.folder / "home/stepwell.db"))

    def select(self, statement):
        if url := self.server.env.get("STEPWELL_DATABASE_URL"):
            return query(url, statement)
        with self._file() as file:
            return file.execute(statement).fetchall()

    def stored_bytes(self):
        """The size of the database's files. SQLite's log counts once it is in the file."""
        size = "page_count * page_size FROM pragma_page_count, pragma_page_size"
        if "STEPWELL_DATABASE_URL" in self.server.env:
            size = " + ".join(f"pg_total_relation_size('{table}')" for table in TABLES)
        return self.select(f"SELECT {size}")[0][0]


@contextlib.contextmanager
def serving(folder, postgres=None):
    env = {"STEPWELL_DATABASE_URL": postgres.new_database()} if postgres else {}
    with (
        ModelServer("Seen.") as model,
        CappedServer(folder, "--config", CONFIG, env=env | model.env) as server,
        Client(server) as client,
    ):
        yield client


def stored_ratio(client, graph, shape, modes, size=MEGABYTE):
    """Stream ten turns, check a replay, and return what they store against their content."""
    thread, before, content = client.new_thread(), client.stored_bytes(), 0
    for _ in range(10):
        given = SHAPES[shape](size)
        content += size_of(given)
        replay, live = client.turn(thread, graph, given, modes)
    assert live[0] > size or modes == ["updates"]
    assert client.digest("GET", replay)[1] == live
    assert client.get(replay.removesuffix("/stream")).json()["kwargs"]["input"] == given
    return (client.stored_bytes() - before) / content
