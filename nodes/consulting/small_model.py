"""All that helps a small model, and would only be in a capable one's way.

Nothing here is used unless `Profile.is_small` is set. What concerns one tool is in its `Hints`.
A side effect is the model's own choice, so a nudge neither asks for one nor sends one back.
"""

import itertools
from collections.abc import Sequence

from langchain_core.messages import BaseMessage, ToolCall

from stepwell.errors import ToolError
from stepwell.model.parsing import Reply
from stepwell.model.plan import PlanFormat, Schema, write_plan
from stepwell.model.request import Objection
from stepwell.nodes.calls.references import REFERENCE, NotReady
from stepwell.nodes.kit import Kit
from stepwell.tools.contract import Effect, Example, Hints, Impact, Nudge, Tool, conduct_of
from stepwell.turns import is_chinese, latest_turn, results_in, rounds_in, text_of

REPEATED_CHARS = 200

_DIRECT_ANSWER = Example("一年有几个季节？", ["季节"], [], answer="一年有四个季节。")
_REFUSAL = Example(
    "Water my plants.", ["plants"], [], answer="I cannot do that: none of my tools waters plants."
)
# Where no tool has examples. They show a call to make, and a near miss to leave alone.
_MADE_UP_TOOL = "track_parcel(number: integer, city?: string)"
_MADE_UP_EXAMPLES = [
    Example("Where is parcel 88?", ["parcel"], [("track_parcel", {"number": 88})]),
    Example(
        "What does it cost to send a parcel to Peru?",
        ["cost", "Peru"],
        [],
        answer="I cannot tell: track_parcel only finds parcels, and no tool gives prices.",
    ),
    Example(
        "查一下寄往苏州的 12 号包裹和寄往马德里的 57 号包裹",
        ["包裹"],
        [
            ("track_parcel", {"number": 12, "city": "苏州"}),
            ("track_parcel", {"number": 57, "city": "马德里"}),
        ],
    ),
    Example(
        "我想评估一下仓库的消防风险",
        ["仓库", "消防"],
        [],
        answer="我做不到：track_parcel 只能查包裹，没有评估消防风险的工具。",
    ),
]

# It writes line ends raw. Barred from that, it closes the string and loses the rest.
_TEXT = r'([^"\\]|\\["\\/bfnrtu])*'
# After a reference's braces, it closes one bracket too many. These must pair up.
_FORMULA = r'([^"\\()]|\(' * 6 + r'[^"\\()]*' + r"\))*" * 6

_AFTER_RESULTS = (
    'If something is still to be calculated, saved or done, reply {"calls": [...]}. Otherwise'
    ' answer my request from the results, in full sentences in my language: {"answer": "..."}',
    '如果还需要计算、保存或别的操作，回复 {"calls": [...]}。'
    '否则根据结果，用完整的中文句子回答我的请求：{"answer": "..."}',
)
_AFTER_FAILURE = (
    'The call failed. If other arguments or another tool would work, reply {"calls": [...]}.'
    ' Otherwise tell me what could not be done, in my language: {"answer": "..."}',
    '调用出错了。如果换个参数或工具能完成，回复 {"calls": [...]}。'
    '否则用中文告诉我什么没做成：{"answer": "..."}',
)


