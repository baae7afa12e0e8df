"""Two servers and two workers on one PostgreSQL, with kills, freezes and a database restart.

The long version: FAULT_RUNS=500 FAULT_COUNT=24 pytest tests/runs/test_faults.py -s --timeout 900
"""

import asyncio
import json
import os
import random
import signal
import socket
from collections import Counter
from contextlib import suppress

import httpx2

from stepwell.api import create_app
from stepwell.api.server import bind, run
from tests.runs.graphs import GRAPHS
from tests.runs.processes import kill, needs_signals
from tests.runs.steps import ledger, select, until

RUNS = int(os.environ.get("FAULT_RUNS", "60"))
FAULTS = int(os.environ.get("FAULT_COUNT", "4"))
SEED = int(os.environ.get("FAULT_SEED", "7"))
RUNS_A_THREAD = 10
TIMEOUT_SECONDS = 2


def serve(port):
    app = create_app(graphs=GRAPHS)
    with bind("127.0.0.1", port) as listener:
        run(app, listener, lambda: None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cluster:
    def __init__(self, children, postgres):
        self.children, self.postgres, self.random = children, postgres, random.Random(SEED)
        self.ports = [free_port(), free_port()]
        self.members = [self.start(place) for place in range(4)]
        self.done = []

    def start(self, place):
        return self.children.call(serve, self.ports[place]) if place < 2 else self.children.start()

    def url(self, path):
        return f"http://127.0.0.1:{self.random.choice(self.ports)}{path}"

    async def suffer(self):
        faults = [("kill", "freeze")[number % 2] for number in range(FAULTS - 1)]
        faults.insert(FAULTS // 2, "restart")
        await until(ledger)
        for fault in faults:
            await asyncio.sleep(self.random.uniform(0.1, 0.8))
            await self.inflict(fault, self.random.randrange(4))
            self.done.append(fault)

    async def inflict(self, fault, place):
        if fault == "kill":
            kill(self.members[place])
            self.members[place] = self.start(place)
        elif fault == "freeze":
            os.kill(self.members[place].pid, signal.SIGSTOP)
            await asyncio.sleep(TIMEOUT_SECONDS * 1.5)
            os.kill(self.members[place].pid, signal.SIGCONT)
        else:
            await asyncio.to_thread(self.postgres.stop)
            await asyncio.to_thread(self.postgres.start)


class Client:
    """Sends one thread's runs, and follows each through whichever server answers."""

    def __init__(self, http, cluster, number):
        self.http, self.cluster = http, cluster
        self.path = f"/threads/00000000-0000-4000-8000-{number:012}/runs"
        self.number, self.tries = number, 0
        self.acknowledged = {}
        self.starts_when_done = {}

    async def send(self):
        while True:
            self.tries += 1
            name = f"{self.number}.{self.tries}"
            body = {
                "assistant_id": "work",
                "input": {"calls": [f"quick-{name}", f"nap-{name}"]},
                "stream_mode": ["updates"],
                "if_not_exists": "create",
            }
            with suppress(httpx2.TransportError):
                reply = await self.http.post(self.cluster.url(self.path), json=body)
                if reply.status_code != 503:
                    self.acknowledged[reply.raise_for_status().json()["run_id"]] = name
                    return reply.json()["run_id"]
            await asyncio.sleep(0.1)

    async def follow(self, run_id):
        events = []
        while not events or "close" not in events[-1][1]:
            after = {"Last-Event-ID": events[-1][0] if events else "-1"}
            url = self.cluster.url(f"{self.path}/{run_id}/stream")
            with suppress(httpx2.TransportError):
                async with self.http.stream("GET", url, headers=after) as reply:
                    await self.read(reply, events)
            await asyncio.sleep(0.05)
        assert [event[0] for event in events] == ["1", "2", "3", "4", "5"]

    async def read(self, reply, events):
        fields = {}
        async for line in reply.aiter_lines():
            key, _, value = line.partition(": ")
            fields[key] = value
            if not line and "id" in fields:
                data = json.loads(fields["data"])
                events.append((fields["id"], data))
                for name in data.get("call", {}).get("log", ()):
                    # The call is finished for good: it may never start again.
                    self.starts_when_done[name] = ledger().count(f"start {name}")
            fields = fields if line else {}

    async def work(self, pause_seconds):
        for _ in range(RUNS_A_THREAD // 2):
            pair = [await self.send(), await self.send()]
            await asyncio.gather(*map(self.follow, pair))
            await asyncio.sleep(self.cluster.random.uniform(0, 2 * pause_seconds))


@needs_signals
async def test_every_acknowledged_run_finishes_once_and_in_order(postgres, children, monkeypatch):
    monkeypatch.setenv("STEPWELL_DATABASE_URL", postgres.new_database())
    monkeypatch.setenv("STEPWELL_WORKER_TIMEOUT_SECONDS", str(TIMEOUT_SECONDS))
    cluster = Cluster(children, postgres)
    async with httpx2.AsyncClient(timeout=30, trust_env=False) as http:
        clients = [Client(http, cluster, number) for number in range(RUNS // RUNS_A_THREAD)]
        await asyncio.gather(cluster.suffer(), *(client.work(FAULTS / 10) for client in clients))
        await until(lambda: select("SELECT count(*) FROM runs WHERE stage IS NOT NULL") == [(0,)])
        starts = Counter(ledger())
        for client in clients:
            await check_thread(http, cluster, client, starts)
    assert select("SELECT DISTINCT status FROM runs") == [("success",)]
    [(total, moved)] = select("SELECT count(*), count(*) FILTER (WHERE attempt > 1) FROM runs")
    print(f"{total} runs, {moved} taken over, after {dict(Counter(cluster.done))}")


async def check_thread(http, cluster, client, starts):
    reply = None
    while reply is None:
        with suppress(httpx2.TransportError):
            reply = await http.get(cluster.url(client.path.removesuffix("/runs")))
    log = reply.json()["values"]["log"]
    names = [entry.removeprefix("quick-") for entry in log[::3]]
    assert log == [entry for name in names for entry in (f"quick-{name}", f"nap-{name}", "closed")]
    assert len(names) == len(set(names))
    sent = list(client.acknowledged.values())
    assert [name for name in names if name in sent] == sent and len(sent) == RUNS_A_THREAD
    assert {
        name: starts[f"start {name}"] for name in client.starts_when_done
    } == client.starts_when_done
