import hashlib
import json
import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.loopback import Loopback, Response

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "0" * 40

needs_extra = pytest.mark.skipif(not find_spec("xllamacpp"), reason="the local extra is absent")


class Hub(Loopback):
    """The three hub routes that a download uses. `deliver` may tamper with a file's reply."""

    def __init__(self):
        super().__init__(self._answer)
        self.files = {}
        self.deliver = lambda response: response

    @property
    def downloads(self):
        fetches = [request for request in self.requests if "/resolve/" in request.path]
        return [(Path(request.path).name, request.headers["Range"]) for request in fetches]

    def _answer(self, request):
        if not self.files:
            return Response({"error": "Repository not found"}, 404)
        if "/tree/" in request.path:
            return json.dumps([self._entry(*file) for file in self.files.items()]).encode()
        if request.path.startswith("/api/"):
            return {"id": "some/model", "sha": REVISION}
        start = int(request.headers["Range"].removeprefix("bytes=").rstrip("-"))
        return self.deliver(Response(self.files[Path(request.path).name][start:], 206))

    def _entry(self, name, content):
        size = len(content)
        lfs = {"size": size, "oid": hashlib.sha256(content).hexdigest(), "pointerSize": 1}
        return {"type": "file", "path": name, "size": size, "oid": REVISION, "lfs": lfs}


@pytest.fixture
def hub(monkeypatch):
    with Hub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("STEPWELL_MODEL", "some/model")
        yield server


@pytest.fixture(scope="session")
def small_model_home(tmp_path_factory):
    """A home in which the real 135M model has been downloaded and converted."""
    from stepwell.local.files import prepare
    from stepwell.settings import Settings

    # Parallel workers share the folder above their own.
    base = tmp_path_factory.getbasetemp()
    home = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "small-model"
    prepare(Settings(model=SMALL_MODEL, home=home))
    return home
