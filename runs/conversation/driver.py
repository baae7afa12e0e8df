"""Starts, follows and resumes a turn, for clients that know of questions but not of runs."""

import contextlib
import itertools
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import anyio
from langchain_core.messages import BaseMessage

from stepwell.errors import InputError, ModelError, SettingsError, StepwellError
from stepwell.runs.access.gate import Who
from stepwell.runs.access.rules import Refused
from stepwell.runs.conversation.answers import Answer, describe_call
from stepwell.runs.conversation.events import Paused, Started, TurnEvent, read_event
from stepwell.runs.engine import Engine
from stepwell.runs.errors import Conflict, NotFound, Unavailable
from stepwell.runs.records import Json, Page, Run, RunSpec, StreamMode
from stepwell.runs.to_json import jsonable
from stepwell.turns import latest_turn

MOST_REFUSALS = 25
"""The built-in graphs stop at their step limit first. Another graph might ask for ever."""
SCRATCH_MINUTES = 60
TITLE_CHARS = 80
DEFAULT_GRAPH = "agent"

CANNOT_ASK = (
    "This connection cannot ask for approval, so the call was declined automatically. Say that it"
    " was not done, and that it can be approved in Stepwell's console or command line."
)
_ERRORS = {kind.__name__: kind for kind in (InputError, ModelError, SettingsError)}

Events = AsyncGenerator[TurnEvent, None]


