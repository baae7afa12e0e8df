"""A turn on the engine, for the protocols that know of questions and answers but not of runs."""

import contextlib
import itertools
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import anyio

from stepwell.errors import InputError, ModelError, SettingsError, StepwellError
from stepwell.runs.conversation.answers import Answer, describe_call, text_in
from stepwell.runs.engine import Engine
from stepwell.runs.errors import Conflict, NotFound, Unavailable
from stepwell.runs.records import Json, Outcome, Run, RunSpec, StreamMode
from stepwell.runs.to_json import jsonable

MOST_REFUSALS = 25
"""The built-in graphs stop at their step limit first. Another graph might ask for ever."""
SCRATCH_MINUTES = 60
TITLE_CHARS = 80

CANNOT_ASK = (
    "This connection cannot ask for approval, so the call was declined automatically. Say that it"
    " was not done, and that it can be approved in Stepwell's console or command line."
)
_ERRORS = {kind.__name__: kind for kind in (InputError, ModelError, SettingsError)}


class Started(NamedTuple):
    """The engine has accepted a run."""

    run_id: str


class Token(NamedTuple):
    """More text of a message. It may yet turn out to be a remark, or be withdrawn."""

    message_id: str
    text: str


class Finished(NamedTuple):
    """The model has finished a message, with these calls."""

    message_id: str
    calls: list[str]


class Paused(NamedTuple):
    """The last event of a turn that waits for approval: each interrupt's requests, by its id."""

    requests: dict[str, list[Json]]

    def replies(self, refusal: Callable[[str, int], str | None]) -> Json:
        """What resumes the run. `refusal(interrupt id, position)` is None to approve a call."""
        return {
            key: {"decisions": [_decision(r, refusal(key, n)) for n, r in enumerate(requests)]}
            for key, requests in self.requests.items()
        }


TurnEvent = Started | Token | Finished | Paused | Answer
Events = AsyncGenerator[TurnEvent, None]


@dataclass(frozen=True)
class Conversation:
    """One thread. A turn's last event is an `Answer`, and closing the turn cancels its run."""

    engine: Engine
    owner: str
    graph_id: str
    thread_id: str
    context: Json = field(default_factory=dict)
    stream_mode: Sequence[StreamMode] = ()
    """With "updates" a turn yields `Finished`, and with "messages-tuple" `Token` too."""
    can_ask: bool = False
    """Whether a turn may end as `Paused`. If not, calls that need approval are declined."""
    is_scratch: bool = False
    """Whether the thread is deleted after the turn, because the client keeps the history."""
    when_busy: Literal["enqueue", "interrupt"] = "enqueue"

    def ask(self, values: Json, title: str = "") -> Events:
        """Start a turn with this input. The thread is made if it is new."""
        return self._take_turn(values, None, " ".join(title[: 4 * TITLE_CHARS].split()))

    def resume(self, replies: Json) -> Events:
        """Go on with a turn that was `Paused`."""
        return self._take_turn(None, replies, "")

    async def paused(self) -> Paused | None:
        """The approvals that the thread waits for."""
        thread = await self.engine.threads.get(self.owner, self.thread_id)
        return _approvals(jsonable([*itertools.chain(*thread["interrupts"].values())]))

    async def _take_turn(self, values: Json | None, replies: Json | None, title: str) -> Events:
        run_id = None
        declined: list[str] = []
        try:
            for refusals in itertools.count():
                # Inside a cancelled anyio scope, as in the MCP SDK, every bare await is cancelled.
                with anyio.CancelScope(shield=True):
                    run = await self._start(values, replies, title)
                yield Started(run_id := run["run_id"])
                async with contextlib.aclosing(self.engine.runs.follow(self.owner, run)) as events:
                    async for name, data in events:
                        for event in _read(name, data):
                            yield event
                outcome = await self.engine.runs.join(self.owner, self.thread_id, run_id)
                run_id = None
                state = state_of(outcome, "ask again")
                paused = _approvals(state.get("__interrupt__") if isinstance(state, dict) else None)
                if not paused or self.can_ask or refusals == MOST_REFUSALS:
                    break
                declined += map(describe_call, itertools.chain(*paused.requests.values()))
                values, replies = None, paused.replies(lambda *_: CANNOT_ASK)
        finally:
            with anyio.CancelScope(shield=True):
                await self._leave(run_id)
        yield paused if paused and self.can_ask else Answer.of(state, declined)

    async def _start(self, values: Json | None, replies: Json | None, title: str) -> Run:
        if replies is None:
            await self.engine.threads.create(
                self.owner,
                self.thread_id,
                metadata={"graph_id": self.graph_id, "title": title[:TITLE_CHARS]},
                if_exists="do_nothing",
                # Should this process die before it deletes the thread.
                ttl_minutes=SCRATCH_MINUTES if self.is_scratch else None,
            )
        spec = RunSpec(
            self.graph_id,
            input=values,
            command=None if replies is None else {"resume": replies},
            context=self.context,
            stream_mode=self.stream_mode,
            multitask_strategy=self.when_busy,
        )
        return await self.engine.runs.create(self.owner, self.thread_id, spec)

    async def _leave(self, run_id: str | None) -> None:
        # A failure here must not cost the client its answer. A scratch thread expires anyway.
        with contextlib.suppress(NotFound, Unavailable):
            if self.is_scratch:
                await self.engine.threads.delete(self.owner, self.thread_id)
            elif run_id:
                await self.engine.runs.cancel(self.owner, self.thread_id, run_id)


