"""The first node: from the user's message to an intent, keywords and the first calls."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from stepwell.errors import InputError
from stepwell.nodes.consult import consult
from stepwell.nodes.kit import Kit
from stepwell.state import State, Update, total_usage
from stepwell.turns import calls_of, latest_turn, paired


async def extract_intent(state: State, kit: Kit) -> Update:
    messages = require_question(state)
    mended = close_open_calls(messages)
    update = await consult(mended[1:] or messages, kit, total_usage())
    return blank_outcome() | update | {"messages": [*mended, *update["messages"]]}


def require_question(state: State) -> Sequence[BaseMessage]:
    messages = state.get("messages", [])
    turn = latest_turn(messages)
    is_asked = turn and turn[0].type == "human" and turn[0].content and not turn[0].text.isspace()
    if not is_asked or "unsupported" in turn[-1].response_metadata:  # Only our answers have it.
        raise InputError(
            'There is no question; send {"messages": [{"role": "user", "content": "…"}]}.'
        )
    return messages


def blank_outcome() -> Update:
    """Clears the last turn's outcome."""
    texts: Update = {"answer": "", "intent": "", "stop_reason": None}
    return texts | {"keywords": [], "sources": [], "unsupported": []}


def close_open_calls(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The update, if any is needed, that gives a result to each call of a cancelled turn."""
    start = len(messages)
    while start and (messages[start - 1].type != "ai" or calls_of(messages[start - 1])):
        start -= 1
    unfinished = paired(messages[start:])
    if len(unfinished) <= len(messages) - start:
        return []
    # The results belong before the new question, and the reducer can only append.
    return [RemoveMessage(REMOVE_ALL_MESSAGES), *messages[:start], *unfinished]
