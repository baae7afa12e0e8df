"""What a receiver is sent by Stepwell and by `langgraph dev`, for each way that a run ends."""

import json

import httpx

from tests.support.loopback import Loopback
from tests.support.server import ServerProcess
from tests.support.waiting import wait_for

GRAPH = """
import asyncio
from typing import TypedDict
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

class State(TypedDict):
    do: str

async def act(state):
    if state["do"] == "fail":
        raise ValueError("no")
    if state["do"] == "ask":
        interrupt("which?")
    if state["do"] in ("interrupt", "rollback"):
        await asyncio.sleep(60)
    return {"do": "done"}

graph = StateGraph(State).add_node(act).add_edge(START, "act").compile()
"""
CONFIG = {
    "dependencies": ["."],
    "graphs": {"acting": "./acting.py:graph"},
    "webhooks": {
        "url": {"disable_loopback": False, "require_https": False},
        "headers": {"X-Token": "is ${{ env.LG_WEBHOOK_TOKEN }}"},
    },
}
UNSHARED = {"langsmith_session_name", "cancel_reason", "interrupts"}


def observe(http, receiver, action):
    receiver.requests.clear()
    thread = "/threads/" + http.post("/threads", json={}).json()["thread_id"]
    body = {"assistant_id": "acting", "input": {"do": action}, "webhook": receiver.url}
    run_id = http.post(f"{thread}/runs", json=body).json()["run_id"]
    if action in ("interrupt", "rollback"):
        wait_for(lambda: http.get(f"{thread}/state").json()["next"] == ["act"])
        http.post(f"{thread}/runs/{run_id}/cancel", params={"action": action})
    wait_for(lambda: receiver.requests)
    [request] = receiver.requests
    sent = request.json
    ending = sent["status"], sent["values"], sent.get("error", {}).get("error")
    return sent.keys() - UNSHARED, ending, request.headers["X-Token"]


def test_a_receiver_gets_the_same_from_both(langgraph_dev, tmp_path, monkeypatch):
    (tmp_path / "acting.py").write_text(GRAPH)
    (config := tmp_path / "langgraph.json").write_text(json.dumps(CONFIG))
    monkeypatch.setenv("LG_WEBHOOK_TOKEN", "hush")
    listed = {"STEPWELL_PRIVATE_HOSTS": "127.0.0.1"}
    with (
        Loopback(lambda _: {}) as receiver,
        ServerProcess(tmp_path, "--config", config, env=listed) as server,
        httpx.Client(base_url=server.url, timeout=30) as ours,
        httpx.Client(base_url=langgraph_dev(config), timeout=30) as theirs,
    ):
        for action in ("finish", "fail", "ask", "interrupt", "rollback"):
            assert observe(ours, receiver, action) == observe(theirs, receiver, action)
