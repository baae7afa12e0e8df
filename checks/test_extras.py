"""A server that has not been asked for MCP, or that lacks the extras."""

import json
import subprocess
import sys

WITHOUT_EXTRAS = """
import json, sys
import httpx2
from stepwell.api import create_app
from stepwell.cli.app import run
from tests.support.server import serving

with serving(create_app()) as url:
    assert httpx2.get(url + "/v1/models").is_success
    loaded = sorted({"mcp", "mcp_types", "agentcp"} & sys.modules.keys())
    sys.modules.update(mcp=None, agentcp=None)
    reply = httpx2.post(url + "/mcp", json={})
print(json.dumps([loaded, reply.status_code, reply.json(), run(["mcp"]), run(["agentcp"])]))
"""


def test_extras_are_not_loaded_until_used_and_are_named_when_missing(request, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    done = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    loaded, status, body, *codes = json.loads(done.stdout)
    assert (loaded, status, codes) == ([], 501, [2, 2])
    assert "stepwell[mcp]" in body["detail"]
    assert "stepwell[mcp]" in done.stderr and "stepwell[agentcp]" in done.stderr
