"""What a client hears of a turn, read from the events and the last state of its runs."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from stepwell.runs.conversation.answers import Answer, describe_call, text_in
from stepwell.runs.records import Json, Run


class Started(NamedTuple):
    """The engine has accepted a run."""

    run: Run
    is_new_thread: bool = False


class Token(NamedTuple):
    """More text of a message. It may yet turn out to be a remark, or be withdrawn."""

    message_id: str
    text: str


class Finished(NamedTuple):
    """The model has finished a message, with these calls."""

    message_id: str
    calls: list[str]


class Added(NamedTuple):
    """A step of the graph or of a subgraph has stored these messages."""

    messages: list[Json]
    intent: str | None


class Paused(NamedTuple):
    """The turn waits for replies. `questions` holds each interrupt's value, by its id."""

    questions: dict[str, object]
    state: Json

    @classmethod
    def of(cls, state: object) -> "Paused | None":
        if isinstance(state, dict) and (interrupts := state.get("__interrupt__")):
            return cls({each["id"]: each["value"] for each in interrupts}, state)
        return None

    @property
    def requests(self) -> dict[str, list[Json]]:
        """The calls that wait for approval, by the id of their interrupt."""
        return {
            key: asked["action_requests"]
            for key, asked in self.questions.items()
            if isinstance(asked, dict) and asked.get("action_requests")
        }

    @property
    def is_for_approval(self) -> bool:
        """Whether approvals are all that is asked. A graph may pause for anything else."""
        return len(self.requests) == len(self.questions)

    def replies(self, refusal: Callable[[str, int], str | None]) -> Json:
        """What resumes the run. `refusal(interrupt id, position)` is None to approve a call."""
        return {
            key: {"decisions": [_decision(r, refusal(key, n)) for n, r in enumerate(requests)]}
            for key, requests in self.requests.items()
        }


TurnEvent = Started | Token | Finished | Added | Paused | Answer


def read_event(name: str, data: object) -> Iterator[TurnEvent]:
    """What one event of a run means for the turn. A subgraph's text is not the answer."""
    mode, _, subgraph = name.partition("|")
    match mode, data:
        case "messages", [dict(chunk), *_] if (
            chunk.get("type") == "AIMessageChunk" and not subgraph
        ):
            yield from _read_chunk(chunk)
        case "updates", dict(updates):
            for update in updates.values():
                if isinstance(update, dict):
                    yield from _read_update(update, bool(subgraph))


def _read_chunk(chunk: Json) -> Iterator[TurnEvent]:
    if text := text_in(chunk):
        yield Token(chunk["id"], text)
    if chunk.get("chunk_position") == "last":
        yield Finished(chunk["id"], [])


def _read_update(update: Json, is_subgraph: bool) -> Iterator[TurnEvent]:
    given = update.get("messages")
    listed = given if isinstance(given, list) else [given]
    if not (messages := [message for message in listed if isinstance(message, dict)]):
        return
    newest = messages[-1]
    # An update that mends the history repeats the earlier messages before its new one.
    yield Added([newest] if messages[0].get("type") == "remove" else messages, update.get("intent"))
    if newest is listed[-1] and newest.get("type") == "ai" and not is_subgraph:
        calls = newest.get("tool_calls") or ()
        yield Finished(newest.get("id") or "", list(map(describe_call, calls)))


def _decision(request: Json, refusal: str | None) -> Json:
    # LangChain's own approval middleware gives no ids, and goes by position.
    call = {"id": request["id"]} if "id" in request else {}
    return call | ({"type": "reject", "message": refusal} if refusal else {"type": "approve"})
