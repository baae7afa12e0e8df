"""A stored thread as text."""

import itertools
import json

from stepwell.cli.terminal import one_line, write
from stepwell.runs.conversation.answers import describe_call, text_in
from stepwell.runs.records import Json, Thread
from stepwell.runs.to_json import jsonable

RESULT_CHARS = 200
SPEAKERS = {"human": "You", "user": "You", "ai": "Agent", "assistant": "Agent"}


def write_transcript(thread: Thread) -> None:
    """Its messages and what it waits for. A graph without messages has its state shown."""
    write(one_line(f"Thread {thread['thread_id']} ({thread['status']})"))
    values = jsonable(thread["values"])
    messages = values.get("messages") if isinstance(values, dict) else None
    if isinstance(messages, list) and all(isinstance(message, dict) for message in messages):
        for message in messages:
            _write_message(message)
    elif values:
        write(json.dumps(values, ensure_ascii=False, indent=2))
    for interrupt in itertools.chain(*thread["interrupts"].values()):
        write(f"\nWaits for: {one_line(json.dumps(interrupt['value'], ensure_ascii=False))}")
    if error := thread["error"]:
        write(f"\nFailed: {one_line(error['message'])}")


def _write_message(message: Json) -> None:
    role, text = str(message.get("role") or message.get("type")), text_in(message)
    if role == "tool":
        write(one_line(f"<- {message.get('name') or 'tool'}: {text}", RESULT_CHARS))
        return
    write(f"\n{SPEAKERS.get(role, one_line(role))}:")
    # The margin keeps a message's lines from passing for lines of ours.
    for line in text.splitlines():
        write(f"  {line}".rstrip())
    for call in message.get("tool_calls") or ():
        write(one_line(f"-> {describe_call(call)}"))
