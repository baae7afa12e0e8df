"""The answers that Stepwell writes itself, when the model's cannot be had or cannot be released."""

from collections.abc import Sequence

import orjson
from langchain_core.messages import BaseMessage

from stepwell.notes import details_of
from stepwell.state import STOP_NOTES, StopReason
from stepwell.turns import is_chinese, results_in, text_of

SHOWN_RESULT_CHARS = 600

_SO_FAR = ("Found so far:", "目前得到的结果：")
_NOT_FOUND = ("I don't know: {} gave me nothing on this.", "我不知道：没有从 {} 查到相关资料。")
_NOT_BACKED = (
    "I don't know: I could not back an answer with what {} returned.",
    "我不知道：{} 返回的资料不足以支持回答。",
)
_CANDIDATES = ("Did you mean one of these?", "你要找的是不是下面之一？")


def results_so_far(turn: Sequence[BaseMessage], reason: StopReason) -> str:
    language = is_chinese(text_of(turn[0]))
    found = (r for r in results_in(turn) if r.status == "success" or details_of(r).get("cut"))
    lines = dict.fromkeys(f"- {result.name}: {_excerpt(text_of(result))}" for result in found)
    so_far = [_SO_FAR[language], *lines] if lines else []
    return "\n".join([STOP_NOTES[reason][language], *so_far])


def do_not_know(turn: Sequence[BaseMessage], source: str, *, has_sources: bool) -> str:
    language = is_chinese(text_of(turn[0]))
    lines = [(_NOT_BACKED if has_sources else _NOT_FOUND)[language].format(source)]
    for result in results_in(turn)[-1:]:
        if result.status == "error":
            lines.append(_excerpt(text_of(result).removeprefix("Error: ")))
        elif candidates := _candidates(text_of(result)):
            lines += [_CANDIDATES[language], *(f"- {candidate}" for candidate in candidates)]
    return "\n".join(lines)


def _excerpt(text: str) -> str:
    return text if len(text) <= SHOWN_RESULT_CHARS else f"{text[:SHOWN_RESULT_CHARS]}…"


def _candidates(text: str) -> list[str]:
    try:
        found: list[object] = orjson.loads(text)["candidates"]
    except (ValueError, KeyError, TypeError):
        return []
    return [", ".join(map(str, c.values())) if isinstance(c, dict) else str(c) for c in found]


def nothing_done(turn: Sequence[BaseMessage]) -> str:
    if is_chinese(text_of(turn[0])):
        return "\n\n（这一轮没有保存或更改任何东西。）"
    return "\n\n(Nothing was saved or changed in this turn.)"
