"""One attempt at a run: where to start the graph, and what its thread holds afterwards."""

import asyncio
import dataclasses
import uuid
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END
from langgraph.runtime import RunControl
from langgraph.types import StateSnapshot

from stepwell.runs.access.gate import Who, stored_caller, user_of
from stepwell.runs.catalog import Graph
from stepwell.runs.execution import resumes
from stepwell.runs.execution.services import Borrower, Services
from stepwell.runs.execution.state_repair import StateRepair, try_reading, unvalidated
from stepwell.runs.records import Json
from stepwell.runs.requests import specs
from stepwell.runs.requests.checks import with_checked_messages
from stepwell.runs.storage import history
from stepwell.runs.storage.checkpointer import Checkpointer
from stepwell.runs.storage.database import Row, Transaction, Work
from stepwell.runs.storage.journal import Claim, Superseded
from stepwell.runs.storage.thread_rows import lock_thread
from stepwell.runs.storage.values.event_rows import LogReader
from stepwell.runs.streaming.capture import Capture
from stepwell.runs.streaming.modes import Repeats


async def write_claimed(services: Services, claim: Claim, change: Work[None]) -> None:
    """Change a thread's history, if the claim on it still holds."""

    async def work(sql: Transaction) -> None:
        thread = await lock_thread(sql, claim.thread)
        if thread is None or thread["claim"] != claim.token:
            raise Superseded
        await change(sql)

    await services.database.write_patiently(work)


async def has_started(services: Services, run: Row) -> bool:
    """Whether the thread's last checkpoint is this run's, so that its input is taken in."""
    saver = Checkpointer(services.database.reader, run["thread"])
    head = await saver.aget_tuple({"configurable": {"thread_id": run["thread_id"]}})
    return head is not None and head.metadata.get("run_id") == run["run_id"]


def _expected_by_projects(who: Who) -> Json:
    """Graphs that were written for `langgraph dev` count on these, with `auth` and without."""
    if user := user_of(who):
        return {"user_id": user.identity}
    return {
        "langgraph_auth_user": None,
        "langgraph_auth_user_id": "",
        "langgraph_auth_permissions": [],
    }


