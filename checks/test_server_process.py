"""`stepwell serve` as a process: starts that fail, and what outlasts a stop or a kill."""

import json
import socket

import httpx
import pytest
from langgraph_sdk import get_sync_client

from tests.api.conftest import HANG, connect, say
from tests.api.events.client import Talk, said
from tests.api.test_serve import needs_signals, refusal_of
from tests.support.model import call
from tests.support.server import PROJECT, ServerProcess
from tests.support.waiting import wait_for


@pytest.mark.parametrize(
    ("args", "cure"),
    [
        (["--port", "{busy}"], "is in use"),
        (["--port", "0", "--config", "langgraph.json"], "encryption"),
        (["--port", "0", "--no-worker"], "PostgreSQL"),
    ],
)
def test_a_start_that_cannot_work_ends_in_one_sentence(tmp_path, args, cure):
    (tmp_path / "langgraph.json").write_text(
        '{"graphs": {"a": "a:b"}, "encryption": {"path": "c"}}'
    )
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert cure in refusal_of(*(arg.format(busy=busy.getsockname()[1]) for arg in args))


@needs_signals
def test_a_run_that_outlasts_the_drain_is_not_reported_as_ended(tmp_path):
    env = {"STEPWELL_DRAIN_SECONDS": "0.1", "STEPWELL_LOG_FORMAT": "json"}
    server = ServerProcess(tmp_path, "--config", PROJECT, env=env)
    with server, connect(server.url) as http:
        body = {"assistant_id": "slow", "input": HANG, "on_disconnect": "cancel"}
        with http.stream("POST", "/runs/wait", json=body) as waiting:
            assert server.stop() == 0
            with pytest.raises(httpx.RemoteProtocolError):
                waiting.read()
        server.start()
        assert http.get(waiting.headers["content-location"]).json()["status"] in (
            "pending",
            "running",
        )
    assert "ERROR" not in {json.loads(line)["level"].upper() for line in server.lines}


def test_events_and_a_waiting_question_survive_a_crash(tmp_path):
    with ServerProcess(tmp_path, "--config", PROJECT) as server, connect(server.url) as http:
        talk = Talk(http)
        events = talk.run("nested")
        server.kill()
        server.start()
        assert talk.read() == events
        [asked] = said(events, "input.requested")
        reply = talk.send("input.respond", interrupt_id=asked["interrupt_id"], response="yes")
        assert "yes" in said(talk.events_of(reply), "values", [])[-1]["log"]


TOOL = '''
import time
from langgraph.types import interrupt

def pay(to: str) -> str:
    """Pays, and then hangs if the amount is `slow`."""
    amount = interrupt("How much?")
    with open("ledger.txt", "a") as ledger:
        ledger.write(f"{amount} ")
    time.sleep(60 * (amount == "slow"))
    return f"paid {amount}"
'''


def test_it_goes_on_after_a_restart_and_is_not_repeated_after_a_crash(model, tmp_path):
    (tmp_path / "paying.py").write_text(TOOL)
    ledger = tmp_path / "ledger.txt"
    model.script = [call("pay", to="Ann"), call("pay", to="Bob"), "Done."]
    env = model.env | {"STEPWELL_EXTRA_TOOLS": "paying.py:pay"}
    with (
        ServerProcess(tmp_path, env=env) as server,
        get_sync_client(url=server.url, api_key=None) as client,
    ):
        for thread in ("quick", "slow"):
            client.runs.wait(thread, "agent", input=say("Pay"), if_not_exists="create")
            paused = client.runs.wait(thread, "agent", command={"resume": "approve"})
            assert paused["__interrupt__"][0]["value"] == "How much?"
        run = client.runs.create("slow", "agent", command={"resume": "slow"})
        wait_for(lambda: ledger.exists() and ledger.read_text())
        server.kill()
        server.start()
        quick = client.runs.wait("quick", "agent", command={"resume": "5"})
        assert quick["messages"][2]["content"] == "paid 5"
        slow = client.runs.join("slow", run["run_id"])
        assert "outcome is unknown" in slow["messages"][2]["content"]
    assert ledger.read_text() == "slow 5 "
