"""Giving a result to each call that a cancelled turn left open."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from stepwell.nodes.calls.stored import recent_writes
from stepwell.turns import calls_of, paired


async def close_open_calls(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The update to `messages`, which is empty if no call is open."""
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
