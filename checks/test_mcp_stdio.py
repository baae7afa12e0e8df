"""`stepwell mcp` with a graph that prints."""

import json
import subprocess
import sys

NOISY = """
import atexit, os
from tests.adapters.graphs import Count, graph_of

print("noise")
atexit.register(print, "noise")

def node(state):
    print("noise")
    os.write(1, b"noise")
    return {"number": 2}

graph = graph_of(node, Count)
"""


def test_nothing_but_the_protocol_reaches_standard_output(tmp_path, request):
    (tmp_path / "noisy.py").write_text(NOISY)
    config = {
        "graphs": {"noisy": {"path": "./noisy.py:graph", "description": "Makes noise."}},
        "dependencies": [str(request.config.rootpath)],
    }
    (tmp_path / "langgraph.json").write_text(json.dumps(config))
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
        {"id": 3, "method": "tools/call", "params": {"name": "noisy", "arguments": {"input": {}}}},
    ]
    command = [sys.executable, "-m", "stepwell", "mcp", "--config", "langgraph.json"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, encoding="utf-8", **pipes) as process:
        process.stdin.writelines(json.dumps({"jsonrpc": "2.0"} | m) + "\n" for m in messages)
        process.stdin.flush()
        replies = [json.loads(process.stdout.readline()) for _ in range(3)]
        rest, errors = process.communicate()
    results = {reply["id"]: reply["result"] for reply in replies}
    assert results[2]["tools"][0]["description"] == "Makes noise."
    assert results[3]["structuredContent"]["answer"] == '{"number":2}'
    assert (process.returncode, rest, errors.count("noise")) == (0, "", 4)
