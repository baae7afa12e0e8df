"""The middle node of `research`: what goes into `agent` for one part, and what comes out."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AnyMessage, HumanMessage, ToolCall, ToolMessage
from typing_extensions import TypedDict

from stepwell.notes import ResultNotes
from stepwell.state import Update
from stepwell.turns import latest_turn, new_id, results_in, text_of, waiting_calls


class Subquestion(TypedDict):
    call: ToolCall
    messages: list[AnyMessage]


def parts_of(messages: Sequence[AnyMessage]) -> list[Subquestion]:
    """A question that was not split goes to the agent with its whole thread."""
    calls = waiting_calls(messages)
    if [call["args"]["question"] for call in calls] == [text_of(latest_turn(messages)[0])]:
        return [Subquestion(call=calls[0], messages=list(messages[:-1]))]
    return [
        Subquestion(call=call, messages=[HumanMessage(call["args"]["question"])]) for call in calls
    ]


def finding(part: Subquestion, output: dict[str, Any]) -> Update:
    details = ResultNotes(
        kind="part_answer",
        sources=output["sources"],
        files=output.get("files", []),
        unsupported=output["unsupported"],
        stop_reason=output["stop_reason"],
        usage=output["usage"],
        checked=bool(results_in(latest_turn(output["messages"]))),
    )
    call = part["call"]
    result = ToolMessage(
        output["answer"], id=new_id(), tool_call_id=call["id"], name=call["name"], artifact=details
    )
    return {"messages": [result]}
