"""`recall`: what the user and the agent said before."""

import asyncio
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import accumulate, groupby
from operator import itemgetter
from zoneinfo import ZoneInfo

from langchain_core.messages import BaseMessage
from langgraph.config import get_config
from pydantic import Field

from stepwell.clock import current_zone
from stepwell.errors import ToolError
from stepwell.langgraph_internals import CONFIG_KEY_READ
from stepwell.settings import Settings
from stepwell.tools.contract import Conduct, Hints, Result, Tool
from stepwell.tools.memory.lent import current_memory
from stepwell.tools.memory.passages import Passage, passages_of
from stepwell.tools.shapes import Arguments, size_of, start_of
from stepwell.turns import latest_turn
from stepwell.words import terms

MOST_PASSAGES = 80
MOST_NOTES = 2
RESULT_BYTES = 8000
NOTHING = "Nothing that was said before has these words."


class RecallQuery(Arguments):
    query: str = Field(max_length=2000, description="Words that were likely used")


def make_tool(settings: Settings, hints: Hints) -> Tool:
    async def recall(query: str) -> Result:
        from stepwell.tools.memory.ranking import search_among

        if not (wanted := set(terms(query))):
            raise ToolError("The query has only very common words: name the subject.")
        own, memory = passages_of(_earlier_turns()), current_memory.get()
        if memory:
            found = await memory.search(
                None if _is_inner() and not own else own, query, MOST_PASSAGES
            )
        else:
            found = await asyncio.to_thread(search_among, own, query, MOST_PASSAGES)
        notes = await memory.first_notes() if memory else []
        noted = [note["text"] for note in notes if wanted.intersection(terms(note["text"]))]
        result: Result = {"notes": noted[:MOST_NOTES]} if noted else {}
        if not (lines := list(_lines(found))):
            return (result or {"note": NOTHING}) | {"said": []}
        room = min(RESULT_BYTES, settings.tool_result_chars) - (size_of(result) if noted else 0)
        return result | {"said": _fitting(lines, room)}

    return Tool(
        name="recall",
        description="Search what the user and you said before, where it is not shown here.",
        args_schema=RecallQuery,
        coroutine=recall,
        hints=replace(hints, is_source=True, view=_plainly),
        conduct=Conduct(finds_earlier_turns=True),
    )


def _plainly(result: Result) -> Result:
    """A small model does not take an empty list for a no."""
    return {"found": False, "note": "Say that you have no record."} if "note" in result else result


def _earlier_turns() -> Sequence[BaseMessage]:
    """From the running graph, and so of the branch that it is on."""
    messages: Sequence[BaseMessage] = get_config()["configurable"][CONFIG_KEY_READ]("messages")
    return messages[: len(messages) - len(latest_turn(messages))]


def _is_inner() -> bool:
    """Whether the agent runs inside another graph, which may hand it only a question."""
    return "|" in get_config()["configurable"]["checkpoint_ns"]


def _lines(found: Sequence[Passage]) -> Iterator[str]:
    """A day is named only where it changes, which leaves more room for what was said."""
    zone = ZoneInfo(name) if (name := current_zone.get()) else None
    dated = (
        (time and datetime.fromisoformat(time).astimezone(zone).date(), f"{role}: {text}")
        for role, text, time in found
    )
    for day, some in groupby(dict.fromkeys(dated), itemgetter(0)):
        if day:
            yield f"On {day}:"
        yield from map(itemgetter(1), some)


def _fitting(lines: Sequence[str], room_bytes: int) -> list[str]:
    """The first lines, and at least the start of the best passage."""
    room_bytes -= size_of({"said": []})
    sizes = accumulate(size_of(line) + len(line.encode()) - len(line) + 2 for line in lines)
    if (count := bisect(list(sizes), room_bytes)) < 2:
        return [start_of(line, room_bytes // 2 - 2) for line in lines[:2]]
    return [*lines[:count]]
