"""The first node: from the user's message to an intent, keywords and the first calls."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage, RemoveMessage, ToolCall, ToolMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from stepwell.errors import InputError
from stepwell.nodes.calls.stored import recent_writes
from stepwell.nodes.consulting.consult import consult
from stepwell.nodes.kit import Kit
from stepwell.notes import ResultNotes, notes_of
from stepwell.state import State, Update, total_usage
from stepwell.turns import INTERRUPTED, calls_of, failed_result, latest_turn, paired, rounds_in

UNANSWERED = "Error: not run. It needed approval, and the user sent a message instead."


async def extract_intent(state: State, kit: Kit, *, is_streamed: bool = True) -> Update:
    messages = state.get("messages", [])
    turn = latest_turn(messages)
    is_asked = turn and turn[0].type == "human" and turn[0].content and not turn[0].text.isspace()
    if not is_asked or notes_of(turn[-1])["kind"] == "turn_answer":
        raise InputError(
            'There is no question; send {"messages": [{"role": "user", "content": "…"}]}.'
        )
    mended = await _close_open_calls(messages, was_asking=bool(state.get("asking")))
    update = await consult(mended[1:] or messages, kit, total_usage(), is_streamed=is_streamed)
    return update | {"messages": [*mended, *update["messages"]]}


async def _close_open_calls(
    messages: Sequence[BaseMessage], *, was_asking: bool
) -> list[BaseMessage]:
    """The update that gives a result to each call that a cancelled turn left open, if any."""
    start = len(messages)
    while start and (messages[start - 1].type != "ai" or calls_of(messages[start - 1])):
        start -= 1
    unfinished = messages[start:]
    if len(paired(unfinished)) <= len(unfinished):
        return []
    # New input drops a broken-off step whole, but its finished tasks' writes are still stored.
    written = (each for each in await recent_writes("messages") if isinstance(each, list))
    results = (message for each in written for message in each if isinstance(message, ToolMessage))
    last_calls = [call for call, _ in rounds_in(unfinished)[-1]]
    stand_ins = (_no_result(call, was_asking=was_asking) for call in last_calls)
    closed = paired([*unfinished, *results, *stand_ins])
    # The results belong before the new question, and the reducer can only append.
    return [RemoveMessage(REMOVE_ALL_MESSAGES), *messages[:start], *closed]


def _no_result(call: ToolCall, *, was_asking: bool) -> ToolMessage:
    """No call is under way while a person is being asked, so then it is known not to have run."""
    result = failed_result(call, UNANSWERED if was_asking else INTERRUPTED)
    how = ResultNotes(refused=True) if was_asking else ResultNotes(stopped=True)
    result.artifact = how | {"kind": "call_result", "args": call["args"]}
    return result
