"""Giving a result to each call that a cancelled turn left open."""

import asyncio
from collections.abc import Sequence

from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from stepwell.langgraph_internals import CONFIG_KEY_CHECKPOINTER
from stepwell.nodes.calls.stored import is_blocking_run
from stepwell.turns import calls_of, paired

SEARCHED_CHECKPOINTS = 8


async def close_open_calls(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The update to `messages`, which is empty if no call is open."""
    start = len(messages)
    while start and (messages[start - 1].type != "ai" or calls_of(messages[start - 1])):
        start -= 1
    unfinished = messages[start:]
    if len(paired(unfinished)) <= len(unfinished):
        return []
    closed = paired([*unfinished, *await _loose_results()])
    # The results belong before the new question, and the reducer can only append.
    return [RemoveMessage(REMOVE_ALL_MESSAGES), *messages[:start], *closed]


async def _loose_results() -> list[ToolMessage]:
    """New input drops a broken-off step whole, but its finished tasks' writes are still stored."""
    configurable = get_config()["configurable"]
    if not (saver := configurable.get(CONFIG_KEY_CHECKPOINTER)):
        return []
    namespace = configurable["checkpoint_ns"].rpartition("|")[0]
    thread: RunnableConfig = {
        "configurable": {"thread_id": configurable["thread_id"], "checkpoint_ns": namespace}
    }
    if is_blocking_run.get():
        saved = await asyncio.to_thread(lambda: [*saver.list(thread, limit=SEARCHED_CHECKPOINTS)])
    else:
        saved = [each async for each in saver.alist(thread, limit=SEARCHED_CHECKPOINTS)]
    writes = (write for each in saved for write in each.pending_writes or ())
    lists = (value for _, key, value in writes if key == "messages" and isinstance(value, list))
    return [message for each in lists for message in each if isinstance(message, ToolMessage)]
