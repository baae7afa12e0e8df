"""`serve --workers 2`. checks/test_workers.py runs these on PostgreSQL too, and has slower ones."""

import contextlib
import json
import os
import re
import signal
import sys
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import httpx
import psutil
import pytest
from langgraph_sdk.client import SyncLangGraphClient

from stepwell.cli.app import run
from tests.api.conftest import HANG, LOG, connect, say, until
from tests.support.loopback import Loopback
from tests.support.server import ServerProcess
from tests.support.waiting import wait_for

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no workers")

CONFIG = Path(__file__).with_name("workers_project") / "langgraph.json"
KEPT_OPEN = httpx.Limits(keepalive_expiry=None)


def two_workers(folder, **env):
    env = {"STEPWELL_DRAIN_SECONDS": "20", "STEPWELL_PRIVATE_HOSTS": "127.0.0.1"} | env
    return ServerProcess(folder, "--config", CONFIG, "--workers", 2, env=env)


class Visitor(SyncLangGraphClient):
    """A client whose one connection stays with one worker."""

    def __init__(self, http):
        super().__init__(http)
        self.raw = http
        self.pid = http.get("/pid").json()


@contextlib.contextmanager
def one_at_each(server):
    found = {}

    def has_both():
        http = connect(server.url, headers={"Authorization": "ann"}, limits=KEPT_OPEN)
        visitor = Visitor(stack.enter_context(http))
        found[visitor.pid] = visitor
        return len(found) == 2

    with contextlib.ExitStack() as stack:
        wait_for(has_both)
        yield list(found.values())


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with two_workers(tmp_path_factory.mktemp("workers")) as server:
        yield server


@pytest.fixture
def server(shared):
    if shared.process.poll() is not None:
        shared.lines.clear()
        shared.start()
    return shared


@pytest.fixture
def both(server):
    with one_at_each(server) as visitors:
        yield visitors


def start(visitor, graph, **options):
    thread = visitor.threads.create()["thread_id"]
    return thread, visitor.runs.create(thread, graph, **options)["run_id"]


def start_held(visitor, gate):
    """A run under way in the visitor's worker. One that is slow to claim it may lose it."""
    with connect(visitor.raw.base_url, headers=visitor.raw.headers) as http:
        for _ in range(3):
            ids = start(visitor, "where", input={"gate": str(gate)}, stream_mode=["custom"])
            events = SyncLangGraphClient(http).runs.join_stream(*ids, last_event_id="-1")
            if until(events, lambda event: event.event == "custom")[-1].data["pid"] == visitor.pid:
                return ids
            visitor.runs.cancel(*ids, wait=True)
    raise AssertionError("No run stayed in the worker that took it.")


def finished_runs(visitor):
    counts = re.findall(r"stepwell_run_seconds_count\S* (\S+)", visitor.raw.get("/metrics").text)
    return sum(map(float, counts))


def test_the_server_is_announced_once_and_its_supervisor_loads_no_project(server):
    assert server.output.count("Serving on") == 1
    supervisor = psutil.Process(server.process.pid)
    largest = max(child.memory_info().rss for child in supervisor.children())
    assert supervisor.memory_info().rss < largest / 2


def test_connections_that_stay_open_are_spread(server):
    """A worker that gets no processor is passed over, and makes up for that afterwards."""
    pids = Counter()
    with contextlib.ExitStack() as stack:
        while pids.total() < 20 or max(pids.values()) > 0.75 * pids.total():
            assert pids.total() < 300, pids
            pids[stack.enter_context(connect(server.url)).get("/pid").json()] += 1


def test_a_run_stays_where_it_was_taken_and_the_other_worker_follows_it(both, tmp_path):
    taker, other = both
    gate = tmp_path / "gate"
    thread, run_id = start_held(taker, gate)
    seen = []
    for event in other.runs.join_stream(thread, run_id, last_event_id="-1"):
        seen.append(event.data)
        if event.event == "custom":
            gate.touch()
    assert {"pid": taker.pid} in seen
    assert other.runs.join(thread, run_id)["pid"] == taker.pid


def test_the_other_worker_approves_and_cancels(both):
    taker, other = both
    thread, run_id = start(taker, "asking", input=LOG)
    assert "__interrupt__" in other.runs.join(thread, run_id)
    assert other.runs.wait(thread, "asking", command={"resume": "yes"})["log"][2] == "yes"
    assert taker.threads.get_state(thread)["values"]["log"][-1] == "second"
    thread, run_id = start(taker, "slow", input=HANG)
    wait_for(lambda: other.runs.get(thread, run_id)["status"] == "running")
    other.runs.cancel(thread, run_id, wait=True)
    assert taker.runs.get(thread, run_id)["status"] == "interrupted"


