"""`serve --workers`: the quick tests again on PostgreSQL, and those that need a server each."""

import gzip
import json
import os
import signal
import socket
import sqlite3
import time
from contextlib import closing

import psutil
import pytest

from tests.api.conftest import HANG, connect, say
from tests.api.test_workers import *  # noqa: F403
from tests.api.test_workers import is_alive, one_at_each, start, two_workers
from tests.local.conftest import small_model_home  # noqa: F401
from tests.support.docs import ROOT
from tests.support.server import ServerProcess
from tests.support.waiting import wait_for

pytestmark = pytest.mark.timeout(600)

GRAPH = """
from langgraph.graph import START, StateGraph
graph = StateGraph(dict).add_node("node", lambda state: state).add_edge(START, "node").compile()
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory, postgres):
    # A dead worker's runs must not wait for this.
    env = {
        "STEPWELL_WORKER_TIMEOUT_SECONDS": "900",
        "STEPWELL_DATABASE_URL": postgres.new_database(),
    }
    with two_workers(tmp_path_factory.mktemp("workers"), **env) as server:
        yield server


def family(server, word=""):
    children = filter(is_alive, psutil.Process(server.process.pid).children(recursive=True))
    return [child for child in children if word in " ".join(child.cmdline())]


def own_project(folder, code):
    (folder / "graph.py").write_text(code)
    (folder / "langgraph.json").write_text(json.dumps({"graphs": {"own": "./graph.py:graph"}}))
    return ServerProcess(folder, "--config", "langgraph.json", "--workers", 2)


@pytest.mark.parametrize(
    ("code", "exit_code", "words"),
    [("import absent", 2, "absent"), ("import os; os._exit(7)", 1, "died with code 7")],
)
def test_a_broken_project_fails_once(tmp_path, code, exit_code, words):
    server = own_project(tmp_path, code)
    with pytest.raises(RuntimeError, match=f"exited with {exit_code}"):
        server.start()
    [line] = server.lines
    assert words in line


def test_a_project_that_breaks_later_is_served_for_as_long_as_a_worker_lives(tmp_path):
    with own_project(tmp_path, GRAPH) as server, connect(server.url) as http:
        first, second = family(server, "multiprocessing-fork")
        (tmp_path / "graph.py").write_text("import absent")
        first.kill()
        wait_for(lambda: "absent" in server.output)
        assert http.post("/runs/wait", json={"assistant_id": "own", "input": {"a": 1}}).json()["a"]
        second.kill()
        assert server.wait() == 2


@pytest.mark.parametrize("signals", [[signal.SIGKILL], [signal.SIGTERM, signal.SIGTERM]])
def test_a_supervisor_that_ends_at_once_leaves_nothing_and_its_runs_resume(tmp_path, signals):
    (scratch := tmp_path / "scratch").mkdir()
    with two_workers(tmp_path, TMPDIR=str(scratch)) as server:
        with one_at_each(server) as (visitor, _):
            thread, run_id = start(visitor, "slow", input=HANG)
            wait_for(lambda: visitor.runs.get(thread, run_id)["status"] == "running")
        children = family(server)
        for number in signals:
            server.process.send_signal(number)
            time.sleep(0.5)
        server.process.wait(10)
        wait_for(lambda: not any(map(is_alive, children)))
        socket.create_server(("127.0.0.1", server.port)).close()
        with one_at_each(server.start()) as (visitor, _):
            visitor.runs.cancel(thread, run_id, wait=True)
        assert server.stop() == 0
        assert not list(scratch.iterdir())


def test_a_frozen_worker_holds_up_no_connection_and_is_replaced(tmp_path):
    with two_workers(tmp_path, STEPWELL_WORKER_TIMEOUT_SECONDS="3") as server:
        with one_at_each(server) as (frozen, other):
            os.kill(frozen.pid, signal.SIGSTOP)
            with connect(server.url) as first, connect(server.url) as second:
                assert first.get("/pid").json() == second.get("/pid").json() == other.pid
            assert psutil.Process(frozen.pid).status() == psutil.STATUS_STOPPED
        wait_for(lambda: "A worker was replaced." in server.output)


def test_four_workers_open_a_database_of_format_1(tmp_path, model):
    (tmp_path / "home").mkdir()
    file = tmp_path / "home" / "stepwell.db"
    file.write_bytes(gzip.decompress((ROOT / "tests/runs/format_1/stepwell.db.gz").read_bytes()))
    with ServerProcess(tmp_path, "--workers", 4, env=model.env) as server:
        with connect(server.url) as http:
            assert http.post("/threads/search", json={}).json()
        assert server.stop() == 0
    assert "Traceback" not in server.output
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("SELECT version FROM migrations").fetchall() == [(1,), (2,)]


def test_the_workers_share_one_embedded_model_that_outlives_them(tmp_path, small_model_home):  # noqa: F811
    env = {
        "STEPWELL_MODEL": str(next(small_model_home.glob("models/*.gguf"))),
        "STEPWELL_TOOLS": "none",
        "STEPWELL_LOCAL_THREADS": "1",
        "STEPWELL_MAX_OUTPUT_TOKENS": "200",
    }

    def ask(http):
        order = {"assistant_id": "agent", "input": say("What is the capital of France?")}
        assert http.post("/runs/wait", json=order, timeout=300).json()["usage"]["output_tokens"]

    def served_by(http):
        port = http.get("/ok").extensions["network_stream"].get_extra_info("client_addr")[1]
        workers = family(server, "multiprocessing-fork")
        return next(w for w in workers for c in w.net_connections() if c.raddr[1:] == (port,))

    with ServerProcess(tmp_path, "--workers", 2, env=env) as server:
        with connect(server.url) as first, connect(server.url) as second:
            asker, other = served_by(first), served_by(second)
            assert asker != other
            ask(first)
            [engine] = family(server, "stepwell.local.server")
            asker.kill()
            ask(second)
        assert family(server, "stepwell.local.server") == [engine]
        assert server.stop() == 0
    assert not is_alive(engine)
    assert list((tmp_path / "home").glob("prompt-cache/*.prompt"))
