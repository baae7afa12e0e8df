"""FishBase: a local index of a pinned release, with the live site as a fallback.

The index's modules are imported in the worker thread that first needs them.
"""

import asyncio
from dataclasses import replace
from pathlib import Path

from stepwell.errors import ToolError
from stepwell.settings import Settings
from stepwell.tools.contract import Conduct, Hints, Nudge, Result, Tool
from stepwell.tools.fishbase.arguments import FindArguments, LookupArguments
from stepwell.tools.fishbase.results import SYNC, Topic
from stepwell.tools.fishbase.site import Site
from stepwell.tools.fishbase.spelling import tidy
from stepwell.tools.shapes import without

_FIND_THEM = Nudge("find_fish", "Call find_fish.", "请调用 find_fish。")
HINTS = Hints(Path(__file__).with_name("examples.toml"), view=without("sources", "release", "id"))
LOOKUP_HINTS = replace(
    HINTS,
    for_result=lambda text: _FIND_THEM if "find_fish" in text else None,
)


def make_tools(settings: Settings) -> list[Tool]:
    """`lookup_fish` and `find_fish`. Opens nothing until one of them is called."""
    pages = settings.home / "fishbase" / "pages"
    site = Site(settings.fishbase_url, pages, patience_seconds=settings.tool_timeout_seconds * 0.8)

    async def lookup_fish(name: str, topic: Topic = "all") -> Result:
        if not (name := tidy(name)):
            raise ToolError("The name is empty: give the name or the id of one fish.")
        result = await asyncio.to_thread(_lookup, settings, name, topic)
        return result or await site.lookup(name, topic)

    async def find_fish(**asked: object) -> Result:
        return await asyncio.to_thread(_find, settings, FindArguments.model_validate(asked))

    return [
        Tool(
            name="lookup_fish",
            description="FishBase facts on one fish that the user named, in English,"
            " Chinese or Latin.",
            args_schema=LookupArguments,
            coroutine=lookup_fish,
            hints=LOOKUP_HINTS,
            conduct=Conduct(main_field="name", is_independent=True),
        ),
        Tool(
            name="find_fish",
            description="Which fishes: list, rank and count species, as in a country or family."
            " Give only the filters asked for.",
            args_schema=FindArguments,
            coroutine=find_fish,
            hints=HINTS,
            conduct=Conduct(main_field="total", is_independent=True),
        ),
    ]


def describe(settings: Settings) -> str:
    """One line on the state of the index. Reads the disk, and reaches no host."""
    from stepwell.tools.fishbase.index import open_index

    try:
        with open_index(settings) as index:
            if index:
                return str(index.about)
    except ToolError as error:
        return str(error)
    return f"No index, so only Latin names and ids work, through the live site: {SYNC}."


def _lookup(settings: Settings, name: str, topic: Topic) -> Result | None:
    from stepwell.tools.fishbase.index import open_index
    from stepwell.tools.fishbase.lookup import lookup

    with open_index(settings) as index:
        return lookup(index, name, topic) if index else None


def _find(settings: Settings, asked: FindArguments) -> Result:
    from stepwell.tools.fishbase.find import find
    from stepwell.tools.fishbase.index import open_index

    with open_index(settings) as index:
        if not index:
            raise ToolError(f"Searching across species needs the FishBase index: {SYNC}.")
        return find(index, asked)