def test_what_one_worker_changes_the_other_shows_at_once(both):
    assistant = both[0].assistants.create("chat")["assistant_id"]
    for number, (writer, reader) in enumerate([both, both[::-1], both]):
        writer.assistants.update(assistant, name=f"v{number}")
        writer.store.put_item(["notes"], "last", {"number": number})
        assert reader.assistants.get(assistant)["name"] == f"v{number}"
        assert reader.store.get_item(["notes"], "last")["value"] == {"number": number}
    thread = both[0].threads.create()["thread_id"]
    for turn, visitor in enumerate([*both, *both], 1):
        assert len(visitor.runs.wait(thread, "chat", input=say("hi"))["messages"]) == 4 * turn
    for visitor in both:
        reply = visitor.raw.get(f"/threads/{thread}", headers={"Authorization": "bob"})
        assert reply.status_code == 404


def test_edits_that_reach_both_workers_at_once_are_all_kept(both):
    thread = both[0].threads.create()["thread_id"]
    both[0].runs.wait(thread, "storing", input={"log": []})

    def edit(visitor):
        for _ in range(5):
            visitor.threads.update_state(thread, {"log": [str(visitor.pid)]})

    with ThreadPoolExecutor() as pool:
        list(pool.map(edit, both))
    assert len(both[0].threads.get_state(thread)["values"]["log"]) == 11


def test_the_event_protocol_and_mcp_need_no_stickiness(both):
    taker, other = both
    path = f"/threads/{uuid.uuid4()}"
    with other.raw.stream("POST", f"{path}/stream/events", json={"channels": ["values"]}) as events:
        params = {"assistant_id": "where", "input": {"pid": 0}}
        taker.raw.post(f"{path}/commands", json={"id": 1, "method": "run.start", "params": params})
        assert any(re.search(r'"pid":[1-9]', line) for line in events.iter_lines())
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    accept = {"Accept": "application/json, text/event-stream"}
    assert '"where"' in taker.raw.post("/mcp", json=call, headers=accept).text


def test_a_cron_and_its_webhook_act_once_a_tick(both):
    with Loopback(lambda request: b"") as receiver:
        order = {"schedule": "* * * * * *", "input": {}, "webhook": receiver.url}
        cron = both[0].crons.create("where", **order)
        wait_for(lambda: len(receiver.requests) >= 2)
        both[1].crons.delete(cron["cron_id"])
    # A tick may be late, so what counts is that no run was made before its own tick.
    first = datetime.fromisoformat(cron["next_run_date"])
    made = sorted(datetime.fromisoformat(each.json["created_at"]) for each in receiver.requests)
    assert all(moment >= first + timedelta(seconds=n) for n, moment in enumerate(made))


def test_the_metrics_of_either_worker_cover_both(both):
    before = finished_runs(both[0])
    for visitor in both:
        visitor.runs.wait(None, "where", input={})
    for visitor in both:
        wait_for(lambda visitor=visitor: finished_runs(visitor) >= before + 2)
    assert both[0].raw.get("/metrics").text.count("process_cpu_seconds_total{worker=") == 2


def test_a_dead_workers_run_resumes_and_the_worker_is_replaced(server, both, tmp_path):
    taker, other = both
    gate = tmp_path / "gate"
    thread, run_id = start_held(taker, gate)
    counted = finished_runs(other)
    os.kill(taker.pid, signal.SIGKILL)
    gate.touch()
    assert other.runs.join(thread, run_id)["pid"] != taker.pid
    wait_for(lambda: "A worker was replaced." in server.output)
    with one_at_each(server) as now:
        wait_for(lambda: min(map(finished_runs, now)) > counted)
    assert "Traceback" not in server.output


def test_ctrl_c_lets_every_workers_run_finish_and_leaves_no_process(server, both, tmp_path):
    gate = tmp_path / "gate"
    runs = [(visitor, *start_held(visitor, gate)) for visitor in both]
    family = [supervisor := psutil.Process(server.process.pid), *supervisor.children()]
    for process in family:
        process.send_signal(signal.SIGINT)
    for visitor in both:
        wait_for(lambda visitor=visitor: visitor.raw.get("/ready").status_code == 503)
    with contextlib.ExitStack() as stack:
        joins = [
            stack.enter_context(visitor.raw.stream("GET", f"/threads/{thread}/runs/{run_id}/join"))
            for visitor, thread, run_id in runs
        ]
        gate.touch()
        assert [json.loads(join.read())["pid"] for join in joins] == [each.pid for each in both]
    assert server.wait() == 0
    wait_for(lambda: not any(map(is_alive, family)))
    assert "Traceback" not in server.output


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_bad_setting_is_reported_once_with_its_exit_code(tmp_path):
    server = two_workers(tmp_path, STEPWELL_MAX_STEPS="many")
    with pytest.raises(RuntimeError, match="exited with 2"):
        server.start()
    [line] = server.lines
    assert line.startswith("Error: STEPWELL_MAX_STEPS")


@pytest.mark.parametrize("arguments", ["--workers 2 --reload", "--workers 0"])
def test_a_wrong_use_is_refused(arguments, capsys):
    assert run(["serve", "--port", "0", *arguments.split()]) == 2
    assert "--workers" in capsys.readouterr().err
