"""What Stepwell stores with a message beside its text, and the only readers of that.

This is a stored format: add keys, but change the meaning of none. A flag that is left out is false.
Notes of version 0.1.0 have no `kind`, so the readers work it out. What another program put in the
same place is `foreign`, and none of it is read.
"""

from typing import Literal, NotRequired, TypeVar, cast

from langchain_core.messages import BaseMessage, ToolMessage
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from stepwell.state import TurnOutcome


class ResultNotes(TurnOutcome, total=False):
    """A tool message's `artifact`. A call has `sources` and `files`, and a part a whole outcome."""

    kind: Literal["call_result", "part_answer", "foreign"]
    args: dict[str, object]
    """What the tool was given, after references and edits."""
    saved: dict[str, str]
    """Which of `args` hold the `text` that it wrote to a file, and what that is `in_place_of`."""
    cut: bool
    """The text is only part of the result."""
    image: str
    """A `data:` URL of a picture that the model is shown beside the text."""
    edited: bool
    """A person changed the arguments, and the text's last line says so."""
    refused: bool
    """The call failed a check, and never ran."""
    settled: bool
    """It was declined, or its outcome is unknown, so this turn may not make it again."""
    declined: bool
    """A person rejected the call."""
    stopped: bool
    """Its run was stopped before it gave a result."""
    receipt: bool
    """It only says that the call worked."""
    independent: bool
    """Its tool declared that no other call's text can reach its result."""
    seconds: float
    spent: float
    """The turn's working time when the call ended, in seconds."""
    checked: bool
    """The part's answer was checked against tool results."""
    steps: int
    """The rounds of calls that the part made."""


class ReplyNotes(TurnOutcome, total=False):
    """An AI message's `response_metadata`.

    A turn's first reply has the intent and keywords, and its answer has the rest of the outcome.
    Calls that come with a `stop_reason` are the last round, made after that limit was reached.
    """

    kind: Literal["tool_calls", "turn_answer", "foreign"]
    seconds: float
    grounded: bool
    """Tool results back all of its figures and links."""
    stopped: bool
    """Its run was stopped, and this is as far as the model had got."""
    withheld: list[str]
    """The ids of messages that the provider's moderation refused while this was written."""
    put_off: list[str]
    """Tools with side effects that the model chose, and was told to read something before."""
    prompt_tokens: int
    """What the server counted in the one request that gave this reply."""


class TextNotes(TypedDict):
    """A message's `additional_kwargs`, where a provider may keep keys of its own as well."""

    user_said: NotRequired[str]
    """What the user wrote, where a model wrote this question on their behalf."""
    passed_on: NotRequired[list[str]]
    """The links in such a question that its model did not make up."""
    reasoning_content: NotRequired[str]


_Notes = TypeVar("_Notes", ResultNotes, ReplyNotes)
_RESULT, _REPLY = TypeAdapter(ResultNotes), TypeAdapter(ReplyNotes)


def details_of(result: ToolMessage) -> ResultNotes:
    return details_in(result.artifact)


def details_in(artifact: object) -> ResultNotes:
    stored = artifact if isinstance(artifact, dict) else {}
    if stored.get("kind") in ("call_result", "part_answer"):
        return cast(ResultNotes, stored)
    if "unsupported" in stored:
        # Either list has entries only if the part used tools, and so was checked.
        was_checked = bool(stored["unsupported"] or stored.get("sources"))
        return _validated(_RESULT, {"checked": was_checked} | stored | {"kind": "part_answer"})
    if "args" in stored:
        return _validated(_RESULT, stored | {"kind": "call_result"})
    return {"kind": "foreign"}


def notes_of(reply: BaseMessage) -> ReplyNotes:
    stored = reply.response_metadata
    if stored.get("kind") in ("tool_calls", "turn_answer"):
        return cast(ReplyNotes, stored)
    if "unsupported" in stored:
        return _validated(_REPLY, stored | {"kind": "turn_answer"})
    if "seconds" in stored:
        return _validated(_REPLY, stored | {"kind": "tool_calls"})
    return {"kind": "foreign"}


def text_notes_of(message: BaseMessage) -> TextNotes:
    return cast(TextNotes, message.additional_kwargs)


def _validated(shape: TypeAdapter[_Notes], stored: object) -> _Notes:
    try:
        return shape.validate_python(stored)
    except ValidationError:
        return {"kind": "foreign"}
