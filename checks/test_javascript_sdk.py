import shutil
import subprocess
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.support.model import Reply, call
from tests.support.server import ServerProcess

FOLDER = Path(__file__).parent / "javascript"


def reply(body):
    last = body["messages"][-1]
    if last["role"] == "tool":
        return "Saved."
    if "Overwrite" in last["content"]:
        return call("write_file", path="note.txt", content="new")
    return Reply("one two three four five six seven eight nine ten", pause_seconds=0.05)


def test_the_javascript_sdk_streams_rejoins_and_resumes(model, tmp_path):
    model.script = [reply]
    note = tmp_path / "workspace" / "web" / "note.txt"
    note.parent.mkdir(parents=True)
    note.write_text("old")
    with ServerProcess(tmp_path, env=model.env | {"STEPWELL_API_KEYS": "web:web-key"}) as server:
        subprocess.run(["node", FOLDER / "client.js", server.url, "web-key"], check=True)
    assert note.read_text() == "new"


@pytest.mark.timeout(180)
@pytest.mark.parametrize("graph", ["agent", "asker"])
@pytest.mark.parametrize("front_end", ["react", "older", "agUi"])
def test_a_front_end_chats_streams_and_approves_across_crashes(model, tmp_path, front_end, graph):
    model.script = [reply]
    note = tmp_path / "workspace" / "note.txt"
    note.parent.mkdir()
    note.write_text("old")
    config = shutil.copytree(FOLDER / "project", tmp_path, dirs_exist_ok=True) / "langgraph.json"
    with ServerProcess(tmp_path, "--config", config, env=model.env) as server:
        command = ["node", FOLDER / "chat.js", server.url, graph, front_end]
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as chat:
            for _ in filter("restart\n".__eq__, chat.stdout):
                server.kill()
                server.start()
                print(file=chat.stdin, flush=True)
        assert chat.returncode == 0, server.output
    results = [m["content"] for m in model.bodies[-1]["messages"] if m["role"] == "tool"]
    assert results and (note.read_text() == "new" if graph == "agent" else "approve" in results[-1])
