"""`stepwell serve --reload`."""

import sys
from pathlib import Path

import psutil
import pytest

from tests.api.conftest import connect
from tests.support.server import ServerProcess
from tests.support.waiting import wait_for

GRAPH = """
import asyncio, operator, pathlib
from typing import Annotated, TypedDict
from langgraph.graph import START, StateGraph

class State(TypedDict):
    log: Annotated[list, operator.add]

async def first(state):
    return {"log": ["VERSION"]}

async def second(state):
    pathlib.Path("started").touch()
    await asyncio.sleep(600 if "VERSION" == "old" else 0)
    return {"log": ["VERSION"]}

graph = StateGraph(State).add_sequence([first, second]).add_edge(START, "first")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
def test_a_run_outlasts_a_syntax_error_and_goes_on_with_the_new_code(tmp_path):
    Path("langgraph.json").write_text('{"graphs": {"g": "./graph.py:graph"}}')
    Path("graph.py").write_text(GRAPH.replace("VERSION", "old"))
    server = ServerProcess(Path.cwd(), "--config", "langgraph.json", "--reload")
    with server, connect(server.url, headers={"Connection": "close"}) as http:
        body = {"assistant_id": "g", "input": {"log": []}, "if_not_exists": "create"}
        run = http.post("/threads/t/runs", json=body).json()["run_id"]
        wait_for(Path("started").exists)
        Path("graph.py").write_text("def graph(:")
        wait_for(lambda: "fix line 1" in server.output)
        assert http.get("/ok").status_code == 503
        Path("graph.py").write_text(GRAPH.replace("VERSION", "newer"))
        wait_for(lambda: server.output.count("Serving on") == 2)
        assert http.get(f"/threads/t/runs/{run}/join").json() == {"log": ["old", "newer"]}
        child = max(psutil.Process(server.process.pid).children(), key=psutil.Process.create_time)
        assert server.stop() == 0 and not child.is_running()
