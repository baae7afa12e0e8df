"""Keeping a thread readable after a failed run, with none of its finished work deleted.

LangGraph stores a result before its reducer or the state's schema sees it, and tries both again at
every reading. So one bad value would make the thread unreadable for good.
"""

import copy
from collections.abc import Awaitable, Callable
from functools import partial

from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot

from stepwell.runs.catalog import Graph
from stepwell.runs.errors import Unavailable
from stepwell.runs.execution.run_tasks import without_exit
from stepwell.runs.storage import history
from stepwell.runs.storage.checkpointer import COMMAND_TASK
from stepwell.runs.storage.database import Reader, Work
from stepwell.runs.storage.journal import Writer
from stepwell.runs.storage.values.codec import Encoder, UnstorableValue


def unvalidated(graph: Graph) -> Graph:
    """The graph for reading a state that its next nodes' schemas may refuse."""
    lenient = copy.copy(graph)
    lenient.nodes = dict(graph.nodes)
    for name, node in graph.nodes.items():
        if node.mapper:
            lenient.nodes[name] = copy.copy(node)
            lenient.nodes[name].mapper = None
    return lenient


async def try_reading(graph: Graph, head: RunnableConfig) -> StateSnapshot | None:
    try:
        return await without_exit(graph.aget_state(head))
    except Unavailable:
        raise
    except Exception:
        return None


class StateRepair:
    """Sets aside the results that the state refuses. `write` commits under the run's claim."""

    def __init__(
        self, sql: Reader, writer: Writer, write: Callable[[Work[None]], Awaitable[None]]
    ) -> None:
        self._sql = sql
        self._writer = writer
        self._write = write
        self._thread, self._turn, _ = writer.claim

    async def read_state(self, graph: Graph, head: RunnableConfig) -> StateSnapshot | None:
        """None if the state cannot be read, whatever is set aside."""
        if state := await self._read_storable(graph, head):
            return state
        if not await history.has_finished_work(self._sql, self._thread, self._turn):
            # The request itself was bad, so the thread goes back to how it was.
            await self._write(lambda sql: history.undo_revision(sql, self._thread, self._turn))
            self._writer.encoder.forget()
        read = partial(self._read_storable, unvalidated(graph), head)
        if state := await read():
            return state
        tasks = [COMMAND_TASK, *await history.unmerged_results(self._sql, self._thread)]
        await self._mark(tasks, is_refused=True)
        if await read():
            await self._admit(tasks, read)
        else:
            await self._mark(tasks, is_refused=False)
        return await read()

    async def _read_storable(self, graph: Graph, head: RunnableConfig) -> StateSnapshot | None:
        state = await try_reading(graph, head)
        try:
            Encoder(str).encode_channel("state", state and state.values)
        except UnstorableValue:
            return None
        return state

    async def _admit(
        self, tasks: list[str], read: Callable[[], Awaitable[StateSnapshot | None]]
    ) -> None:
        """Bring back each result that the reducers take, by halves."""
        await self._mark(tasks, is_refused=False)
        if await read():
            return
        await self._mark(tasks, is_refused=True)
        if half := len(tasks) // 2:
            await self._admit(tasks[:half], read)
            await self._admit(tasks[half:], read)

    async def _mark(self, tasks: list[str], *, is_refused: bool) -> None:
        await self._write(lambda sql: history.mark_refused(sql, self._thread, tasks, is_refused))
