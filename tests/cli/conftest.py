import io
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from stepwell.cli.app import run


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def error(self):
        """The one line that a failure leaves, after any progress."""
        assert "Traceback" not in self.err and not self.out
        assert self.err.count("Error: ") == 1
        line = self.err.splitlines()[-1]
        assert line.startswith("Error: ")
        return line


@pytest.fixture
def stepwell(capsys, monkeypatch):
    """Runs a command in this process, which saves a second of imports, with no terminal."""

    def command(*args, stdin=""):
        data = stdin if isinstance(stdin, bytes) else stdin.encode()
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        return Result(run(args), *capsys.readouterr())

    return command


@pytest.fixture
def notes():
    """A file in the workspace, so that writing it needs approval."""
    path = Path("workspace/notes.txt").absolute()
    path.parent.mkdir()
    path.write_text("old")
    return path
