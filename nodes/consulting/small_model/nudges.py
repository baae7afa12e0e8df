"""Sending a small model's reply back, once, where it evidently went wrong.

A side effect is the model's own choice. So a nudge forces none but one that it has just tried, and
holds one back only so that something is read first.
"""

import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from langchain_core.messages import BaseMessage, ToolCall

from stepwell.errors import ToolError, phrase
from stepwell.model.parsing import Reply
from stepwell.model.request import Objection
from stepwell.nodes.calls.references import REFERENCE, NotReady
from stepwell.nodes.kit import Kit
from stepwell.tools.contract import Effect, Hints, Impact, Nudge, hints_of, only_reads
from stepwell.turns import is_chinese, latest_turn, own_words, results_in, rounds_in, text_of

MOST_TRIES = 3
_FILE_NAME = re.compile(r"\w\.[a-z]{2,4}(?![a-z])")
_NOT_RUN = "not run, because"
_AGAIN = "with what the results really say, or as it was if it is right."
_NOT_DONE = (
    'If I only talked, answer. But words change nothing: to do what I asked, call "{}".',
    '如果我只是闲聊，直接回答。但光说不会改变任何东西：要做我要求的事，请调用 "{}"。',
)
_MEND = (
    "Call {} again, corrected as the error says, and keep every condition of my request.",
    "请按错误提示改正，再调用一次 {}，不要漏掉我的条件。",
)


def refuse_guesses(call: ToolCall, messages: Sequence[BaseMessage], kit: Kit) -> None:
    """In place of a reference, it may write the figure that it expects.

    Such a call waits for those before it, and runs only if they bear the figure out.
    """
    text = str(call["args"].get(_hints(call["name"], kit).figures_in or "", ""))
    if not text or REFERENCE.search(text):
        return
    steps = rounds_in(latest_turn(messages))[-1]
    before = list(itertools.takewhile(lambda step: step[0]["id"] != call["id"], steps))
    if all(other["name"] == call["name"] for other, _ in before):
        return
    guesses = kit.unsupported_in(text, messages)
    # With no figure, it may have left a gap for the result, or described it.
    is_blind = not re.search(r"\d", text) and any(_only_reads(c["name"], kit) for c, _ in before)
    if guesses or is_blind or text.rstrip().endswith((":", "：")):
        if any(result is None for _, result in before):
            raise NotReady
        raise ToolError(
            f"{_NOT_RUN} {', '.join(guesses) or 'it'} came from no result."
            f" Call {call['name']} again {_AGAIN}"
        )


def asking_if_unnamed(impact: Impact, messages: Sequence[BaseMessage]) -> Impact:
    """When it is stuck on a file that the user named, it is apt to make one up of its own."""
    if impact.effect is not Effect.CREATES:
        return impact
    said = [own_words(text_of(each)).casefold() for each in messages if each.type == "human"]
    unnamed = [p for p in impact.paths[:1] if all(p.name.casefold() not in text for text in said)]
    if not unnamed or not _FILE_NAME.search(said[-1]):
        return impact
    warning = phrase("unnamed", "This makes {name}, which you did not name.", name=unnamed[0])
    return replace(impact, effect=Effect.CHANGES, warning=warning)


def nudge(
    reply: Reply, messages: Sequence[BaseMessage], kit: Kit, actions: Collection[str]
) -> Objection | None:
    """Why a reply goes back: it calls the wrong tool, or it answers with a step left out."""
    turn = latest_turn(messages)
    if reply.calls:
        acting = [call for call in reply.calls if not _only_reads(call["name"], kit)]
        if acting and len(turn) > 1:
            return None
        nudges = {_hints(c["name"], kit).for_call(c["args"]) for c in acting or reply.calls}
    else:
        nudges = {_hints(r.name, kit).for_result(text_of(r)) for r in results_in(turn)}
    objection = _insist(nudges.pop(), [], turn, kit) if len(nudges) == 1 else None
    if objection or reply.calls or kit.only_source:
        return objection
    return _missing_calculation(reply.text, messages, kit) or _missing_action(actions, turn, kit)


def _missing_action(
    actions: Collection[str], turn: Sequence[BaseMessage], kit: Kit
) -> Objection | None:
    if not is_left_undone(actions, turn, kit):
        return None
    return Objection(_NOT_DONE[is_chinese(text_of(turn[0]))].format('", "'.join(sorted(actions))))


def is_left_undone(actions: Collection[str], turn: Sequence[BaseMessage], kit: Kit) -> bool:
    """It is apt to say that a thing is done, and not do it."""
    tried = (result for result in results_in(turn) if _NOT_RUN not in text_of(result)[:30])
    return bool(actions) and all(_only_reads(result.name or "", kit) for result in tried)


def early_nudge(messages: Sequence[BaseMessage], kit: Kit) -> Objection | None:
    """One that any answer would get after these results, so that trip is saved."""
    turn = latest_turn(messages)
    rounds = rounds_in(turn)
    for call, result in rounds[-1] if 0 < len(rounds) < MOST_TRIES else ():
        error = text_of(result) if result and result.status == "error" else ""
        if error.endswith(_AGAIN) or _hints(call["name"], kit).can_mend(error):
            return Objection(
                _MEND[is_chinese(text_of(turn[0]))].format(call["name"]), [call["name"]]
            )
    return _missing_calculation("", messages, kit) if len(rounds) == 1 else None


def _missing_calculation(
    answer: str, messages: Sequence[BaseMessage], kit: Kit
) -> Objection | None:
    """Each step is insisted on once. After that the answer stands, with its figures checked."""
    turn = latest_turn(messages)
    results = results_in(turn)
    wanted = next(filter(None, (_hints(name, kit).for_stray_figure for name in kit.tools)), None)
    lookups = [result for result in results if not _hints(result.name, kit).figures_in]
    if not wanted or not results or (lookups and lookups[-1].status == "error"):
        return None
    sums = [result.status for result in results if result.name == wanted.tool]
    tries = sum(any(call["name"] == wanted.tool for call, _ in calls) for calls in rounds_in(turn))
    if tries >= 2 or sums[-2:] == ["error"] * 2:
        return None
    if sums != ["error"] and all("/" in stray for stray in kit.unsupported_in(answer, messages)):
        return None  # Nothing is unsupported but links.
    # A missing figure most likely comes from where the others did, unless it has looked twice.
    names = [result.name or "" for result in lookups]
    return _insist(wanted, names if len(rounds_in(turn)) == 1 and not sums else [], turn, kit)


def _insist(
    wanted: Nudge | None, others: Sequence[str], turn: Sequence[BaseMessage], kit: Kit
) -> Objection | None:
    """Ask for a call to the wanted tool, and allow the others, as far as they can only read."""
    if not wanted or not _only_reads(wanted.tool, kit):
        return None
    words = wanted.chinese if wanted.chinese and is_chinese(text_of(turn[0])) else wanted.english
    return Objection(words, [wanted.tool, *(name for name in others if _only_reads(name, kit))])


def _only_reads(name: str, kit: Kit) -> bool:
    return name in kit.tools and only_reads(kit.tools[name])


def _hints(name: str | None, kit: Kit) -> Hints:
    return hints_of(kit.tools.get(name or ""))
