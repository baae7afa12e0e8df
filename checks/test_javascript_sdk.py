import subprocess
from pathlib import Path

from tests.support.model import Reply, call
from tests.support.server import ServerProcess

CLIENT = Path(__file__).parent / "javascript" / "client.js"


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
        subprocess.run(["node", CLIENT, server.url, "web-key"], check=True)
    assert note.read_text() == "new"
