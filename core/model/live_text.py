"""What the user sees while the model writes: never markup or a plan, and nothing twice."""

import re
from collections.abc import Callable

from langchain_core.messages import AIMessageChunk
from pydantic_core import from_json

from stepwell.model.parsing import without_thought
from stepwell.model.written.bare_calls import held_from, is_plain
from stepwell.model.written.markup import LONGEST_MARKER, MARKER, MARKER_START
from stepwell.text import storable
from stepwell.turns import new_id

_PLAN_START = re.compile(r"(?:```(?:json)?\s*)?(?=\{)", re.I)
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')
_ESCAPES = str.maketrans({"\n": "\\n", "\r": "\\r", "\t": "\\t"})


def visible(raw: str, *, is_plan: bool, tools: tuple[str, ...] = (), shown: str = "") -> str:
    """The start of an unfinished reply that is certain to be meant for the user.

    `shown` is what this gave for a shorter start of it, which need not be searched again.
    """
    text = without_thought(raw)
    if is_plan:
        text = storable(_answer_so_far(text))
    start = len(shown) if text.startswith(shown) else 0
    if is_plain(text[start:], tools):
        return text.strip()
    tail = max(len(text) - LONGEST_MARKER, start)
    if marker := MARKER.search(text, start) or MARKER_START.search(text, tail):
        text = text[: marker.start()]
    return (text[: held_from(text, tools, start)] if tools else text).strip()


def _answer_so_far(text: str) -> str:
    if not (start := _PLAN_START.match(text)):
        return ""
    try:
        escaped = _STRING.sub(lambda string: string[0].translate(_ESCAPES), text[start.end() :])
        plan = from_json(escaped, allow_partial="trailing-strings")
    except ValueError:
        return ""
    answer = plan.get("answer")
    return answer if isinstance(answer, str) and not plan.get("calls") else ""


class LiveText:
    """Streams one reply, across all the attempts that it takes."""

    def __init__(self, emit: Callable[[AIMessageChunk], object] | None) -> None:
        self.message_id = new_id()
        self.is_watched = emit is not None
        self._emit = emit
        self._shown = ""

    @property
    def shown(self) -> str:
        return self._shown

    def show(self, text: str, *, is_whole: bool = False) -> None:
        """Bring what is shown up to `text`, which is all of the current attempt so far."""
        if not text.startswith(self._shown):
            if self._shown.startswith(text) and not is_whole:
                return
            # What was sent cannot be taken back, so a retry that differs is a new message.
            self.message_id, self._shown = new_id(), ""
        if self._emit and (fresh := text[len(self._shown) :]):
            self._emit(AIMessageChunk(content=fresh, id=self.message_id))
            self._shown = text
