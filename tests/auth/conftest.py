import contextlib
import json
import sys
import types
from pathlib import Path
from urllib.parse import quote

import pytest
from langgraph_sdk import Auth

from stepwell.api import create_app
from stepwell.settings import load_settings
from tests.api.conftest import connect
from tests.runs.conftest import database, on_postgres  # noqa: F401
from tests.support.server import serving

PROJECT = Path(__file__).with_name("project")
GRAPHS = ("echo", "whoami", "careless", "made_for_user", "listing", "keeping")


def token_of(name):
    return f"{quote(name, safe='')}-token-0123456789abcdef"


def signed(name):
    return {"authorization": f"Bearer {token_of(name)}"}


def write_config(rules, **section):
    """A project in the test's folder. `rules` names an `Auth`, as `file.py:name`."""
    graphs = {name: f"{PROJECT}/user_graphs.py:{name}" for name in GRAPHS}
    config = {"dependencies": [str(PROJECT)], "graphs": graphs, "auth": {"path": rules, **section}}
    Path("langgraph.json").write_text(json.dumps(config))
    return Path("langgraph.json").absolute()


@pytest.fixture
def serve():
    """Starts a server with these rules. Gives a function from a user's name to their client."""

    def start(rules=f"{PROJECT}/rules.py:uniform", **settings):
        app = create_app(load_settings(drain_seconds=0.01, **settings), config=write_config(rules))
        url = stack.enter_context(serving(app))
        return lambda name=None: stack.enter_context(connect(url, headers=name and signed(name)))

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def auth(monkeypatch):
    """An empty `Auth` for the test to fill, which `serve("own_rules:auth")` uses."""

    module = types.ModuleType("own_rules")
    module.auth = Auth()
    monkeypatch.setitem(sys.modules, "own_rules", module)
    return module.auth
