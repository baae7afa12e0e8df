"""One thread at the terminal: it shows each turn, and puts the turn's questions to the user."""

import asyncio
import itertools
import os
import shlex
import subprocess
import sys
import uuid
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from stepwell.cli.approval import ask_about, show_request
from stepwell.cli.commands.options import TurnOptions
from stepwell.cli.commands.stored import OWNER
from stepwell.cli.display import Display
from stepwell.cli.exits import ExitCode, UsageError
from stepwell.cli.terminal import is_terminal, one_line, read_line, tell
from stepwell.clock import machine_zone
from stepwell.local import start_engine
from stepwell.runs.catalog import load_graphs
from stepwell.runs.conversation.answers import Answer
from stepwell.runs.conversation.driver import (
    DEFAULT_GRAPH,
    TITLE_CHARS,
    Conversation,
    Events,
    messages_in,
    question,
)
from stepwell.runs.conversation.events import Paused, Started
from stepwell.runs.engine import Engine
from stepwell.runs.errors import NotFound
from stepwell.runs.records import Json, Page, Run
from stepwell.settings import load_settings
from stepwell.state import LOCAL_USER
from stepwell.tools.schedules.planner import NO_SERVER
from stepwell.turns import own_words, text_of

HISTORY_THREADS = 10

Start = Callable[[Conversation], Events]


