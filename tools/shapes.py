"""The form of a built-in tool's arguments, and the size of its result."""

import bisect
import json
from collections.abc import Callable

from pydantic import BaseModel, ConfigDict

from stepwell.errors import ToolError
from stepwell.text import storable
from stepwell.tools.contract import Result


class Arguments(BaseModel):
    # An ignored `append=true` would lose data, and a reference can put a number in a text field.
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


def without(*names: str) -> Callable[[Result], Result]:
    """A view of results that leaves these fields out, at any depth."""

    def inner(value: object) -> object:
        if isinstance(value, list):
            return list(map(inner, value))
        return view(value) if isinstance(value, dict) else value

    def view(result: Result) -> Result:
        return {key: inner(value) for key, value in result.items() if key not in names}

    return view


def size_of(value: object) -> int:
    """How many characters the value takes in a tool message."""
    return len(json.dumps(value, ensure_ascii=False))


def start_of(text: str, chars: int) -> str:
    """The longest start of the text that takes at most `chars` once JSON has escaped it."""
    start = text[: max(chars, 0)]
    if size_of(start) <= chars:
        return start
    return start[: bisect.bisect(range(1, len(start)), chars, key=lambda n: size_of(start[:n]))]


def shorten(text: str, chars: int) -> str:
    """The text on one line, with an ellipsis where it was longer than `chars`."""
    line = " ".join(text.split())
    return line if len(line) <= chars else line[: chars - 1] + "…"


def page_of(text: str, offset: int, facts: Result, chars: int) -> Result:
    """`facts`, with as much `content` from `offset` on as fits, and where to continue."""
    if offset > len(text):
        raise ToolError(f"The offset is past the end: the text has {len(text)} characters.")
    more = {"cut": True, "next_offset": len(text), "total_chars": len(text)}
    room = chars - size_of(facts | more | {"content": ""})
    content = start_of(storable(text[offset : offset + chars]), max(room, 100))
    end = offset + len(content)
    return facts | (more | {"next_offset": end} if end < len(text) else {}) | {"content": content}