@dataclass(frozen=True)
class Conversation:
    """One thread. A turn's last event is `Answer` or `Paused`. Closing a turn cancels its run."""

    engine: Engine
    owner: Who
    graph_id: str | None
    """With None, a question goes to the thread's own graph."""
    thread_id: str
    context: Json = field(default_factory=dict)
    stream_mode: Sequence[StreamMode] = ()
    """With "updates" a turn yields `Added` and `Finished`, with "messages-tuple" `Token`."""
    stream_subgraphs: bool = False
    can_answer: Literal["nothing", "approvals", "anything"] = "nothing"
    """What a turn may end as `Paused` for. Calls that nobody can approve are declined."""
    is_scratch: bool = False
    """Whether the thread is deleted after the turn, because the client keeps the history."""
    when_busy: Literal["enqueue", "interrupt"] = "enqueue"
    cure: str = "ask again"
    """How this client goes on after a run that failed or was cancelled."""

    def ask(self, values: Json, title: str = "") -> Events:
        """Start a turn with this input. The thread is made if it is new."""
        return self._take_turn(partial(self._start_asking, values, title))

    def ask_again(self) -> Events:
        """Answer the last question anew, on a branch from just before it."""
        return self._take_turn(self._start_again)

    def reply(self, replies: Json) -> Events:
        """Go on with a turn that was `Paused`."""
        return self._take_turn(partial(self._start_replying, replies))

    def resume(self) -> Events:
        """Go on from where the thread stopped. A finished turn only gives its answer again."""
        return self._take_turn(self._start_resuming)

    async def paused(self) -> Paused | None:
        """The approvals that the thread waits for."""
        thread = await self.engine.threads.get(self.owner, self.thread_id)
        interrupts = [*itertools.chain(*thread["interrupts"].values())]
        paused = Paused.of(jsonable({"__interrupt__": interrupts}))
        return paused if paused and paused.is_for_approval else None

    async def _take_turn(self, start: Callable[[], Awaitable[Started]]) -> Events:
        declined: list[str] = []
        try:
            for refusals in itertools.count():
                # Inside a cancelled anyio scope, as in the MCP SDK, every bare await is cancelled.
                with anyio.CancelScope(shield=True):
                    started = await start()
                async with self.engine.runs.follow(self.owner, started.run) as events:
                    yield started
                    async for name, data in events:
                        for event in read_event(name, data):
                            yield event
                state = await self._last_state(started.run)
                paused = Paused.of(state)
                can_decline = self.can_answer == "nothing" and refusals < MOST_REFUSALS
                if not (paused and paused.is_for_approval and can_decline):
                    break
                declined += map(describe_call, itertools.chain(*paused.requests.values()))
                start = partial(self._start_replying, paused.replies(lambda *_: CANNOT_ASK))
        finally:
            if self.is_scratch:
                # A failure here must not cost the client its answer. The thread expires anyway.
                with (
                    anyio.CancelScope(shield=True),
                    contextlib.suppress(NotFound, Refused, Unavailable),
                ):
                    await self.engine.threads.delete(self.owner, self.thread_id)
        yield paused if paused and self._can_answer(paused) else Answer.of(state, declined)

    def _can_answer(self, paused: Paused) -> bool:
        if self.can_answer == "approvals":
            return paused.is_for_approval
        return self.can_answer == "anything"

    async def _start_asking(self, values: Json, title: str) -> Started:
        title = " ".join(title[: 4 * TITLE_CHARS].split())[:TITLE_CHARS]
        thread = await self.engine.threads.create(
            self.owner,
            self.thread_id,
            metadata={"graph_id": self.graph_id or DEFAULT_GRAPH, "title": title},
            if_exists="do_nothing",
            # Should this process die before it deletes the thread.
            ttl_minutes=SCRATCH_MINUTES if self.is_scratch else None,
        )
        run = await self._create(self.graph_id or thread["metadata"].get("graph_id"), values, None)
        return Started(run, is_new_thread=thread["created_at"] == thread["updated_at"])

    async def _start_again(self) -> Started:
        with contextlib.suppress(NotFound):
            state = await self.engine.states.get(self.owner, self.thread_id)
            turn = latest_turn(messages := messages_in(state["values"]))
            if turn and (start := await self._input_after(messages[: -len(turn)])):
                thread = await self.engine.threads.get(self.owner, self.thread_id)
                graph_id = self.graph_id or thread["metadata"].get("graph_id")
                asked = {"messages": [{"role": "user", "content": turn[0].content}]}
                return Started(await self._create(graph_id, asked, None, start))
        raise InputError("This thread has no question to ask again.")

    async def _input_after(self, earlier: Sequence[BaseMessage]) -> Json | None:
        """Where input followed these messages. The newest input may be on another branch."""
        inputs = partial(
            self.engine.states.history,
            self.owner,
            self.thread_id,
            limit=1,
            metadata={"source": "input"},
        )
        found = await inputs()
        while found and messages_in(found[0]["values"]) != earlier:
            found = await inputs(before=found[0]["checkpoint_id"])
        return found[0]["checkpoint"] if found else None

    async def _start_replying(self, replies: Json) -> Started:
        return Started(await self._create(self.graph_id, None, {"resume": replies}))

    async def _start_resuming(self) -> Started:
        runs = self.engine.runs
        if run := await runs.resume(self.owner, self.thread_id, stream_mode=self.stream_mode):
            return Started(run)
        for run in await runs.list(self.owner, self.thread_id, Page(limit=1), status="success"):
            return Started(run)
        raise NotFound(f"Thread {self.thread_id} has no run to resume.")

    async def _create(
        self,
        graph_id: str | None,
        values: Json | None,
        command: Json | None,
        checkpoint: Json | None = None,
    ) -> Run:
        # Whoever answers for a turn, it stays with the user who began it.
        kept = ("user", "timezone") if values is None else ()
        spec = RunSpec(
            graph_id or DEFAULT_GRAPH,
            input=values,
            command=command,
            checkpoint=checkpoint,
            context={name: value for name, value in self.context.items() if name not in kept},
            stream_mode=self.stream_mode,
            stream_subgraphs=self.stream_subgraphs,
            multitask_strategy=self.when_busy,
            has_memory=not self.is_scratch,
        )
        return await self.engine.runs.create(self.owner, self.thread_id, spec)

    async def _last_state(self, run: Run) -> object:
        """The state that the run ended in, or its failure raised again."""
        outcome = await self.engine.runs.join(self.owner, self.thread_id, run["run_id"])
        if failure := outcome.error:
            if kind := _ERRORS.get(failure["error"]):
                raise kind(failure["message"])
            cause = f"{failure['error']} ({failure['message'].rstrip('.')})"
            raise StepwellError(f"The run failed with {cause}: {self.cure}.")
        if outcome.status != "success":
            raise Conflict(f"Another client cancelled the run: {self.cure}.")
        return jsonable(outcome.values)


def question(text: str) -> Json:
    """A graph's input for one message from the user."""
    return {"messages": [{"role": "user", "content": text}]}


def messages_in(values: object) -> list[BaseMessage]:
    """The messages of a stored state. Another graph's may hold none."""
    held = values.get("messages") if isinstance(values, dict) else None
    return [m for m in held if isinstance(m, BaseMessage)] if isinstance(held, list) else []


async def answer_of(events: Events) -> Answer:
    """Wait for the end of a turn that cannot pause."""
    *_, last = [event async for event in events]
    assert isinstance(last, Answer)
    return last
