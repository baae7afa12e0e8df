"""`ask --file`."""

import json
from pathlib import Path

from tests.support.model import call


def test_attached_files_are_read_and_overwrite_nothing(stepwell, model):
    Path("workspace").mkdir()
    Path("workspace/notes.txt").write_text("mine")
    Path("notes.txt").write_text("attached")
    for _ in range(2):
        model.script = [call("read_file", path="notes (2).txt"), "Read."]
        files = ["--file", "notes.txt", "--file", "workspace/notes.txt"]
        output = json.loads(stepwell("ask", "Compare them.", *files, "--json").out)
        assert [source["title"] for source in output["sources"]] == ["notes (2).txt"]
    assert '"notes (2).txt", "notes.txt"' in model.bodies[-1]["messages"][1]["content"]
    kept = {path.name: path.read_text() for path in Path("workspace").iterdir()}
    assert kept == {"notes.txt": "mine", "notes (2).txt": "attached"}


def test_a_file_that_cannot_be_attached_stops_the_question(stepwell, model):
    Path(".env.local").write_text("KEY=1")
    for path, cause in (("gone", "does not exist"), (".", "not a file"), (".env.local", "keys")):
        result = stepwell("ask", "Read it.", "--file", path)
        assert (result.code, cause in result.err) == (2, True)
    assert not model.bodies