class Attempt:
    def __init__(self, services: Services, run: Row, token: str) -> None:
        claim = Claim(run["thread"], run["revision"], token)
        self.run = run
        self.who = stored_caller(run["owner"], run["user_record"])
        self.spec = specs.load_spec(run["spec"])
        self.writer = services.writer(claim, run["id"], run["last_event"])
        self.capture = Capture(self.spec, self.writer, services.settings.redact)
        self.control = RunControl()
        self._services = services
        self._sql = services.database.reader
        self._write = partial(write_claimed, services, claim)
        self._graph: Graph | None = None
        self._has_ended_well = False
        self._head: RunnableConfig = {"configurable": {"thread_id": run["thread_id"]}}

    async def drive(self) -> None:
        """Run the graph until it ends, pauses or fails."""
        run, spec, services = self.run, self.spec, self._services
        ids = {name: run[name] for name in ("thread_id", "run_id", "graph_id")}
        config = specs.graph_config(spec, self.who, **ids)
        if services.config:
            config["configurable"] = _expected_by_projects(self.who) | config["configurable"]
        for lend in services.lenders:
            lend(Borrower(run, spec, self.who))
        store = services.store(run["owner"])
        opening = services.catalog.open(
            run["graph_id"], config, store, "threads.create_run", spec.context
        )
        async with opening as source:
            self._graph = graph = services.bind(source, run["owner"], run["thread"], self.writer)
            again = run["attempt"] > 1
            assert isinstance(graph.checkpointer, Checkpointer)
            graph.checkpointer.is_blank = run["revision"] == 1 and not again
            started = again and await has_started(services, run)
            if again:
                await self._recall_events(started=started)
            if not started:
                graph_input = await self._first_input(graph, again=again)
                config["configurable"].update(spec.checkpoint or {})
                await self._stream(graph, graph_input, self.capture.attach(config, store))
            elif await self._is_at_breakpoint(graph):
                self.capture.catch(((), "updates", {"__interrupt__": []}))
            else:
                await self._offer_refused_results()
                await self._stream(graph, None, self.capture.attach(config, store))
        self._has_ended_well = True

    async def _recall_events(self, *, started: bool) -> None:
        sql, claim = self._sql, self.writer.claim
        query = "SELECT DISTINCT ns FROM checkpoints WHERE thread = ? AND revision = ?"
        namespaces = [row["ns"] for row in await sql.all(query, claim.thread, claim.revision)]
        self.capture.repeats, last = Repeats(ns for ns in namespaces if ns or started), 0
        log = LogReader(sql, self.run["id"])
        while (page := await log.page(last)).entries:
            self.capture.repeats.learn(page.entries)
            last = page.last

    async def _is_at_breakpoint(self, graph: Graph) -> bool:
        """Whether the last attempt had paused. LangGraph would take a resume as leave to go on."""
        before = self.spec.interrupt_before or graph.interrupt_before_nodes
        after = self.spec.interrupt_after or graph.interrupt_after_nodes
        if not (before or after):
            return False
        state = await graph.aget_state(self._head)
        if (state.metadata or {}).get("source") != "loop" or not state.parent_config:
            return False
        parent = await graph.aget_state(state.parent_config)
        return any(
            not task.name.startswith("__") and (nodes == "*" or task.name in nodes)
            for nodes, tasks in ((before, state.tasks), (after, parent.tasks))
            for task in tasks
        )

    async def _first_input(self, graph: Graph, *, again: bool) -> object:
        spec, claim = self.spec, self.writer.claim
        if spec.input is not None:
            if not spec.checkpoint and claim.revision > 1:
                await self._close_last_step(graph)
            return with_checked_messages(spec.input, graph)
        await self._offer_refused_results()
        if spec.command is None:
            return None
        command = specs.to_command(spec.command)
        command = dataclasses.replace(command, update=with_checked_messages(command.update, graph))
        if again:
            await self._write(lambda sql: history.undo_command(sql, claim.thread, claim.revision))
        if command.resume is None:
            return command
        answers = await resumes.answers_for(self._sql, self.run, spec, unvalidated(graph))
        return dataclasses.replace(command, resume=answers)

    async def _close_last_step(self, graph: Graph) -> None:
        """New input drops a broken-off step whole. Save the results of its finished tasks first.

        A step whose nodes refuse their input is closed too, or LangGraph could not drop it.
        """
        if await history.unmerged_results(self._sql, self.run["thread"]) or (
            self.run["end_status"] == "error" and not await try_reading(graph, self._head)
        ):
            await unvalidated(graph).aupdate_state(self._head, None, as_node=END)

    async def _offer_refused_results(self) -> None:
        """The step goes on, so its finished nodes must not run again. A reducer may be mended."""
        thread = self.run["thread"]
        if tasks := await history.unmerged_results(self._sql, thread, are_refused=True):
            await self._write(lambda sql: history.mark_refused(sql, thread, tasks, False))

    async def _stream(self, graph: Graph, graph_input: object, config: RunnableConfig) -> None:
        spec = self.spec
        assert isinstance(graph.checkpointer, Checkpointer)
        graph.checkpointer.hides_unrouted = True
        graph.checkpointer.takes_new_answers = getattr(graph_input, "resume", None) is not None
        config.setdefault("run_name", self.run["graph_id"])
        if self.run["attempt"] == 1:
            config["run_id"] = uuid.UUID(self.run["run_id"])
        options: dict[str, Any] = {
            "context": specs.graph_context(spec, graph),
            "stream_mode": [],
            "interrupt_before": spec.interrupt_before,
            "interrupt_after": spec.interrupt_after,
            "durability": "sync",
            "control": self.control,
        }
        if "events" in spec.stream_mode:
            async for event in graph.astream_events(graph_input, config, version="v2", **options):
                self.capture.emit("events", (), event)
        else:
            async for _ in graph.astream(graph_input, config, **options):
                pass
        # Events from a node's thread may still be on their way to the loop.
        await asyncio.sleep(0)

    async def read_state(self) -> StateSnapshot | None:
        """The thread's state, once what this run wrote is durable.

        None only after a failure, where the graph never opened or the state cannot be read.
        """
        if self._graph is None:
            return None
        await self.writer.submit().durable()
        assert isinstance(self._graph.checkpointer, Checkpointer)
        self._graph.checkpointer.hides_unrouted = False
        if self._has_ended_well:
            return await unvalidated(self._graph).aget_state(self._head)
        failed = StateRepair(self._sql, self.writer, self._write)
        return await failed.read_state(self._graph, self._head)
