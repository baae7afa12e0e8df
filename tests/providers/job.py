"""The job that every stand-in's model does: two rounds of one tool, and then an answer."""

import functools
import os
import shutil
from pathlib import Path

from langchain_core.tools import tool

from stepwell.graphs import build_agent
from stepwell.tools.contract import read_only
from tests.providers.stand_ins.base import QUESTION

ANSWER = "It ends at tower."
TRAIL = {"gate": "well", "well": "tower"}
PROSE = "The path winds on between old walls, and nothing there is of any use. "


@functools.cache
def looker(padding=0):
    @tool
    def look(place: str) -> str:
        """Gives the next place on the trail."""
        return f"{TRAIL[place]} {PROSE * (padding // len(PROSE))}"

    return look


def agent(padding=0, **options):
    return build_agent(tools=[read_only(looker(padding))], **options)


def job(turns=0, content=QUESTION):
    earlier = [("user", PROSE * 30), ("assistant", PROSE * 30)] * turns
    return {"messages": [*earlier, {"role": "user", "content": content}]}


def restart(monkeypatch):
    """Leaves Stepwell only what it wrote to its home folder, as a new process would have."""
    home = Path(os.environ["STEPWELL_HOME"])
    monkeypatch.setenv("STEPWELL_HOME", f"{home}-again")
    if home.exists():
        shutil.copytree(home, f"{home}-again")
