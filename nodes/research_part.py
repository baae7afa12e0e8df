"""The middle node of `research`: what goes into `agent` for one part, and what comes out."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NotRequired

from langchain_core.messages import AnyMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage
from typing_extensions import TypedDict

from stepwell.nodes.kit import Used, current_share
from stepwell.nodes.limits import used_by
from stepwell.nodes.split_question import PART
from stepwell.notes import ResultNotes
from stepwell.state import Update, Usage, total_usage
from stepwell.turns import latest_turn, new_id, results_in, rounds_in, seconds_spent, waiting_calls


class Subquestion(TypedDict):
    call: ToolCall
    messages: list[AnyMessage]
    steps: NotRequired[int]
    seconds: NotRequired[float]
    usage: NotRequired[Usage]
    """These three are what the job has used so far."""
    ways: NotRequired[int]
    """How many share the tokens that are left."""


def is_unsplit(turn: Sequence[BaseMessage]) -> bool:
    return [len(calls) for calls in rounds_in(turn)] == [1]


def parts_of(messages: Sequence[AnyMessage], usage: Usage) -> list[Subquestion]:
    """A question that was not split goes to the agent with its whole thread."""
    turn = latest_turn(messages)
    calls = [call for call in waiting_calls(turn) if call["name"] == PART]
    is_whole = is_unsplit(turn)
    return [
        Subquestion(
            call=call,
            messages=list(messages[:-1]) if is_whole else [HumanMessage(call["args"]["question"])],
            steps=used_by(turn).steps,
            seconds=seconds_spent(turn),
            usage=usage,
            ways=1 if is_whole else len(calls) + 1,  # One share is kept for the report.
        )
        for call in calls
    ]


@contextlib.contextmanager
def within_share(part: Subquestion) -> Iterator[None]:
    """Holds the agent to this part's share of what the job has left."""
    used = Used(part.get("steps", 0), part.get("seconds", 0), part.get("usage", total_usage()))
    token = current_share.set((used, part.get("ways", 1)))
    try:
        yield
    finally:
        current_share.reset(token)


def finding(part: Subquestion, output: dict[str, Any]) -> Update:
    turn = latest_turn(output["messages"])
    details = ResultNotes(
        kind="part_answer",
        sources=output["sources"],
        files=output.get("files", []),
        unsupported=output["unsupported"],
        stop_reason=output["stop_reason"],
        usage=output["usage"],
        checked=bool(results_in(turn)),
        steps=len(rounds_in(turn)),
        spent=round(part.get("seconds", 0) + seconds_spent(turn), 3),
    )
    call = part["call"]
    result = ToolMessage(
        output["answer"], id=new_id(), tool_call_id=call["id"], name=call["name"], artifact=details
    )
    return {"messages": [result]}
