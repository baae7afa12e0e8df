import contextlib
import os
import socket
import subprocess
import time

import httpx
import pytest

from tests.conftest import isolated, model, nowhere, services  # noqa: F401
from tests.support.docs import ROOT
from tests.support.postgres import postgres  # noqa: F401

LANGGRAPH = ROOT / ".venv-checks" / "reference" / "bin" / "langgraph"
OFFLINE = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}


@pytest.fixture
def langgraph_dev(tmp_path):
    """Starts the reference server in the test's folder, with the test's environment."""

    def start(config, *options):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [LANGGRAPH, "dev", "--config", config, "--no-browser", "--no-reload", *options]
        url = f"http://127.0.0.1:{port}"
        log = tmp_path / "langgraph.log"
        process = subprocess.Popen(
            [*command, "--port", str(port)],
            env=os.environ | OFFLINE,
            stdout=stack.enter_context(log.open("wb")),
            stderr=subprocess.STDOUT,
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        while process.poll() is None:
            with contextlib.suppress(httpx.TransportError):
                httpx.get(f"{url}/ok").raise_for_status()
                return url
            time.sleep(0.2)
        pytest.fail(log.read_text(encoding="utf-8"))

    with contextlib.ExitStack() as stack:
        yield start
