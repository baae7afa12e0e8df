"""The Python SDK's own integration tests, fetched with its source.

One file has a server's address written in, which is replaced. The rest run unchanged.
"""

import os
import subprocess
import sys
import tarfile

import pytest

from tests.support.server import ServerProcess

RELEASE = "0.4.17"
WRITTEN_IN = 'URL = "http://localhost:2024"'
# After a cancel the SDK waits for `completed` or `failed`, and so hangs on `langgraph dev` too.
LEFT_OUT = "test_websocket.py or test_cancel.py"
# The blocking client takes a second or two to close each stream, so more workers than cores pay.
OPTIONS = ["-m", "integration", "-n", "3", "--timeout", "60", "-k", f"not ({LEFT_OUT})"]
# Each worker would import every plugin that is installed.
PLUGINS = {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_PLUGINS": "pytest_asyncio.plugin,pytest_timeout,xdist.plugin",
}


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdk")
    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder]
    source = ["--no-binary", "langgraph-sdk", f"langgraph-sdk=={RELEASE}"]
    subprocess.run([*download, *source], check=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    root = folder / f"langgraph_sdk-{RELEASE}"
    remote = root / "tests" / "integration" / "test_remote_graph_v3.py"
    text = remote.read_text(encoding="utf-8")
    assert WRITTEN_IN in text
    text = text.replace(WRITTEN_IN, "from .conftest import BASE_URL as URL")
    remote.write_text(text, encoding="utf-8")
    return root


@pytest.mark.timeout(600)
@pytest.mark.parametrize("database", ["SQLite", "PostgreSQL"])
def test_the_sdks_integration_tests_pass(sdk, tmp_path, request, database):
    env = {}
    if database == "PostgreSQL":
        env["STEPWELL_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    config = sdk / "integration" / "langgraph.json"
    with ServerProcess(tmp_path, "--config", config, env=env) as server:
        result = subprocess.run(
            [sys.executable, "-m", "pytest", *OPTIONS, "tests/integration"],
            cwd=sdk,
            env=os.environ | PLUGINS | {"LANGGRAPH_INTEGRATION_URL": server.url},
            capture_output=True,
            encoding="utf-8",
        )
    assert result.returncode == 0 and "= 51 passed" in result.stdout, result.stdout + server.output
