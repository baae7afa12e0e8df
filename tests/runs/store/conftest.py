import json
import sys
from pathlib import Path

import pytest

from stepwell.runs.catalog import read_config
from stepwell.runs.engine import Engine
from stepwell.settings import load_settings
from tests.runs.graphs import GRAPHS
from tests.runs.store.embedders import DIMS


def index(embed="function", **options):
    embed = embed if ":" in embed else f"tests.runs.store.embedders:{embed}"
    return {"index": {"dims": DIMS, "embed": embed, **options}}


@pytest.fixture
def configured(monkeypatch):
    """Makes an engine whose `langgraph.json` has the given sections."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def make(graphs=GRAPHS, **sections):
        listed = {"graphs": {"work": "tests.runs.graphs:work"}}
        Path("langgraph.json").write_text(json.dumps(listed | sections))
        settings = load_settings(drain_seconds=0.01, worker_timeout_seconds=0.5)
        return Engine(settings, graphs, config=read_config("langgraph.json"))

    return make
