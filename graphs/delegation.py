"""Telling a question that another graph's model wrote from one that a person did."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables.config import var_child_runnable_config

from stepwell.langgraph_internals import CONFIG_KEY_READ
from stepwell.tools.web.provenance import as_delegated
from stepwell.turns import waiting_calls


def mark_delegated(graph_input: object) -> Any:
    """A graph that starts while its parent's model waits for a call is serving that call."""
    if not isinstance(graph_input, dict) or not (given := graph_input.get("messages")):
        return graph_input
    if not waiting_calls(thread := _parents_thread()):
        return graph_input
    messages = convert_to_messages(given if isinstance(given, list) else [given])
    return graph_input | {"messages": [as_delegated(message, thread) for message in messages]}


def _parents_thread() -> Sequence[BaseMessage]:
    try:
        held = (var_child_runnable_config.get() or {})["configurable"][CONFIG_KEY_READ]("messages")
    except KeyError:
        return ()
    return [m for m in held if isinstance(m, BaseMessage)] if isinstance(held, list) else ()
