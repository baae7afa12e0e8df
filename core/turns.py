"""Reading a thread's messages. A turn is one user message and all that follows it."""

import json
import re
import uuid
from collections.abc import Iterator, Sequence
from typing import cast

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from stepwell.notes import details_of, notes_of, text_notes_of

INTERRUPTED = "Error: this call was stopped before it gave a result, so it may not have run."
INPUT_START, INPUT_END = "<attached_input>\n", "\n</attached_input>\n\n"
FILES_START = "Attached files, which the file tools can read: "


def new_id() -> str:
    return str(uuid.uuid4())


def latest_turn(messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    for index in range(len(messages) - 1, -1, -1):
        if messages[index].type == "human":
            return messages[index:]
    return messages


def text_of(message: BaseMessage) -> str:
    return message.content if isinstance(message.content, str) else str(message.text)


def with_input(question: str, data: str) -> str:
    """One message of the user's question and of text that somebody else may have written."""
    return f"{INPUT_START}{data}{INPUT_END}{question}"


def mention(names: Sequence[str]) -> str:
    """The last line of attached input, which tells the model of files in the workspace."""
    return FILES_START + json.dumps(list(dict.fromkeys(names)), ensure_ascii=False)[1:-1]


def own_words(text: str) -> str:
    """A user's message without the input that was attached to it."""
    return text.rpartition(INPUT_END)[2] if text.startswith(INPUT_START) else text


def given_text(message: BaseMessage) -> str:
    """What vouches for a figure or a link. A model's question carries the user's words."""
    said = text_notes_of(message).get("user_said")
    return text_of(message) if said is None else str(said)


def calls_of(message: BaseMessage) -> list[ToolCall]:
    return cast(AIMessage, message).tool_calls if message.type == "ai" else []


def results_in(messages: Sequence[BaseMessage]) -> list[ToolMessage]:
    return [cast(ToolMessage, message) for message in messages if message.type == "tool"]


def sourced_answers(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The answers that have sources. A first look rules most messages out cheaply."""
    likely = (message for message in messages if message.response_metadata.get("sources"))
    return [m for m in likely if m.type == "ai" and notes_of(m).get("sources")]


def is_refusal(message: BaseMessage) -> bool:
    """Whether this is the result of a call that never ran."""
    return isinstance(message, ToolMessage) and bool(details_of(message).get("refused"))


def is_independent(result: ToolMessage) -> bool:
    """Whether its tool declared, when it ran, that no other call's text can reach its result."""
    return details_of(result).get("independent") is True


def exchanges_in(messages: Sequence[BaseMessage]) -> Iterator[tuple[object, ToolMessage]]:
    """The arguments and the result of each call that may have run, in the order that they ended."""
    written: dict[str | None, object] = {}
    for message in messages:
        written |= {call["id"]: call["args"] for call in calls_of(message)}
        if isinstance(message, ToolMessage) and not is_refusal(message):
            yield details_of(message).get("args", written.get(message.tool_call_id, {})), message


def values_in(args: object) -> Iterator[object]:
    """The texts and numbers in a call's arguments, at any depth."""
    if isinstance(args, dict | list):
        for item in args.values() if isinstance(args, dict) else args:
            yield from values_in(item)
    else:
        yield args


def rounds_in(messages: Sequence[BaseMessage]) -> list[list[tuple[ToolCall, ToolMessage | None]]]:
    """The calls of each reply that made any, with their results so far."""
    rounds: list[tuple[list[ToolCall], dict[str | None, ToolMessage]]] = []
    for message in messages:
        # Not `isinstance`, which is slow for Pydantic's classes, and this may read a whole thread.
        if (kind := message.type) == "ai" and (calls := cast(AIMessage, message).tool_calls):
            rounds.append((calls, {}))
        elif kind == "tool" and rounds:
            result = cast(ToolMessage, message)
            rounds[-1][1].setdefault(result.tool_call_id, result)
    return [[(call, results.get(call["id"])) for call in calls] for calls, results in rounds]


def waiting_calls(messages: Sequence[BaseMessage]) -> list[ToolCall]:
    """The latest reply's calls that have no result yet."""
    rounds = rounds_in(latest_turn(messages))
    return [call for call, result in rounds[-1] if result is None] if rounds else []


def failed_result(call: ToolCall, text: str) -> ToolMessage:
    return ToolMessage(
        text, id=new_id(), tool_call_id=call["id"], name=call["name"], status="error"
    )


def paired(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The messages with exactly one result straight after each call, as model APIs demand."""
    rounds = iter(rounds_in(messages))
    ordered: list[BaseMessage] = []
    for message in messages:
        if message.type == "ai" and cast(AIMessage, message).invalid_tool_calls:
            ordered.append(message.model_copy(update={"invalid_tool_calls": []}))
        elif message.type != "tool":
            ordered.append(message)
        if calls_of(message):
            ordered += [result or failed_result(call, INTERRUPTED) for call, result in next(rounds)]
    return ordered


def seconds_spent(turn: Sequence[BaseMessage]) -> float:
    """Working time. Waiting for an approval, or for a restart, does not count."""
    spent = 0.0
    for message in turn:
        if isinstance(message, ToolMessage):
            spent = max(spent, details_of(message).get("spent", 0))
        else:
            spent += notes_of(message).get("seconds", 0)
    return spent


def withheld_in(messages: Sequence[BaseMessage]) -> set[str]:
    """The ids of messages that a provider's moderation refused while these were written."""
    return {each for m in messages for each in notes_of(m).get("withheld", ())}


def is_chinese(text: str) -> bool:
    """Whether a message is written in Chinese, and does not merely quote a Chinese name."""
    sample = own_words(text)[:2000]
    characters = len(re.findall("[\u4e00-\u9fff]", sample))
    if re.search("[\u3040-\u30ff]", sample):
        return False
    return characters > 0 and characters > len(re.findall(r"\b[a-z]{2,}\b(?![.\w])", sample))