class GuidedFormat(PlanFormat):
    def __init__(self, kit: Kit) -> None:
        self._kit = kit

    def examples(self) -> str:
        """It follows an example far better than it follows a rule."""
        tools = self._kit.tools
        carried = (example for name in tools for example in _hints(name, self._kit).examples)
        fitting = [each for each in carried if all(name in tools for name, _ in each.calls)]
        if fitting:
            heading, shown = "Examples:", [_REFUSAL, *sorted(fitting, key=lambda each: each.rank)]
        else:
            heading = f"Examples, from an assistant whose only tool is {_MADE_UP_TOOL}:"
            shown = _MADE_UP_EXAMPLES
        return "\n".join([heading, *map(_written, [_DIRECT_ANSWER, *shown])])

    def answer_schema(self, turn: Sequence[BaseMessage]) -> Schema:
        # After English results it drifts into English, unless its start is forced.
        start = "[\u4e00-\u9fff]" if len(turn) > 1 and is_chinese(text_of(turn[0])) else ""
        return {"type": "string", "pattern": f"^{start}{_TEXT}$"}

    def text_schema(self, tool: str) -> Schema:
        is_formula = conduct_of(self._kit.tools[tool]).takes_formula
        return {"type": "string", "pattern": f"^{_FORMULA if is_formula else _TEXT}$"}

    def after_results(self, question: str, *, have_all_failed: bool) -> str:
        # It heeds what it read last, so the request is repeated, in its own language.
        request = question if len(question) <= REPEATED_CHARS else f"…{question[-REPEATED_CHARS:]}"
        # Told that one call of several failed, it gives up on the results that it has.
        next_step = _AFTER_FAILURE if have_all_failed else _AFTER_RESULTS
        return f"> {request}\n{next_step[is_chinese(question)]}"


def _written(example: Example) -> str:
    """The intent restates the request, which makes the model restate the user's."""
    opening = {"intent": example.request.rstrip(".?？"), "keywords": example.keywords}
    steps = [(f"call{n}", name, args) for n, (name, args) in enumerate(example.calls, 1)]
    return f"User: {example.request}\n{write_plan(opening, steps, example.answer)}"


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
    if guesses or text.rstrip().endswith((":", "：")):  # Or it stopped where the figure belongs.
        if any(result is None for _, result in before):
            raise NotReady
        raise ToolError(
            f"not run, because {', '.join(guesses) or 'it'} came from no result."
            f" Call {call['name']} again with the real figures, or as it was if it is right."
        )


def nudge(reply: Reply, messages: Sequence[BaseMessage], kit: Kit) -> Objection | None:
    """Why a reply goes back: it calls the wrong tool, or it answers with a step left out."""
    turn = latest_turn(messages)
    if reply.calls:
        if not all(_only_reads(call["name"], kit) for call in reply.calls):
            return None
        nudges = {_hints(call["name"], kit).for_call(call["args"]) for call in reply.calls}
    else:
        nudges = {_hints(r.name, kit).for_result(text_of(r)) for r in results_in(turn)}
    objection = _insist(nudges.pop(), [], turn, kit) if len(nudges) == 1 else None
    if objection or reply.calls or kit.only_source:
        return objection
    return _missing_calculation(reply.text, messages, kit)


def early_nudge(messages: Sequence[BaseMessage], kit: Kit) -> Objection | None:
    """One that any answer would get after a first round, so that trip is saved."""
    is_second_reply = len(rounds_in(latest_turn(messages))) == 1
    return _missing_calculation("", messages, kit) if is_second_reply else None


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
    # A missing figure most likely comes from where the others did.
    return _insist(wanted, [result.name or "" for result in lookups], turn, kit)


def _insist(
    wanted: Nudge | None, others: Sequence[str], turn: Sequence[BaseMessage], kit: Kit
) -> Objection | None:
    """Ask for a call to the wanted tool, and allow the others, as far as they can only read."""
    if not wanted or not _only_reads(wanted.tool, kit):
        return None
    words = wanted.chinese if wanted.chinese and is_chinese(text_of(turn[0])) else wanted.english
    return Objection(words, [wanted.tool, *(name for name in others if _only_reads(name, kit))])


def _only_reads(name: str, kit: Kit) -> bool:
    impact = conduct_of(kit.tools[name]).impact if name in kit.tools else None
    return isinstance(impact, Impact) and impact.effect is Effect.READS


def _hints(name: str | None, kit: Kit) -> Hints:
    tool = kit.tools.get(name or "")
    return tool.hints if isinstance(tool, Tool) else Hints()
