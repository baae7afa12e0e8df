"""Finding what was said before, and keeping notes about a user."""

from pathlib import Path

from stepwell.settings import Settings
from stepwell.tools.contract import Hints, Tool
from stepwell.tools.memory import notes, recall

HINTS = Hints(Path(__file__).with_name("examples.toml"))


def make_tools(settings: Settings) -> list[Tool]:
    return [recall.make_tool(settings, HINTS), *notes.make_tools(HINTS)]
