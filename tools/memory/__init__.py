"""Finding what was said before, and keeping notes about a user."""

from stepwell.settings import Settings
from stepwell.tools.contract import Tool
from stepwell.tools.memory import notes, recall


def make_tools(settings: Settings) -> list[Tool]:
    return [recall.make_tool(settings), *notes.make_tools()]
