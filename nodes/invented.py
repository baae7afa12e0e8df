"""Arguments that a small model makes up, as it does to force a tool onto a job that is not its."""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall

from stepwell.grounding import evidence_in, find_unsupported
from stepwell.model.request import Objection
from stepwell.nodes.kit import Kit
from stepwell.turns import is_chinese, latest_turn, text_of

_WORDS = (
    "I never gave {}. Make up no values, and use no tool for a job that it was not made for."
    " If no tool fits, or you need a value from me, make no call and tell me so.",
    "我没有给过 {}。不要编造数值，也不要把工具用在它做不了的事上。"
    "如果没有合适的工具，或者还缺数值，就不要调用，直接告诉我。",
)


def invented_arguments(
    calls: Sequence[ToolCall], messages: Sequence[BaseMessage], kit: Kit
) -> Objection | None:
    """Only where all the numbers in required arguments came from nowhere."""
    invented: list[str] = []
    for call in calls:
        required = kit.schemas.get(call["name"], {}).get("parameters", {}).get("required", ())
        numbers = [*_numbers([call["args"].get(name) for name in required])]
        if not all(find_unsupported(n, evidence_in(messages, kit.instructions)) for n in numbers):
            return None
        invented += numbers
    words = _WORDS[is_chinese(text_of(latest_turn(messages)[0]))]
    return Objection(words.format(", ".join(invented[:6]))) if invented else None


def _numbers(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)
    elif type(value) in (int, float) and value not in (0, 1):
        yield str(value)
