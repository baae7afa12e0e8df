"""The examples of the manual and of /docs run as they are written."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from tests.api.conftest import connect
from tests.support.docs import examples
from tests.support.model import call
from tests.support.server import ServerProcess

PAGE = "docs/http-api.md"
GRAPH = """
from langgraph.graph import START, StateGraph

def greet(state, runtime):
    return {"user": runtime.server_info.user.identity}

graph = StateGraph(dict).add_node(greet).add_edge(START, "greet").compile()
"""


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_one_curl_returns_the_answer(serve, model):
    model.script = [call("calculate", expression="17% * 2340"), "397.8"]
    [command] = examples(PAGE, "bash")
    command = command.replace("2024", str(serve().base_url.port))
    reply = json.loads(subprocess.check_output([*shlex.split(command), "--noproxy", "*"]))
    assert (reply["answer"], reply["unsupported"]) == ("397.8", [])


def test_the_conversation_streams_and_approves(serve, model, capsys):
    note = Path("workspace/sum.txt")
    note.parent.mkdir()
    note.write_text("old")
    model.script = [call("write_file", path="sum.txt", content="6"), "Saved."]
    exec(examples(PAGE, "python")[0].replace("2024", str(serve().base_url.port)), {})
    assert (capsys.readouterr().out, note.read_text()) == ("Saved.\n", "6")


def test_the_mounted_app_answers_its_hosts_test_client(model):
    names = {}
    exec(examples(PAGE, "python")[1], names)
    with TestClient(names["app"]) as http:
        body = {"assistant_id": "agent", "input": {"messages": ["Hi"]}}
        assert http.post("/agents/runs/wait", json=body).json()["answer"] == "Hello."


def test_the_command_for_a_project_serves_the_config_with_a_login():
    Path("langgraph.json").write_text(*examples("docs/auth.md", "json"))
    Path("auth.py").write_text(*examples("docs/auth.md", "python"))
    Path("agent.py").write_text(GRAPH)
    program, command, *options = shlex.split(*examples("docs/your-project.md", "sh"))
    assert (program, command) == ("stepwell", "serve")
    with ServerProcess(Path.cwd(), *options) as server, connect(server.url) as http:
        body = {"assistant_id": "agent", "input": {"user": ""}}
        assert http.post("/runs/wait", json=body).status_code == 401
        http.headers["authorization"] = "Bearer anns-token"
        assert http.post("/runs/wait", json=body).json() == {"user": "ann"}


def test_every_route_is_described_and_its_example_is_accepted(serve, model):
    http = serve()
    description = http.get("/openapi.json").json()
    schemas, sent = description["components"]["schemas"], 0
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            assert operation["description"], (method, path)
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            name = body.get("schema", {}).get("$ref", "").rpartition("/")[2]
            if "{" not in path and "examples" in schemas.get(name, {}):
                http.request(method, path, json=schemas[name]["examples"][0]).raise_for_status()
                sent += 1
    assert sent >= 10
