"""The first node: from the user's message to an intent, keywords and the first calls."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from stepwell.errors import InputError
from stepwell.nodes.calls.stored import recent_writes
from stepwell.nodes.consulting.consult import consult
from stepwell.nodes.kit import Kit
from stepwell.notes import notes_of
from stepwell.state import State, Update, total_usage
from stepwell.turns import calls_of, latest_turn, paired


async def extract_intent(state: State, kit: Kit, *, is_streamed: bool = True) -> Update:
    messages = state.get("messages", [])
    turn = latest_turn(messages)
    is_asked = turn and turn[0].type == "human" and turn[0].content and not turn[0].text.isspace()
    if not is_asked or notes_of(turn[-1])["kind"] == "turn_answer":
        raise InputError(
            'There is no question; send {"messages": [{"role": "user", "content": "…"}]}.'
        )
    mended = await _close_open_calls(messages)
    update = await consult(mended[1:] or messages, kit, total_usage(), is_streamed=is_streamed)
    return update | {"messages": [*mended, *update["messages"]]}


async def _close_open_calls(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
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
    closed = paired([*unfinished, *results])
    # The results belong before the new question, and the reducer can only append.
    return [RemoveMessage(REMOVE_ALL_MESSAGES), *messages[:start], *closed]
