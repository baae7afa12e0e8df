"""Lookups and calculations that a small model skips or gives up on.

A side effect is the model's own choice, so a nudge neither asks for one nor sends one back.
"""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage, ToolCall

from stepwell.grounding import evidence_in, find_unsupported
from stepwell.model.request import Objection
from stepwell.nodes.kit import Kit
from stepwell.tools.contract import Effect, Impact, conduct_of
from stepwell.turns import is_chinese, latest_turn, results_in, rounds_in, text_of

_CALCULATE = (
    "Never guess or work out a figure. Look up any that is missing, then call calculate with a"
    " formula of numbers and + - * / only.",
    "不要猜数字，也不要心算。缺少的先查，再调用 calculate，算式里只写数字和加减乘除。",
)
_FIND = ("Call find_fish.", "请调用 find_fish。")
_OPEN = ("Open that address with read_page.", "请用 read_page 打开这个网址。")


def left_undone(answer: str, messages: Sequence[BaseMessage], kit: Kit) -> Objection | None:
    """Each step is insisted on once. After that the answer stands, with its figures checked."""
    turn = latest_turn(messages)
    results = results_in(turn)
    lookups = [result for result in results if result.name not in ("calculate", "write_file")]
    if lookups and lookups[-1].status == "error":
        return None
    sums = [result.status for result in results if result.name == "calculate"]
    tries = sum(any(call["name"] == "calculate" for call, _ in calls) for calls in rounds_in(turn))
    strays = find_unsupported(answer, evidence_in(messages, kit.instructions))
    is_open = tries < 2 and (sums == ["error"] or any("/" not in stray for stray in strays))
    if not is_open or sums[-2:] == ["error"] * 2:
        return None
    # A missing figure most likely comes from where the others did.
    return _insist(_CALCULATE, ["calculate", *(result.name or "" for result in lookups)], turn, kit)


def failed_calculation(messages: Sequence[BaseMessage], kit: Kit) -> Objection | None:
    """Whatever the model answered now would be sent back, so that trip is saved."""
    turn = latest_turn(messages)
    sums = [result.status for result in results_in(turn) if result.name == "calculate"]
    is_first_failure = sums == ["error"] and len(rounds_in(turn)) == 1
    return left_undone("", messages, kit) if is_first_failure else None


def wrong_fish_tool(turn: Sequence[BaseMessage], kit: Kit) -> Objection | None:
    """`lookup_fish` was given a country or a family, and pointed to `find_fish` in vain."""
    results = results_in(turn)
    is_pointed = results and all(
        result.name == "lookup_fish" and "find_fish" in text_of(result) for result in results
    )
    return _insist(_FIND, ["find_fish"], turn, kit) if is_pointed else None


def unopened_address(
    calls: Sequence[ToolCall], turn: Sequence[BaseMessage], kit: Kit
) -> Objection | None:
    is_searched_for = _only_reads("web_search", kit) and all(
        call["name"] == "web_search"
        and str(call["args"].get("query")).startswith(("http://", "https://"))
        for call in calls
    )
    return _insist(_OPEN, ["read_page"], turn, kit) if is_searched_for else None


def _insist(
    words: tuple[str, str], tools: Sequence[str], turn: Sequence[BaseMessage], kit: Kit
) -> Objection | None:
    """Ask for a call to the first tool, and allow the others, as far as they can only read."""
    readers = [name for name in tools if _only_reads(name, kit)]
    return Objection(words[is_chinese(text_of(turn[0]))], readers) if tools[0] in readers else None


def _only_reads(name: str, kit: Kit) -> bool:
    impact = conduct_of(kit.tools[name]).impact if name in kit.tools else None
    return isinstance(impact, Impact) and impact.effect is Effect.READS
