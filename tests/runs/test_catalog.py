import json
import os
import sys
from pathlib import Path

import pytest

from stepwell.errors import SettingsError
from stepwell.runs.catalog import load_graphs, read_config
from stepwell.settings import load_settings
from tests.runs.steps import finish, say

MODULE = """
import os
from contextlib import asynccontextmanager
from langgraph.graph import START, MessagesState, StateGraph
from langgraph_sdk.runtime import ServerRuntime

def saying(text):
    node = lambda state: {"messages": [("ai", text)]}
    return StateGraph(MessagesState).add_node("say", node).add_edge(START, "say")

builder = saying(os.environ["CATALOG_WORD"])
unsaved = saying("unsaved").compile(checkpointer=False)

def from_config(config):
    return saying(config["configurable"]["graph_id"]).compile()

async def from_runtime(server: ServerRuntime, retries=3):
    return saying(server.access_context)

@asynccontextmanager
async def managed():
    yield saying("managed")
"""


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(os, "environ", os.environ.copy())
    Path("project/src/catalog_sample").mkdir(parents=True)
    Path("project/src/catalog_sample/__init__.py").touch()
    Path("project/src/catalog_sample/graphs.py").write_text(MODULE)
    Path("project/src/catalog_sample/near.py").write_text("from .graphs import builder")
    Path("project/odd.name.py").write_text(MODULE)
    Path("project/.env").write_bytes("CATALOG_WORD=你好\r\n".encode("utf-8-sig"))
    yield
    for name in [name for name in sys.modules if name.startswith("catalog_sample")]:
        del sys.modules[name]


def load(graphs, **more):
    config = {"dependencies": ["."], "graphs": graphs, "env": ".env", "python_version": "3.12"}
    Path("project/langgraph.json").write_text(json.dumps(config | more), encoding="utf-8-sig")
    return load_graphs(load_settings(), read_config("project/langgraph.json"))


async def test_graphs_and_factories_load_from_files_and_modules(open_engine):
    file = "./src/catalog_sample/graphs.py"
    cases = {
        "file": ({"path": "./src/catalog_sample/near.py:builder", "description": "Near."}, "你好"),
        "module": ("catalog_sample.graphs:builder", "你好"),
        "odd": ("odd.name.py:unsaved", "unsaved"),
        "config": (f"{file}:from_config", "config"),
        "runtime": (f"{file}:from_runtime", "threads.create_run"),
        "managed": (f"{file}:managed", "managed"),
    }
    graphs = load({name: target for name, (target, _) in cases.items()})
    assert graphs["file"].source is graphs["module"]
    async with open_engine(graphs=graphs) as engine:
        for name, (_, word) in cases.items():
            await finish(engine, name, say("hi", name))
            assert (await engine.states.get("", name))["values"]["messages"][-1].content == word
        assert (await engine.assistants.get("", "file"))["description"] == "Near."


@pytest.mark.parametrize(
    ("graphs", "more", "cause"),
    [
        ({"a": "odd.name.py:builder"}, {"Authentication": {"path": "a:b"}}, 'mean "auth"'),
        ({"a": "./agent.ts:graph"}, {}, "JavaScript"),
        ({"a": "odd.name.py:builder"}, {"encryption": {"path": "a.py:b"}}, '"encryption"'),
        ({"a": "odd.name.py:builder"}, {"env": 3}, '"env"'),
        ({"a": "odd.name.py:builder"}, {"dependencies": 3}, '"dependencies" must be a list'),
        ({}, {}, 'needs "graphs"'),
        ({"a": "odd.name.py"}, {}, "file.py:variable"),
        ({"a": "absent.py:graph"}, {}, "FileNotFoundError"),
        ({"a": "odd.name.py:absent"}, {}, "absent"),
        ({"a": "os:sep"}, {}, "neither a graph"),
    ],
)
def test_a_config_that_cannot_be_honoured_stops_the_start(graphs, more, cause):
    with pytest.raises(SettingsError, match=cause):
        load(graphs, **more)


@pytest.mark.parametrize(
    ("code", "cure"),
    [
        ("import os\nos.environ['CATALOG_KEY']", "CATALOG_KEY.*fix line 2 of .*broken.py"),
        ("raise SystemExit('no key')", "no key.*fix line 1 of .*broken.py"),
        ("def graph(:", "fix line 1 of .*broken.py"),
        ("import catalog_absent", "catalog_absent.*install it"),
        ("from langgraph.graph import *\ngraph = StateGraph(MessagesState)", "entrypoint"),
    ],
)
def test_a_graph_that_does_not_load_is_named_with_its_cure(code, cure):
    Path("project/src/catalog_sample/broken.py").write_text(code)
    with pytest.raises(SettingsError, match=f'Graph "a" .*{cure}'):
        load({"a": "./src/catalog_sample/broken.py:graph"})


@pytest.mark.parametrize(("file", "cure"), [("absent.json", "--config"), ("bad.json", "commas")])
def test_a_config_that_cannot_be_read_is_named_with_its_cure(file, cure):
    Path("bad.json").write_text('{"graphs": {},}')
    with pytest.raises(SettingsError, match=f"{file}.*{cure}"):
        read_config(file)


def test_a_projects_variables_beat_the_shells_but_its_settings_do_not():
    os.environ |= {"CATALOG_WORD": "shell", "STEPWELL_MAX_STEPS": "3"}
    Path("project/.env").write_text("CATALOG_WORD=file\nSTEPWELL_MAX_STEPS=2")
    load({"a": "odd.name.py:builder"})
    assert (os.environ["CATALOG_WORD"], load_settings().max_steps) == ("file", 3)


def test_each_key_that_has_no_effect_gets_a_warning():
    more = {"checkpointer": {"path": "a:b", "ttl": {}}, "ui": {"a": "b"}, "node_version": "20"}
    load({"a": "odd.name.py:builder"}, **more)
    warnings = read_config("project/langgraph.json").warnings
    assert [line.split('"')[1] for line in warnings] == ["ui", "checkpointer.path"]
