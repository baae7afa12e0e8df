"""Two workers and two keys, under default limits. checks/test_load.py has the full sizes."""

import contextlib
import itertools
import json
import shutil
import threading
from collections import Counter

import pytest

from tests.api.conftest import say
from tests.load.steps import CONFIG, MEGABYTE, Client, noise
from tests.support.capped import CappedServer
from tests.support.loopback import Loopback, Response
from tests.support.model import SSE, ModelServer, call
from tests.support.waiting import wait_for

KEYS = {"ann": "a" * 32, "bo": "b" * 32}


@contextlib.contextmanager
def two_workers(folder, **env):
    env |= {
        "STEPWELL_API_KEYS": ",".join(map(":".join, KEYS.items())),
        "STEPWELL_PRIVATE_HOSTS": "127.0.0.1",
        "STEPWELL_AUTO_APPROVE": "run_shell",
    }
    with ModelServer("6") as model:
        server = CappedServer(folder, "--config", CONFIG, "--workers", 2, env=env | model.env)
        server.model = model
        with server:
            yield server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with two_workers(tmp_path_factory.mktemp("shared")) as server:
        yield server


@pytest.fixture
def ann(server):
    with Client(server) as client:
        client.headers["x-api-key"] = KEYS["ann"]
        yield client


@pytest.fixture
def gate(tmp_path):
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()


def ask(client, *script, key="ann"):
    client.server.model.script = list(script)
    order = {"assistant_id": "agent", "input": say("3+3")}
    return client.post("/runs/wait", json=order, headers={"x-api-key": KEYS[key]}).json()


def start_many(client, count, graph, given):
    order = {"assistant_id": graph, "input": given}
    for start in range(0, count, 100):
        client.post("/runs/batch", json=[order] * min(100, count - start)).raise_for_status()


def test_a_model_that_never_stops_is_cut_off(ann):
    chunk = json.dumps({"choices": [{"delta": {"content": "and so on " * 3000}}]})
    endless = Response(itertools.repeat(f"data: {chunk}\n\n".encode()), headers=SSE)
    state = ask(ann, endless)
    assert state["stop_reason"] == "truncated"
    assert len(state["answer"]) <= 2**20


def test_one_key_s_sleeping_nodes_leave_threads_for_another(ann, gate):
    start_many(ann, 70, "sleep", {"gate": str(gate)})
    order = {"assistant_id": "keep", "input": {"document": "Mine."}}
    reply = ann.post("/runs/wait", json=order, headers={"x-api-key": KEYS["bo"]})
    assert reply.json()["document"] == "Mine."
    assert ask(ann, "6", key="bo")["answer"] == "6"


def test_runs_that_one_worker_takes_are_shared_by_load(ann, gate, least=24):
    """A worker that was lately busy or slow is spared for a while, so runs come until that ends."""
    order = {"assistant_id": "wait", "input": {"gate": str(gate)}}
    claimed = "SELECT worker FROM runs WHERE graph_id = 'wait' AND stage = 'claimed'"
    runs, busiest = [], 0
    while len(runs) < least or busiest > 0.7 * len(runs):
        assert len(runs) < 500, f"One worker kept {busiest} runs."
        runs.append(ann.post(f"/threads/{ann.new_thread()}/runs", json=order))
        wait_for(lambda: len(ann.select(claimed)) == len(runs))
        busiest = max(Counter(ann.select(claimed)).values())
    gate.touch()
    ends = (ann.get(f"{run.headers['Content-Location']}/join").json() for run in runs)
    assert max(Counter(end["pid"] for end in ends).values()) == busiest


def test_a_command_that_takes_all_processes_is_stopped(ann):
    command = "for i in {1..400}; do sleep 50 & done; wait"
    state = ask(ann, call("run_shell", command=command), "Stopped.")
    assert "STEPWELL_SHELL_PROCESSES" in state["messages"][-2]["content"]


def test_large_webhooks_wait_in_the_database_and_not_in_memory(ann):
    count, is_open = 12, threading.Event()
    with Loopback(lambda _: is_open.wait(120) and {}) as receiver:
        order = {"assistant_id": "keep", "input": {"document": noise(2 * MEGABYTE)}}
        for _ in range(count):
            ann.digest("POST", "/runs/wait", order | {"webhook": receiver.url})
        at_once = len(receiver.requests)
        is_open.set()
        wait_for(lambda: len(receiver.requests) >= count)
    assert at_once <= 4
    assert receiver.requests[-1].json["values"]["document"] == order["input"]["document"]


def test_a_home_in_use_can_be_copied(server, tmp_path):
    home = server.folder / "home"
    shutil.copytree(home, tmp_path / "copy")
    assert all(path.is_file() or path.is_dir() for path in home.rglob("*"))