def question(text: str) -> Json:
    """A graph's input for one message from the user."""
    return {"messages": [{"role": "user", "content": text}]}


async def answer_of(events: Events) -> Answer:
    """Wait for the end of a turn that cannot ask."""
    *_, last = [event async for event in events]
    assert isinstance(last, Answer)
    return last


def _read(name: str, data: Any) -> Iterator[TurnEvent]:
    if name == "messages" and (chunk := data[0]).get("type") == "AIMessageChunk":
        if text := text_in(chunk):
            yield Token(chunk["id"], text)
        if chunk.get("chunk_position") == "last":
            yield Finished(chunk["id"], [])
    elif name == "updates":
        for update in data.values():
            messages = update.get("messages") if isinstance(update, dict) else None
            # An update that mends the history repeats the earlier messages before its new one.
            newest = messages[-1] if messages and isinstance(messages, list) else messages
            if isinstance(newest, dict) and newest.get("type") == "ai":
                calls = newest.get("tool_calls") or ()
                yield Finished(newest.get("id") or "", list(map(describe_call, calls)))


def state_of(outcome: Outcome, cure: str) -> Any:
    """A run's last state, or its failure raised again. `cure` says how this client goes on."""
    if failure := outcome.error:
        if kind := _ERRORS.get(failure["error"]):
            raise kind(failure["message"])
        cause = f"{failure['error']} ({failure['message'].rstrip('.')})"
        raise StepwellError(f"The run failed with {cause}: {cure}.")
    if outcome.status != "success":
        raise Conflict(f"Another client cancelled the run: {cure}.")
    return jsonable(outcome.values)


def _approvals(interrupts: list[Json] | None) -> Paused | None:
    """None unless every interrupt asks for approval. A graph may pause for anything else."""
    values = {each["id"]: each["value"] for each in interrupts or ()}
    if values and all(isinstance(v, dict) and v.get("action_requests") for v in values.values()):
        return Paused({key: value["action_requests"] for key, value in values.items()})
    return None


def _decision(request: Json, refusal: str | None) -> Json:
    # LangChain's own approval middleware gives no ids, and goes by position.
    call = {"id": request["id"]} if "id" in request else {}
    return call | ({"type": "reject", "message": refusal} if refusal else {"type": "approve"})
