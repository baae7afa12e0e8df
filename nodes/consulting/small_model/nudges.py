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
from stepwell.model.plan import PlanFormat
from stepwell.model.request import Objection
from stepwell.nodes.calls.references import REFERENCE, NotReady
from stepwell.nodes.kit import Kit
from stepwell.notes import notes_of
from stepwell.tools.contract import Effect, Hints, Impact, Nudge, hints_of, only_reads
from stepwell.turns import (
    is_chinese,
    latest_turn,
    own_words,
    results_in,
    rounds_in,
    text_of,
    values_in,
)
from stepwell.words import terms

MOST_TRIES = 3
_FILE_NAME = re.compile(r"\w\.[a-z]{2,4}(?![a-z])")
_NOT_RUN = "not run, because"
_AGAIN = "with what the results really say, or as it was if it is right."
_NOT_DONE = (
    'If I only talked, answer. But words change nothing: to do what I asked, call "{}".',
    '如果我只是闲聊，直接回答。但光说不会改变任何东西：要做我要求的事，请调用 "{}"。',
)
_GO_ON = (
    'Reading changed nothing. Now call "{}" to do what I asked. Keep only what should stay.',
    '读取不会改变任何东西。现在调用 "{}" 完成我的要求，只保留应该保留的内容。',
)
_OWN_WORDS = ("Use only the names and words of my request.", "只用我的请求里的名称和词语。")
_NO_STRAYS = (
    "Give only figures that the results hold, in their units. For any other, make a call.",
    "只能用结果里已有的数字和单位。需要别的数字就调用工具。",
)
_MEND = (
    "Call {} again, corrected as the error says, and keep every condition of my request.",
    "请按错误提示改正，再调用一次 {}，不要漏掉我的条件。",
)


def refuse_guesses(call: ToolCall, messages: Sequence[BaseMessage], kit: Kit) -> None:
    """In place of a reference, it may write the figure that it expects.

    Such a call waits for those before it, and runs only if they bear the figure out.
    """
    steps = rounds_in(latest_turn(messages))[-1]
    before = list(itertools.takewhile(lambda step: step[0]["id"] != call["id"], steps))
    others = [other for other, _ in before if other["name"] != call["name"]]
    if not others or not (guess := _guess_in(call, others, messages, kit)):
        return
    if any(result is None for _, result in before):
        raise NotReady
    if _hints(call["name"], kit).figures_in or all(r and r.status != "error" for _, r in before):
        raise ToolError(
            f"{_NOT_RUN} {guess} came from no result. Call {call['name']} again {_AGAIN}"
        )
    raise ToolError(f"{_NOT_RUN} an earlier call failed.")


def _guess_in(
    call: ToolCall, earlier: Sequence[ToolCall], messages: Sequence[BaseMessage], kit: Kit
) -> str:
    """What it cannot have known before the `earlier` calls gave their results."""
    hints = _hints(call["name"], kit)
    sources = [other for other in earlier if _hints(other["name"], kit).is_source]
    if not hints.figures_in:
        return "it" if sources and not hints.is_source else ""
    text = str(call["args"].get(hints.figures_in, ""))
    if not text or REFERENCE.search(text):
        # All of a source's text belongs only where it came from, as when a line is added.
        read = [value for other in sources for value in other["args"].values()]
        return "it" if text and read and all(v not in read for v in call["args"].values()) else ""
    # With no figure, it may have left a gap for the result, or described it.
    is_blind = not re.search(r"\d", text) and any(_only_reads(c["name"], kit) for c in earlier)
    has_gap = is_blind or text.rstrip().endswith((":", "："))
    return ", ".join(kit.unsupported_in(text, messages)) or ("it" if has_gap else "")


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
    reply: Reply, messages: Sequence[BaseMessage], kit: Kit, form: PlanFormat
) -> Objection | None:
    """Why a reply goes back: it calls the wrong tool, or it answers with a step left out."""
    turn = latest_turn(messages)
    if _copies(reply, form.example_words, messages, kit):
        # It may first have to find the name that it lacks.
        sources = (name for name in form.tools if _hints(name, kit).is_source)
        tools = [*(call["name"] for call in reply.calls), *sources]
        return Objection(_OWN_WORDS[is_chinese(text_of(turn[0]))], tools, hides_examples=True)
    if reply.calls:
        return _redirect(reply.calls, turn, kit)
    if is_left_undone((), turn, kit):
        owed = _put_off(turn)
        return Objection(_GO_ON[is_chinese(text_of(turn[0]))].format('", "'.join(owed)), owed)
    nudges = {_hints(r.name, kit).for_result(text_of(r)) for r in results_in(turn)}
    objection = _insist(nudges.pop(), [], turn, kit) if len(nudges) == 1 else None
    if objection or kit.only_source:
        return objection
    missing = _missing_calculation(reply.text, messages, kit)
    if missing and not form.may_need_sum:  # Made to calculate, it would make a sum up.
        missing = Objection(_NO_STRAYS[is_chinese(text_of(turn[0]))])
    return missing or _missing_action(form.actions, turn, kit)


def _redirect(calls: Sequence[ToolCall], turn: Sequence[BaseMessage], kit: Kit) -> Objection | None:
    """Where the calls' arguments show that another tool was meant, or should come first."""
    acting = [call for call in calls if not _only_reads(call["name"], kit)]
    if acting and len(turn) > 1:
        return None
    nudges = {_hints(call["name"], kit).for_call(call["args"]) for call in acting or calls}
    objection = _insist(nudges.pop(), [], turn, kit) if len(nudges) == 1 else None
    return objection and replace(objection, puts_off=sorted({call["name"] for call in acting}))


def _put_off(turn: Sequence[BaseMessage]) -> list[str]:
    return [name for message in turn for name in notes_of(message).get("put_off", ())]


def _copies(
    reply: Reply, examples: Collection[str], messages: Sequence[BaseMessage], kit: Kit
) -> bool:
    """Whether a call has an example's subject, which nobody spoke of."""
    values = (str(value) for call in reply.calls for value in values_in(call["args"]))
    copied = set(terms(" ".join(values))).intersection(examples)
    known = (str(kit.offer.sent), *kit.instructions, *map(text_of, messages))
    return bool(copied and copied.difference(*map(terms, known)))


def _missing_action(
    actions: Collection[str], turn: Sequence[BaseMessage], kit: Kit
) -> Objection | None:
    if not is_left_undone(actions, turn, kit):
        return None
    return Objection(_NOT_DONE[is_chinese(text_of(turn[0]))].format('", "'.join(sorted(actions))))


def is_left_undone(actions: Collection[str], turn: Sequence[BaseMessage], kit: Kit) -> bool:
    """It is apt to say that a thing is done, and not do it."""
    tried = (result for result in results_in(turn) if _NOT_RUN not in text_of(result)[:30])
    is_wanted = bool(actions or _put_off(turn))
    return is_wanted and all(_only_reads(result.name or "", kit) for result in tried)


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
