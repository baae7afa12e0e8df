"""Published MCP servers, all loaded at once, each called through the agent."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from stepwell.settings import load_settings
from stepwell.tools.toolbox import load_toolbox
from tests.support.docs import ROOT
from tests.support.model import Reply
from tests.tools.conftest import find, play  # noqa: F401
from tests.tools.odd_server import configure

INSTALLED = ROOT / ".venv-checks"
ENTITY = {"name": "南京", "entityType": "city", "observations": ["On the Yangtze"]}
THOUGHT = {"thought": "Go.", "nextThoughtNeeded": False, "thoughtNumber": 1, "totalThoughts": 1}
NOON = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Shanghai"}
CALLS = {
    "files_read_file": ({"path": "a.txt"}, "长江"),
    "read_media_file": ({"path": "a.png"}, "[image left out: image/png, 3,000 bytes]"),
    "create_entities": ({"entities": [ENTITY]}, "On the Yangtze"),
    "sequentialthinking": (THOUGHT, "thoughtHistoryLength"),
    "get-sum": ({"a": 2, "b": 40}, "42"),
    "get-tiny-image": ({}, "[image attached]"),
    "get-structured-content": ({"location": "Chicago"}, "humidity"),
    "get-resource-links": ({"count": 1}, "demo://resource"),
    "get-resource-reference": ({"resourceType": "Blob"}, "This is a base64 blob"),
    "git_status": ({"repo_path": "."}, "a.txt"),
    "convert_time": (NOON, "T20:00:00+08:00"),
    "read_query": ({"query": "SELECT 6 * 7 AS n"}, "42"),
}


def node(name, *args, **more):
    return {"command": f"{INSTALLED}/mcp-node/node_modules/.bin/{name}", "args": args, **more}


def python(name, *args):
    return {"command": f"{INSTALLED}/{name}/bin/{name}", "args": args}


@pytest.fixture(autouse=True)
def servers(isolated, tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    Path("a.txt").write_text("长江", "utf-8")
    Path("a.png").write_bytes(b"PNG" * 1000)
    entries = {
        "files": node("mcp-server-filesystem", "."),
        "memory": node("mcp-server-memory", env={"MEMORY_FILE_PATH": f"{tmp_path}/memory.jsonl"}),
        "thinking": node("mcp-server-sequential-thinking"),
        "everything": node("mcp-server-everything"),
        "git": python("mcp-server-git"),
        "time": python("mcp-server-time"),
        "sqlite": python("mcp-server-sqlite", "--db-path", "a.db"),
    }
    Path("mcp.json").write_text(json.dumps({"mcpServers": entries}))
    monkeypatch.setenv("STEPWELL_MCP_CONFIG", "mcp.json")


@pytest.mark.parametrize(("window", "is_on_demand"), [("64000", False), ("8192", True)])
async def test_each_server_takes_a_call(play, model, monkeypatch, window, is_on_demand):  # noqa: F811
    monkeypatch.setenv("STEPWELL_CONTEXT_TOKENS", window)
    toolbox = await load_toolbox(load_settings())
    assert toolbox.withheld.keys() == {"search_places", "simulate-research-query"}
    results = await play("Go.", Reply(calls=[(name, args) for name, (args, _) in CALLS.items()]))
    assert {r.name: r.status for r in results} == dict.fromkeys(CALLS, "success")
    for result in results:
        assert CALLS[result.name][1] in result.content
        assert len(result.content) < 2_000
    sent = [each["function"]["name"] for each in model.bodies[0]["tools"]]
    assert ("find_tools" in sent) == is_on_demand


@contextlib.asynccontextmanager
async def listening(transport, port):
    command = [node("mcp-server-everything")["command"], transport]
    process = await asyncio.create_subprocess_exec(*command, env=os.environ | {"PORT": str(port)})
    try:
        while process.returncode is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            await asyncio.sleep(0.1)
        yield
    finally:
        process.kill()
        await process.wait()


@pytest.mark.parametrize(("transport", "path"), [("streamableHttp", "mcp"), ("sse", "sse")])
async def test_the_first_call_after_a_restart_works(monkeypatch, transport, path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    configure(monkeypatch, url=f"http://127.0.0.1:{port}/{path}")
    async with listening(transport, port):
        add = await find("get-sum")
        assert "3" in await add.ainvoke({"a": 1, "b": 2})
    async with listening(transport, port):
        assert "42" in await add.ainvoke({"a": 2, "b": 40})