class TerminalSession:
    """The engine is open only during a run, so nothing is held while a prompt waits."""

    def __init__(self, runner: asyncio.Runner, thread_id: str | None, options: TurnOptions) -> None:
        self.thread_id = thread_id or str(uuid.uuid4())
        self._runner = runner
        self._options = options
        self._can_ask = options.is_chat or is_terminal(sys.stdin)
        self._is_named = thread_id is not None
        self._may_repeat = False
        self.has_run = False
        self._load({"max_steps": options.max_steps} if options.max_steps else {})
        if options.graph_id and options.graph_id not in self._graphs:
            names = ", ".join(self._graphs)
            raise UsageError(f"There is no graph {options.graph_id}: choose one of {names}.")

    @property
    def quoted_id(self) -> str:
        # cmd.exe would take single quotes as part of the id.
        join = subprocess.list2cmdline if os.name == "nt" else shlex.join
        return join([self.thread_id])

    def start_anew(self) -> None:
        self.thread_id, self._is_named, self.has_run = str(uuid.uuid4()), False, False

    def ask(self, text: str) -> ExitCode:
        self._may_repeat = False
        title = one_line(own_words(text), TITLE_CHARS)
        return self._take_turn(lambda conversation: conversation.ask(question(text), title))

    def retry(self) -> ExitCode:
        self._may_repeat = False
        return self._take_turn(Conversation.ask_again)

    def resume(self) -> ExitCode:
        self._load(self._runner.run(self._read_limits()))
        # The call that waits was shown when the turn stopped, so --yes is an answer to it.
        self._may_repeat = True
        return self._take_turn(Conversation.resume)

    def earlier_questions(self) -> list[str]:
        """Oldest first. They come from the threads, so a deleted thread leaves none behind."""
        return self._runner.run(self._read_questions())

    def _load(self, limits: Json) -> None:
        # A run's context only narrows the settings, and whoever is at the terminal may widen them.
        self._limits = limits
        self._settings = load_settings(**limits)
        self._graphs = load_graphs(self._settings)
        self._zone = self._settings.timezone or machine_zone()

    def _take_turn(self, start: Start) -> ExitCode:
        if self._settings.provider == "embedded" and self._runner.run(self._needs_model(start)):
            # Here and not in the run's worker thread, where Ctrl-C could not stop a download.
            start_engine(self._settings)
        display = Display(self.thread_id, as_json=self._options.as_json)
        command = f"stepwell resume {self.quoted_id}"
        try:
            while True:
                run, last = self._runner.run(self._show_run(start, display))
                if isinstance(last, Answer):
                    display.show_answer(last)
                    is_whole = last.stop_reason == "answered"
                    return ExitCode.ANSWERED if is_whole else ExitCode.STOPPED_SHORT
                if not (replies := self._decide(last)):
                    display.show_unapproved(last.state, [*itertools.chain(*last.requests.values())])
                    tell(f"Nobody is here to approve. At a terminal, or with --yes, run: {command}")
                    return ExitCode.STOPPED_SHORT
                self._may_repeat = False
                start = partial(_reply, run, replies)
        except KeyboardInterrupt:
            tell(f"\nInterrupted. To go on, run: {command}" if self.has_run else "")
            return ExitCode.INTERRUPTED

    def _decide(self, paused: Paused) -> Json | None:
        """Return the reply to each interrupt by its id, or None if nobody gives one."""
        try:
            return {key: self._reply_to(paused, key) for key in paused.questions}
        except EOFError:
            return None

    def _reply_to(self, paused: Paused, key: str) -> Json | str:
        if requests := paused.requests.get(key):
            return {"decisions": [self._decide_call(request) for request in requests]}
        # A tool of the user's own may ask anything, and --yes is no answer to that.
        tell(f"A tool asks: {one_line(str(paused.questions[key]))}", "yellow")
        if not self._can_ask:
            raise EOFError
        return read_line("Your reply: ")

    def _decide_call(self, request: Json) -> Json:
        show_request(request)
        if self._options.approves_all and (self._may_repeat or not request.get("repeats")):
            tell("  Approved by --yes.", dim=True)
            return {"id": request["id"], "type": "approve"}
        if not self._can_ask:
            raise EOFError
        return {"id": request["id"], **ask_about(request)}

    async def _show_run(self, start: Start, display: Display) -> tuple[Run, Answer | Paused]:
        async with Engine(self._settings, self._graphs, role="command") as engine:
            conversation = Conversation(
                engine,
                OWNER,
                self._options.graph_id,
                self.thread_id,
                self._limits | {"user": LOCAL_USER, "timezone": self._zone},
                stream_mode=("messages-tuple", "updates"),
                stream_subgraphs=True,
                can_answer="anything",
                cure="`stepwell resume` tries again",
            )
            try:
                async with aclosing(start(conversation)) as events:
                    async for event in events:
                        if isinstance(event, Started):
                            self._announce(started := event)
                        display.show_event(event)
            finally:
                display.end_draft()
            if isinstance(event, Answer):
                await self._warn_if_unserved(engine)
        assert isinstance(event, Answer | Paused)
        return started.run, event

    async def _warn_if_unserved(self, engine: Engine) -> None:
        """The model is told too, but may not pass it on."""
        waiting = await engine.schedules.search(OWNER, self.thread_id)
        if waiting and not await engine.schedules.is_served():
            tell(NO_SERVER, "yellow")

    def _announce(self, started: Started) -> None:
        if started.run["status"] == "success":
            tell("The thread's last run had already finished.", dim=True)
        if not self.has_run:
            self.has_run = True
            tell(f"Thread {self.thread_id}", dim=True)
            if self._is_named and started.is_new_thread:
                # A mistyped name would otherwise pass for the thread that was meant.
                tell("There was no thread of that name, so this one is new.", dim=True)

    async def _needs_model(self, start: Start) -> bool:
        """Not to show a finished turn again, nor for a thread of a project's own graph."""
        async with Engine(self._settings, self._graphs, role="command") as engine:
            try:
                thread = await engine.threads.get(OWNER, self.thread_id)
            except NotFound:
                return start is not Conversation.ask_again
            runs = await engine.runs.list(OWNER, self.thread_id, Page(limit=1))
        is_finished = thread["status"] == "idle" and all(run["status"] == "success" for run in runs)
        graph_id = self._options.graph_id or thread["metadata"].get("graph_id") or DEFAULT_GRAPH
        return graph_id in self._graphs and not (start is Conversation.resume and is_finished)

    async def _read_questions(self) -> list[str]:
        async with Engine(self._settings, self._graphs, role="command") as engine:
            latest = Page(limit=HISTORY_THREADS, sort_by="updated_at")
            threads = [*reversed(await engine.threads.search(OWNER, latest))]
            threads += await engine.threads.search(OWNER, ids=[self.thread_id])
        asked = (
            m for thread in threads for m in messages_in(thread["values"]) if m.type == "human"
        )
        return [own_words(text_of(message)) for message in asked]

    async def _read_limits(self) -> Json:
        async with Engine(self._settings, self._graphs, role="command") as engine:
            try:
                run = (await engine.runs.list(OWNER, self.thread_id, Page(limit=1)))[0]
            except (NotFound, IndexError):
                hint = await engine.point_to_other_projects() or ""
                raise UsageError(
                    f"There is no thread {self.thread_id} to resume:"
                    f" `stepwell threads` lists them. {hint}".rstrip()
                ) from None
        max_steps = (run["kwargs"].get("context") or {}).get("max_steps")
        return {"max_steps": max_steps} if max_steps else {}


def _reply(paused: Run, replies: Json, conversation: Conversation) -> Events:
    # Another client may have started the turn, with an assistant and a context of its own.
    context = paused["kwargs"].get("context") or {}
    return replace(conversation, graph_id=paused["assistant_id"], context=context).reply(replies)
