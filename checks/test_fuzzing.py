"""Schemathesis writes requests from our own OpenAPI description. None may give a 500."""

import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from tests.support.docs import ROOT
from tests.support.server import ServerProcess

SCHEMATHESIS = Path(sys.executable).with_name("schemathesis")


@pytest.mark.timeout(1800)
def test_no_request_gives_a_server_error_or_an_unreadable_thread(model, tmp_path):
    env = model.env | {"STEPWELL_TOOLS": "calculate"}
    with ServerProcess(tmp_path, env=env) as server, httpx.Client(base_url=server.url) as http:
        options = ["--checks", "not_a_server_error", "--max-examples", "30", "--no-shrink"]
        # A thread's streams have no end.
        endless = r"^/threads/\{thread_id\}/stream"
        options += ["--exclude-path-regex", endless, "--continue-on-failure"]
        hooks = {"SCHEMATHESIS_HOOKS": "checks.fuzzing_hooks", "PYTHONPATH": str(ROOT)}
        command = [SCHEMATHESIS, "run", f"{server.url}/openapi.json", *options]
        result = subprocess.run(command, env=os.environ | hooks)
        # A failed run logs its traceback as a warning. Only the server's own faults are errors.
        assert " ERROR " not in server.output, server.output
        assert result.returncode == 0

        threads = http.post("/threads/search", json={"limit": 1000}).raise_for_status().json()
        assert any(thread["values"] for thread in threads)
        for thread in threads:
            path = f"/threads/{quote(thread['thread_id'], safe='')}"
            http.get(f"{path}/history").raise_for_status()
