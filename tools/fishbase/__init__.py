"""FishBase: a local index of a pinned release, with the live site as a fallback."""

from stepwell.settings import Settings
from stepwell.tools.contract import Tool


def make_tools(settings: Settings) -> list[Tool]:
    """`lookup_fish` and `find_fish`. Opens nothing until one of them is called."""
    return []
