"""Keeping the words of a reply that was stopped while the model wrote it.

A cancelled node returns nothing, so its words are stored beside its checkpoint, as a command's
update is. They show in the state at once, a new question follows them, and the step can go on.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar, cast

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage

from stepwell.model.live_text import LiveText
from stepwell.nodes.calls.stored import write_aside
from stepwell.notes import ReplyNotes, notes_of
from stepwell.state import State

logger = logging.getLogger("stepwell.nodes")

_Input = TypeVar("_Input")


@asynccontextmanager
async def keeping_words(live_text: LiveText) -> AsyncIterator[None]:
    try:
        yield
    except asyncio.CancelledError:
        if live_text.shown:
            notes = dict(ReplyNotes(kind="turn_answer", stopped=True))
            words = AIMessage(live_text.shown, id=live_text.message_id, response_metadata=notes)
            try:
                await write_aside("messages", [words])
            except Exception as error:  # The thread may be gone, and the cancel must get through.
                logger.debug("A stopped reply was not kept: %s", error)
        raise


def without_stopped_reply(given: _Input) -> tuple[_Input, list[BaseMessage]]:
    """A node's input for writing that reply afresh, and the update that takes the old one out."""
    state = cast(State, given)
    messages = state.get("messages", [])
    end = len(messages)
    while end and notes_of(messages[end - 1]).get("stopped"):
        end -= 1
    if end == len(messages):
        return given, []
    removals: list[BaseMessage] = [RemoveMessage(each.id or "") for each in messages[end:]]
    return cast(_Input, {**state, "messages": messages[:end]}), removals
