"""The servers under test, and the same graph with no server, behind one way to make a run."""

import asyncio
import itertools
import json
import shutil
import subprocess
import time
from dataclasses import dataclass, replace
from pathlib import Path

import orjson

from benchmarks.speed.client import Client
from benchmarks.speed.environments import PEERS
from benchmarks.speed.errors import Failure
from benchmarks.speed.processes import Process, free_port, until_ready

PROJECT = Path(__file__).parent / "project"
_UVICORN = "-m uvicorn --no-access-log --log-level warning --backlog 4096"


@dataclass(frozen=True)
class Kind:
    environment: str
    arguments: str
    """For that environment's Python. The host and the port are added."""
    ready_path: str
    database_variable: str | None = None
    workers: int = 1


_STEPWELL = "-m stepwell serve --config langgraph.json"
WORKER = "-m stepwell worker --config langgraph.json"
KINDS = {
    "stepwell": Kind("stepwell", _STEPWELL, "/ok"),
    "stepwell-postgres": Kind("stepwell", _STEPWELL, "/ok", "STEPWELL_DATABASE_URL"),
    "langgraph-dev": Kind(
        "langgraph-dev",
        "-m langgraph_cli dev --no-browser --no-reload --allow-blocking"
        " --n-jobs-per-worker 256 --server-log-level WARNING",
        "/ok",
    ),
    "aegra": Kind("aegra", f"{_UVICORN} aegra_api.main:app", "/live", "DATABASE_URL"),
    "skeino": Kind("skeino", f"{_UVICORN} skeino_app:app", "/info"),
    "floor": Kind("stepwell", "floor.py", ""),
}
TWO_WORKERS = {name: f"{name}-2" for name in ("stepwell", "stepwell-postgres", "aegra")}
"""The servers that can have several processes behind a port, and their names when they do."""
KINDS |= {
    two: replace(KINDS[one], arguments=f"{KINDS[one].arguments} --workers 2", workers=2)
    for one, two in TWO_WORKERS.items()
}


def at_every_size(names):
    return [each for name in names for each in (name, TWO_WORKERS.get(name)) if each]


def is_ours(name):
    return name.startswith("stepwell")


def is_peer(name):
    return name in KINDS and KINDS[name].environment in PEERS


@dataclass
class Timing:
    """One run whose answer was right."""

    job: object
    started: float
    ended: float
    pieces: list
    """(time of arrival, text) for each part of the answer."""

    @property
    def ms(self):
        return (self.ended - self.started) * 1000

    @property
    def first_token_ms(self):
        return (self.pieces[0][0] - self.started) * 1000

    def held_back_ms(self):
        """For each paced token, the time from the model to the client."""
        arrivals = [arrived for arrived, text in self.pieces for _ in text]
        ends = itertools.accumulate(map(len, self.job.tokens))
        return [
            (arrivals[n - 1] - sent) * 1000 for n, sent in zip(ends, self.job.sent, strict=True)
        ]


class Subject:
    """Something that runs a graph, in a folder of its own and with no data at first."""

    def __init__(self, lab, name, graphs):
        self.lab = lab
        self.name = name
        self.kind = KINDS[name]
        self.graphs = graphs
        self.folder = lab.new_folder(name)
        self.env = lab.environment(self.folder)
        self.process = self.postgres = self.database_url = None

    async def prepare(self):
        self.python = await self.lab.environments.python_of(self.kind.environment)
        shutil.copytree(PROJECT, self.folder, dirs_exist_ok=True)
        (self.folder / "data").mkdir()
        graphs = {name: f"./{name}_graph.py:graph" for name in self.graphs}
        config = json.dumps({"dependencies": ["."], "graphs": graphs})
        (self.folder / "langgraph.json").write_text(config, encoding="utf-8")
        if variable := self.kind.database_variable:
            self.postgres = self.lab.postgres()
            self.env[variable] = self.database_url = await self.postgres.create_database()

    def spawn(self, *arguments, env=None, **options):
        command, env = (self.python, *arguments), self.env | (env or {})
        return Process(command, self.folder / "log", cwd=self.folder, env=env, **options)

    async def run(self, *, stream=False, thread=None, **how):
        """Make one run, on a new thread unless one is given, and check its answer."""
        job = self.lab.model.job(**how)
        started = time.perf_counter()
        pieces = await self._answer(job, stream, thread)
        timing = Timing(job, started, time.perf_counter(), pieces)
        self.lab.model.check(job, "".join(text for _, text in pieces))
        return timing

    def database_cpu_seconds(self):
        return self.postgres.process.cpu_seconds() if self.postgres else 0

    async def discard(self):
        if self.process:
            await self.stop(grace_seconds=0)
        if self.database_url:
            await self.postgres.drop_database(self.database_url)
        shutil.rmtree(self.folder)


