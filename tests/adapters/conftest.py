import contextlib
import threading
from dataclasses import dataclass
from pathlib import Path

import httpx2
import pytest

from stepwell.api import create_app
from stepwell.graphs import builtin_graphs
from stepwell.settings import Settings
from tests.adapters import graphs
from tests.support.loopback import Response
from tests.support.model import SSE, ModelServer, Reply, stream_of
from tests.support.server import serving
from tests.support.services import Services

KEYS = {"ann": "key-of-ann", "bob": "key-of-bob"}


@dataclass
class Site:
    url: str
    model: ModelServer
    workspace: Path

    def post(self, path, body, owner="ann"):
        return httpx2.post(self.url + path, json=body, headers={"x-api-key": KEYS[owner]})

    def get(self, path):
        return httpx2.get(self.url + path, headers={"x-api-key": KEYS["ann"]})

    def threads(self):
        return self.post("/threads/search", {"limit": 1000}).json()


@pytest.fixture(scope="package")
def shared_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with ModelServer("Hello.") as model, Services() as services:
        addresses = ("geocoding_url", "weather_url", "wikipedia_url", "fishbase_url", "serpapi_url")
        settings = Settings(
            home=folder / "home",
            workspace=folder / "workspace",
            model_url=model.url,
            api_keys=KEYS,
            max_steps=3,
            **dict.fromkeys(addresses, services.url),
        )
        served = builtin_graphs(settings) | graphs.OTHERS
        with serving(create_app(settings, graphs=served)) as url:
            yield Site(url, model, settings.workspace / "ann")


@pytest.fixture
def site(shared_site):
    """A server with keys, the built-in graphs and some others. Ann has no threads, and one file."""
    shared_site.model.requests.clear()
    shared_site.model.script = ["Hello."]
    shared_site.workspace.mkdir(parents=True, exist_ok=True)
    (shared_site.workspace / "notes.txt").write_text("old")
    yield shared_site
    if ids := [thread["thread_id"] for thread in shared_site.threads()]:
        shared_site.post("/threads/prune", {"thread_ids": ids, "strategy": "delete"})


class Stall:
    """A script item that sends `text` and then only keep-alives, until released or hung up on."""

    def __init__(self, text="", rest=""):
        self.asked, self.released, self.hung_up = (threading.Event() for _ in range(3))
        self._text, self._rest = text, rest

    def __call__(self, body):
        return Response(self._stream(), headers=SSE)

    def _stream(self):
        with contextlib.suppress(ConnectionError):
            yield from stream_of(Reply(self._text, drop=True))
        self.asked.set()
        try:
            while not self.released.wait(0.01):
                yield b": keep-alive\n\n"
        except GeneratorExit:
            self.hung_up.set()
            raise
        if not self._rest:
            raise ConnectionError
        yield from stream_of(Reply(self._rest))
