"""Calls that a small model plans when it forces a tool onto a job that the tool is not for."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall

from stepwell.grounding import evidence_in, find_unsupported
from stepwell.model.request import Objection
from stepwell.nodes.kit import Kit
from stepwell.turns import is_chinese, latest_turn, text_of

RECENT_MESSAGES = 20
_WRITERS = ("write_file", "copy_file", "run_shell")
_ABOUT_FILES = re.compile(
    r"\b(files?|save|store|note|record|keep|jot|down|export|document|workspace)\b|\w\.[a-z]"
    r"|文件|文档|存|记|写[到入进下]|导出",
    re.I | re.ASCII,
)
_NO_FILE = (
    "I asked for no file, so write none. If no tool can do what I asked, tell me that you cannot.",
    "我没有要求写文件，不要写。如果没有工具能做我要的事，就告诉我你无法做到。",
)
_OPEN = ("Open that address with read_page.", "请用 read_page 打开这个网址。")
_MADE_UP = (
    "I never gave {}. Make up no values, and use no tool for a job that it was not made for."
    " If no tool fits, or you need a value from me, make no call and tell me so.",
    "我没有给过 {}。不要编造数值，也不要把工具用在它做不了的事上。"
    "如果没有合适的工具，或者还缺数值，就不要调用，直接告诉我。",
)


def misplanned(
    calls: Sequence[ToolCall], messages: Sequence[BaseMessage], kit: Kit
) -> Objection | None:
    in_chinese = is_chinese(text_of(latest_turn(messages)[0]))
    if any(_writes_unasked(call, messages, kit) for call in calls):
        others = [name for name in kit.tools if name not in _WRITERS]
        return Objection(_NO_FILE[in_chinese], others)
    if "read_page" in kit.tools and all(map(_searches_for_address, calls)):
        return Objection(_OPEN[in_chinese], ["read_page"], must_call=True)
    if invented := _invented_numbers(calls, messages, kit):
        return Objection(_MADE_UP[in_chinese].format(", ".join(invented[:6])))
    return None


def _writes_unasked(call: ToolCall, messages: Sequence[BaseMessage], kit: Kit) -> bool:
    if call["name"] != "write_file":
        return False
    recent = (text_of(m) for m in messages[-RECENT_MESSAGES:] if m.type in ("human", "system"))
    said = "\n".join([*kit.instructions, *recent])
    return PurePath(str(call["args"].get("path"))).name not in said and not _ABOUT_FILES.search(
        said
    )


def _searches_for_address(call: ToolCall) -> bool:
    query = str(call["args"].get("query"))
    return call["name"] == "web_search" and query.startswith(("http://", "https://"))


def _invented_numbers(
    calls: Sequence[ToolCall], messages: Sequence[BaseMessage], kit: Kit
) -> list[str]:
    """The numbers in required arguments, if most of them did not come from the conversation."""
    numbers = [
        number
        for call in calls
        for name in kit.schemas.get(call["name"], {}).get("parameters", {}).get("required", ())
        for number in _numbers(call["args"].get(name))
    ]
    invented = [n for n in numbers if find_unsupported(n, evidence_in(messages, kit.instructions))]
    return list(dict.fromkeys(invented)) if len(invented) > len(numbers) / 2 else []


def _numbers(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)
    elif type(value) in (int, float) and value not in (0, 1):
        yield str(value)
