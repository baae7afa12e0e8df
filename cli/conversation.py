"""One thread, driven from the terminal through the run engine."""

import asyncio
import os
import shlex
import subprocess
import uuid
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any

from stepwell.cli.approval import ask_about, show_request
from stepwell.cli.display import Display
from stepwell.cli.exits import ExitCode, UsageError
from stepwell.cli.terminal import one_line, read_line, tell
from stepwell.local import start_engine
from stepwell.runs.catalog import load_graphs
from stepwell.runs.conversation.driver import TITLE_CHARS, question, state_of
from stepwell.runs.engine import Engine
from stepwell.runs.errors import NotFound
from stepwell.runs.records import Json, Page, Run, RunSpec, StreamMode
from stepwell.settings import load_settings
from stepwell.turns import own_words

OWNER = ""
STREAM_MODE: tuple[StreamMode, ...] = ("messages-tuple", "updates")

Start = Callable[[Engine], Awaitable[Run]]


@dataclass(frozen=True)
class Options:
    graph_id: str | None = None
    max_steps: int | None = None
    approves_all: bool = False
    can_ask: bool = False
    as_json: bool = False


class Conversation:
    """The engine is open only during a run, so nothing is held while a prompt waits."""

    def __init__(self, runner: asyncio.Runner, thread_id: str | None, options: Options) -> None:
        self.thread_id = thread_id or str(uuid.uuid4())
        # cmd.exe would take single quotes as part of the id.
        join = subprocess.list2cmdline if os.name == "nt" else shlex.join
        self.quoted_id = join([self.thread_id])
        self._runner = runner
        self._options = options
        self._is_named = thread_id is not None
        self._is_new = False
        self._may_repeat = False
        self.has_run = False
        self._load({"max_steps": options.max_steps} if options.max_steps else {})
        if options.graph_id and options.graph_id not in self._graphs:
            names = ", ".join(self._graphs)
            raise UsageError(f"There is no graph {options.graph_id}: choose one of {names}.")

    def ask(self, text: str) -> ExitCode:
        self._may_repeat = False
        return self._take_turn(partial(self._start_asking, text))

    def resume(self) -> ExitCode:
        self._load(self._runner.run(self._read_limits()))
        # The call that waits was shown when the turn stopped, so --yes is an answer to it.
        self._may_repeat = True
        return self._take_turn(self._start_resuming)

    def _load(self, limits: Json) -> None:
        # A run's context only narrows the settings, and whoever is at the terminal may widen them.
        self._limits = limits
        self._settings = load_settings(**limits)
        self._graphs = load_graphs(self._settings)

    def _take_turn(self, start: Start) -> ExitCode:
        if self._settings.provider == "embedded":
            # Here and not in the run's worker thread, where Ctrl-C could not stop a download.
            start_engine(self._settings)
        display = Display(self.thread_id, as_json=self._options.as_json)
        command = f"stepwell resume {self.quoted_id}"
        try:
            while True:
                run, values = self._runner.run(self._follow(start, display))
                if not (interrupts := values.get("__interrupt__")):
                    display.show_answer(values)
                    is_whole = values.get("stop_reason") == "answered"
                    return ExitCode.ANSWERED if is_whole else ExitCode.STOPPED_SHORT
                if not (replies := self._decide(interrupts)):
                    display.show_unapproved(values, _requests(interrupts))
                    tell(f"Nobody is here to approve. At a terminal, or with --yes, run: {command}")
                    return ExitCode.STOPPED_SHORT
                self._may_repeat = False
                start = partial(self._start_replying, run, replies)
        except KeyboardInterrupt:
            tell(f"\nInterrupted. To go on, run: {command}" if self.has_run else "")
            return ExitCode.INTERRUPTED

    def _decide(self, interrupts: list[Json]) -> Json | None:
        """Return the reply to each interrupt by its id, or None if nobody gives one."""
        try:
            return {each["id"]: self._reply_to(each) for each in interrupts}
        except EOFError:
            return None

    def _reply_to(self, interrupt: Json) -> Json | str:
        if requests := _requests([interrupt]):
            return {"decisions": [self._decide_call(request) for request in requests]}
        # A tool of the user's own may ask anything, and --yes is no answer to that.
        tell(f"A tool asks: {one_line(str(interrupt['value']))}", "yellow")
        if not self._options.can_ask:
            raise EOFError
        return read_line("Your reply: ")

    def _decide_call(self, request: Json) -> Json:
        show_request(request)
        if self._options.approves_all and (self._may_repeat or not request.get("repeats")):
            tell("  Approved by --yes.", dim=True)
            return {"id": request["id"], "type": "approve"}
        if not self._options.can_ask:
            raise EOFError
        return {"id": request["id"], **ask_about(request)}

    async def _follow(self, start: Start, display: Display) -> tuple[Run, Json]:
        async with Engine(self._settings, self._graphs, role="command") as engine:
            run = await start(engine)
            if not self.has_run:
                self.has_run = True
                tell(f"Thread {self.thread_id}", dim=True)
                if self._is_named and self._is_new:
                    # A mistyped name would otherwise pass for the thread that was meant.
                    tell("There was no thread of that name, so this one is new.", dim=True)
            try:
                async with aclosing(engine.runs.follow(OWNER, run)) as events:
                    async for name, data in events:
                        display.show_event(name, data)
            finally:
                display.end_draft()
            outcome = await engine.runs.join(OWNER, self.thread_id, run["run_id"])
        return run, state_of(outcome, "`stepwell resume` tries again")

    async def _start_asking(self, text: str, engine: Engine) -> Run:
        graph_id = self._options.graph_id
        title = one_line(own_words(text), TITLE_CHARS)
        metadata = {"title": title, "graph_id": graph_id or "agent"}
        thread = await engine.threads.create(
            OWNER, self.thread_id, metadata=metadata, if_exists="do_nothing"
        )
        self._is_new = thread["created_at"] == thread["updated_at"]
        graph_id = graph_id or thread["metadata"].get("graph_id", "agent")
        return await self._start(engine, graph_id, input=question(text), context=self._limits)

    async def _start_replying(self, paused: Run, replies: Json, engine: Engine) -> Run:
        context = paused["kwargs"].get("context") or {}
        command = {"resume": replies}
        return await self._start(engine, paused["assistant_id"], command=command, context=context)

    async def _start(self, engine: Engine, assistant_id: str, **fields: Any) -> Run:
        spec = RunSpec(assistant_id, stream_mode=STREAM_MODE, stream_subgraphs=True, **fields)
        return await engine.runs.create(OWNER, self.thread_id, spec)

    async def _start_resuming(self, engine: Engine) -> Run:
        if run := await engine.runs.resume(OWNER, self.thread_id, stream_mode=STREAM_MODE):
            return run
        tell("The thread's last run had already finished.", dim=True)
        return await self._read_last_run(engine)

    async def _read_limits(self) -> Json:
        async with Engine(self._settings, self._graphs, role="command") as engine:
            run = await self._read_last_run(engine)
        max_steps = (run["kwargs"].get("context") or {}).get("max_steps")
        return {"max_steps": max_steps} if max_steps else {}

    async def _read_last_run(self, engine: Engine) -> Run:
        try:
            return (await engine.runs.list(OWNER, self.thread_id, Page(limit=1)))[0]
        except (NotFound, IndexError):
            missing = (
                f"There is no thread {self.thread_id} to resume: `stepwell threads` lists them."
            )
            hint = await engine.point_to_other_projects()
            raise UsageError(f"{missing} {hint}" if hint else missing) from None


def _requests(interrupts: list[Json]) -> list[Json]:
    questions = (each["value"] for each in interrupts if isinstance(each["value"], dict))
    return [request for question in questions for request in question.get("action_requests", ())]
