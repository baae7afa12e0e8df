"""Steps that a small model skips or gives up on: a calculation, a save, a search for fishes."""

import re
from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from stepwell.grounding import evidence_in, find_unsupported
from stepwell.model.request import Objection
from stepwell.nodes.kit import Kit
from stepwell.turns import is_chinese, is_refusal, latest_turn, results_in, rounds_in, text_of

_SAVE = re.compile(
    r"(?:\b(?:save|write|put|store|note|record|keep)\b|[存写记])[^.。?？]{0,60}?"
    r"(?:\b(?:in|into|to|as)\b|[到入为至在进成])[^.。?？]{0,20}?"
    r"([\w-]{0,40}\.(?:txt|md|csv|json|log))\b",
    re.I | re.ASCII,
)
_NO_ORDER = re.compile(
    r"n['’]t\b|\b(not|never|without|how|if|what to)\b|[不勿没]|(?<!分)别|如果|怎么|如何", re.I
)
_CALCULATE = (
    "Never guess or work out a figure. Look up any that is missing, then call calculate with a"
    " formula of numbers and + - * / only.",
    "不要猜数字，也不要心算。缺少的先查，再调用 calculate，算式里只写数字和加减乘除。",
)
_FIND = ("Call find_fish.", "请调用 find_fish。")
_WRITE = ("Nothing is in {} yet. Call write_file.", "还没有写入 {}。请调用 write_file。")


def left_undone(answer: str, messages: Sequence[BaseMessage], kit: Kit) -> Objection | None:
    """Each step is insisted on once. After that the answer stands, with its figures checked."""
    turn = latest_turn(messages)
    question, results = text_of(turn[0]), results_in(turn)
    lookups = [result for result in results if result.name not in ("calculate", "write_file")]
    if lookups and lookups[-1].status == "error":
        return None
    sums = [result.status for result in results if result.name == "calculate"]
    tries = sum(any(call["name"] == "calculate" for call, _ in calls) for calls in rounds_in(turn))
    strays = find_unsupported(answer, evidence_in(messages, kit.instructions))
    is_open = tries < 2 and (sums == ["error"] or any("/" not in stray for stray in strays))
    is_stuck = sums[-2:] == ["error"] * 2
    words, tools = [], []
    if "calculate" in kit.tools and is_open:
        words.append(_CALCULATE[is_chinese(question)])
        # A missing figure most likely comes from where the others did.
        tools += ["calculate", *(result.name or "" for result in lookups)]
    if "write_file" in kit.tools and (path := _unsaved_file(question, turn)):
        words.append(_WRITE[is_chinese(question)].format(path))
        tools.append("write_file")
    return Objection(" ".join(words), tools, must_call=True) if tools and not is_stuck else None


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
    words = _FIND[is_chinese(text_of(turn[0]))]
    is_open = is_pointed and "find_fish" in kit.tools
    return Objection(words, ["find_fish"], must_call=True) if is_open else None


def _unsaved_file(question: str, turn: Sequence[BaseMessage]) -> str | None:
    wanted = None if _NO_ORDER.search(question) else _SAVE.search(question[:2000])
    tries = [
        result
        for calls in rounds_in(turn)
        for call, result in calls
        if wanted and wanted[1] in str(call["args"])
    ]
    is_held_up = len(tries) == 1 and tries[0] and is_refusal(tries[0])
    return wanted[1] if wanted and (not tries or is_held_up) else None
