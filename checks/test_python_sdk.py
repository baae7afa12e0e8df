"""The Python SDK's own integration tests, fetched with its source and run unchanged."""

import os
import subprocess
import sys
import tarfile

import pytest

from tests.support.server import ServerProcess

RELEASE = "0.4.17"
# The other files, and the history tests, use event streaming, which the SDK has deprecated.
FILES = ["assistants", "crons", "factory_graph", "runs", "store", "threads_crud"]


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdk")
    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder]
    source = ["--no-binary", "langgraph-sdk", f"langgraph-sdk=={RELEASE}"]
    subprocess.run([*download, *source], check=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    return folder / f"langgraph_sdk-{RELEASE}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("database", ["SQLite", "PostgreSQL"])
def test_the_sdks_integration_tests_pass(sdk, tmp_path, request, database):
    env = {}
    if database == "PostgreSQL":
        env["STEPWELL_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    config = sdk / "integration" / "langgraph.json"
    files = [f"tests/integration/test_{name}.py" for name in FILES]
    with ServerProcess(tmp_path, "--config", config, env=env) as server:
        result = subprocess.run(
            [sys.executable, "-m", "pytest", "-m", "integration", "-k", "not history", *files],
            cwd=sdk,
            env=os.environ | {"LANGGRAPH_INTEGRATION_URL": server.url},
            capture_output=True,
            encoding="utf-8",
        )
    assert "= 22 passed, 2 deselected" in result.stdout, result.stdout + server.output
