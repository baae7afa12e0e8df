"""A stored thread as text."""

import itertools
import json

from stepwell.cli.terminal import one_line, write
from stepwell.runs.conversation.answers import describe_call, text_in
from stepwell.runs.records import Json, Thread
from stepwell.runs.to_json import jsonable
from stepwell.turns import INPUT_END, INPUT_START, own_words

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
    speaker = SPEAKERS.get(role, one_line(role))
    write(f"\n{speaker}:")
    # The margin keeps a message's lines from passing for lines of ours.
    for line in _typed_lines(text) if speaker == "You" else text.splitlines():
        write(f"  {line}".rstrip())
    for call in message.get("tool_calls") or ():
        write(one_line(f"-> {describe_call(call)}"))


def _typed_lines(text: str) -> list[str]:
    """The user's words, after any input that was attached to them, which is quoted."""
    words = own_words(text)
    attached = text.removesuffix(words).removeprefix(INPUT_START).removesuffix(INPUT_END)
    return [*(f"> {line}" for line in attached.splitlines()), *words.splitlines()]
