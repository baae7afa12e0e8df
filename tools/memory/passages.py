"""What the user and the agent said, in pieces that are short enough to show whole."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    convert_to_messages,
    message_chunk_to_message,
)

from stepwell.text import storable
from stepwell.turns import own_words, text_of

PASSAGE_BYTES = 900
_ROLES = {"human": "user", "ai": "assistant"}
# The best place to cut comes first: after a line, a sentence, or a word.
_ENDS = [
    re.compile(rf"(?s).{{80,}}(?:{end})") for end in ("\n", r"[.!?]\s|[。！？；]", r"[\s，、]")
]


class Passage(NamedTuple):
    role: str
    text: str
    said_at: str = ""
    """An ISO time, where that is known."""


def passages_of(messages: Iterable[object]) -> list[Passage]:
    """Results, system messages and attached input are left out. A graph may keep plain dicts."""
    found = []
    for given in messages:
        message = given if type(given) in (HumanMessage, AIMessage) else _as_message(given)
        if isinstance(message, BaseMessage) and (role := _role_of(message)):
            text = own_words(text_of(message)) if role == "user" else text_of(message)
            found += [Passage(role, piece) for piece in pieces(storable(text), PASSAGE_BYTES)]
    return found


def pieces(text: str, most_bytes: int) -> Iterator[str]:
    start = 0
    while start < len(text):
        piece = text[start : start + most_bytes].encode()[:most_bytes].decode(errors="ignore")
        if start + len(piece) < len(text):
            piece = next((cut[0] for end in _ENDS if (cut := end.match(piece))), piece)
        start += len(piece)
        if piece := piece.strip():
            yield piece


def _role_of(message: BaseMessage) -> str | None:
    role = _ROLES.get(message.type) or getattr(message, "role", None)
    return role if role in ("user", "assistant") else None


def _as_message(given: object) -> BaseMessage | None:
    if isinstance(given, BaseMessage | dict | tuple | list | str):
        with suppress(ValueError, LookupError, TypeError, NotImplementedError):
            return message_chunk_to_message(convert_to_messages([given])[0])
    return None