class Server(Subject):
    async def prepare(self):
        await super().prepare()
        if self.kind.workers > 1 and is_peer(self.name):
            # Its workers would race to create the tables, and one would fail.
            several, self.kind = self.kind, KINDS[self.kind.environment]
            await self.start()
            await self.stop()
            self.kind = several

    async def start(self, arguments=None, env=None):
        arguments = (arguments or self.kind.arguments).split()
        port, patience = free_port(), self.lab.sizes.patience_seconds
        self.client = Client(port, patience)
        address = ("--host", "127.0.0.1", "--port", port)
        started = time.perf_counter()
        self.process = self.spawn(*arguments, *address, env=env)
        await until_ready(self.process, lambda: self.client.get(self.kind.ready_path), patience)
        self.start_seconds = time.perf_counter() - started
        if self.kind.workers > 1:
            await until_ready(self.process, lambda: self._reach_every_worker(port), patience)
        self.process.check_on_loopback()

    async def _reach_every_worker(self, port):
        client = Client(port, self.client.patience_seconds)
        try:
            await asyncio.gather(*(client.get(self.kind.ready_path) for _ in range(16)))
            if self.process.count_connected(port) < self.kind.workers:
                raise Failure("a worker takes no connections")
        finally:
            client.close()

    async def stop(self, grace_seconds=30):
        self.client.close()
        await self.process.stop(grace_seconds)

    async def new_thread(self, **fields):
        return (await self.client.post("/threads", fields))["thread_id"]

    def order(self, text, **more):
        """The body that asks the first graph a question."""
        message = {"role": "user", "content": text}
        return {"assistant_id": self.graphs[0], "input": {"messages": [message]}, **more}

    async def stored_megabytes(self):
        """The size of its data. Stop it first, so that all is written."""
        if self.postgres:
            return await self.postgres.bytes_in(self.database_url) / 1e6
        files = (p for name in ("data", ".langgraph_api") for p in (self.folder / name).rglob("*"))
        return sum(path.stat().st_size for path in files if path.is_file()) / 1e6

    async def _answer(self, job, stream, thread):
        runs = f"/threads/{thread or await self.new_thread()}/runs"
        if stream:
            order = self.order(job.question, stream_mode=["messages-tuple"])
            return list(answer_pieces(await self.client.request("POST", f"{runs}/stream", order)))
        state = await self.client.post(f"{runs}/wait", self.order(job.question))
        if "messages" not in state:
            raise Failure(f"a run ended with {state}")
        return [(time.perf_counter(), state["messages"][-1]["content"])]


def answer_pieces(reply):
    for arrived, name, data in reply.events():
        if name == "error":
            raise Failure(f"a run ended with {data.decode()}")
        if name == "messages":
            message = orjson.loads(data)[0]
            if message["type"].lower().startswith("ai") and message["content"]:
                yield arrived, message["content"]


class Floor(Subject):
    """The graph alone. Its orders come through a pipe, which adds about 0.1 ms."""

    async def start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._waiting = {}
        self._lines = asyncio.StreamReader(limit=2**24)
        started = time.perf_counter()
        self.process = self.spawn(self.kind.arguments, self.graphs[0], **pipes)
        self._pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(self._lines), self.process.popen.stdout
        )
        is_ready = await self._lines.readline()
        self.start_seconds = time.perf_counter() - started
        self._reader = asyncio.create_task(self._read())
        if not is_ready:
            await self._reader
            self.process.check_alive()

    async def stop(self, grace_seconds=0):
        await self.process.stop(grace_seconds)
        self.process.popen.stdin.close()
        self._pipe.close()

    async def _answer(self, job, stream, thread):
        self.process.check_alive()
        self._waiting[job.number] = answered = asyncio.get_running_loop().create_future()
        order = {"number": job.number, "question": job.question, "stream": stream}
        self.process.popen.stdin.write(orjson.dumps(order) + b"\n")
        self.process.popen.stdin.flush()
        return await asyncio.wait_for(answered, self.lab.sizes.patience_seconds)

    async def _read(self):
        async for line in self._lines:
            reply = orjson.loads(line)
            if not (answered := self._waiting.pop(reply["number"])).done():
                answered.set_result(reply["pieces"])
        await asyncio.to_thread(self.process.popen.wait)
