"""`stepwell serve` as a process, and the app inside someone else's."""

import contextlib
import subprocess
import sys

import pytest
from fastapi import FastAPI
from langgraph_sdk.client import SyncLangGraphClient

from stepwell.api import create_app
from tests.api.conftest import LOG, connect, say, until
from tests.api.crashing import CONFIG
from tests.support.model import Reply, call
from tests.support.server import PROJECT, ServerProcess, serving
from tests.support.waiting import wait_for

needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")


def started(folder):
    """The tag of each tool call that has started."""
    ledger = folder / "ledger.txt"
    return sorted(ledger.read_text().split()[::2]) if ledger.exists() else []


def refusal_of(*args):
    """The one line with which a start fails."""
    command = [sys.executable, "-m", "stepwell", "serve", *args]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    return line


def test_a_start_on_a_public_address_needs_keys():
    assert "STEPWELL_API_KEYS" in refusal_of("--host", "0.0.0.0", "--port", "0")


def test_the_log_points_out_an_unused_config_and_shows_a_chinese_name_as_it_is(tmp_path, model):
    (tmp_path / "langgraph.json").touch()
    with ServerProcess(tmp_path, env=model.env) as server, connect(server.url) as http:
        assert "--config langgraph.json" in server.output
        order = {"assistant_id": "agent", "input": say("Hi"), "if_not_exists": "create"}
        http.post("/threads/旅行/runs/wait", json=order)
        server.stop()
    assert 'thread_id="旅行"' in server.output


def test_a_kill_repeats_neither_a_finished_call_nor_a_side_effect(tmp_path, model):
    (tmp_path / "hold").touch()
    model.script = [Reply(calls=[("look", {"tag": "quick"}), ("pay", {"tag": "held"})]), "完成。"]
    env = model.env | {"STEPWELL_AUTO_APPROVE": "pay"}
    env |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    with (
        ServerProcess(tmp_path, "--config", CONFIG, env=env) as server,
        connect(server.url) as http,
    ):
        client = SyncLangGraphClient(http)
        options = {"stream_mode": ["updates", "values"], "if_not_exists": "create"}
        stream = client.runs.stream("t", "agent", input=say("付款"), **options)
        before = until(stream, lambda event: "execute_tool" in event.data)
        wait_for(lambda: "held" in started(tmp_path))
        server.kill()
        server.start()
        run = before[0].data["run_id"]
        after = list(client.runs.join_stream("t", run, last_event_id=before[-1].id))
        assert before + after == list(client.runs.join_stream("t", run))

    assert started(tmp_path) == ["held", "quick"]
    assert after[-1].data["answer"] == "完成。"
    results = {m["name"]: m["content"] for m in after[-1].data["messages"] if m["type"] == "tool"}
    assert "receipt" in results["look"]
    assert "unknown" in results["pay"]


@needs_signals
def test_sigterm_lets_a_running_run_finish_and_says_it_is_not_ready(tmp_path, model):
    (tmp_path / "hold").touch()
    model.script = [call("look", tag="held"), "Finished."]
    server = ServerProcess(tmp_path, "--config", CONFIG, env=model.env)
    with server, connect(server.url) as http:
        events = SyncLangGraphClient(http).runs.stream(None, "agent", input=say("Look"))
        next(events)
        wait_for(lambda: started(tmp_path))
        server.process.terminate()
        wait_for(lambda: http.get("/ready").status_code == 503)
        assert http.get("/ok").status_code == 200
        (tmp_path / "hold").unlink()
        assert list(events)[-1].data["answer"] == "Finished."
        assert server.wait() == 0
    assert "Traceback" not in server.output


@pytest.mark.parametrize("shares_lifespan", [True, False])
def test_the_app_works_mounted_in_another(monkeypatch, shares_lifespan):
    monkeypatch.setenv("STEPWELL_API_KEYS", "ann:key-of-ann")
    agents = create_app(config=PROJECT)
    host = FastAPI(lifespan=agents.lifespan if shares_lifespan else None)
    host.post("/own")(lambda: "untouched")
    host.mount("/agents", agents)
    for turn in (1, 2):
        with contextlib.ExitStack() as stack:
            url = stack.enter_context(serving(host))
            http = stack.enter_context(connect(f"{url}/agents"))
            assert http.post(f"{url}/own", content="no JSON").json() == "untouched"
            assert [http.get(path).status_code for path in ("/ok", "/metrics")] == [200, 401]
            assert "/agents/openapi.json" in http.get("/docs").text
            http.headers["x-api-key"] = "key-of-ann"
            body = {"assistant_id": "steps", "input": LOG, "if_not_exists": "create"}
            response = http.post("/threads/t/runs/wait", json=body)
            assert response.json() == {"log": ["x", "plain", "second"] * turn}
            assert http.get(response.headers["location"]).json() == response.json()
