"""What the checkpointer holds about the running task.

Only LangGraph writes a task's question there, so unlike the state, no client can plant it.
"""

import asyncio
import uuid
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langgraph.config import get_config
from langgraph.errors import GraphInterrupt

from stepwell.langgraph_internals import (
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_RESUME_MAP,
    CONFIG_KEY_SCRATCHPAD,
    CONFIG_KEY_TASK_ID,
    NO_WRITES,
    NULL_TASK_ID,
    RESUME,
    TaskStatus,
    read_task_statuses,
)

SEARCHED_CHECKPOINTS = 8

is_blocking_run: ContextVar[bool] = ContextVar("is_blocking_run", default=False)
"""Its nodes run on a loop of our own, where a checkpointer's async methods may not work."""


@dataclass(frozen=True)
class StoredTask:
    status: TaskStatus
    answers: int
    """How many answers earlier runs gave it."""
    is_waiting: bool
    """Whether it paused at a question, and has not gone on since."""


async def read_task() -> StoredTask:
    configurable = get_config()["configurable"]
    task_id, saved = configurable[CONFIG_KEY_TASK_ID], None
    if configurable.get(CONFIG_KEY_CHECKPOINTER):
        saved = await _use_saver(configurable, "get_tuple")
    writes = (saved and saved.pending_writes) or []
    statuses = read_task_statuses(writes)
    status = statuses.get(task_id, TaskStatus())
    answers = sum(len(value) for *key, value in writes if key == [task_id, RESUME])
    is_waiting = bool(status.pending_interrupts) and _mark(task_id, status) not in statuses
    return StoredTask(status, answers, is_waiting)


async def go_on(task: StoredTask) -> None:
    """Store that a waiting task goes on, or pause it again if this run has no answer for it.

    LangGraph would run it from its start either way, and store nothing until it ends.
    """
    configurable = get_config()["configurable"]
    scratchpad, by_id = configurable[CONFIG_KEY_SCRATCHPAD], configurable.get(CONFIG_KEY_RESUME_MAP)
    if not (
        len(scratchpad.resume) > task.answers
        or scratchpad.get_null_resume(False) is not None
        or any(question.id in (by_id or ()) for question in task.status.interrupts)
    ):
        raise GraphInterrupt(task.status.interrupts)
    mark = _mark(configurable[CONFIG_KEY_TASK_ID], task.status)
    await _use_saver(configurable, "put_writes", [(NO_WRITES, None)], mark)


def drop_old_answers(task: StoredTask) -> None:
    """Keep `interrupt` from returning an answer that was given to an earlier question."""
    scratchpad = get_config()["configurable"][CONFIG_KEY_SCRATCHPAD]
    if not task.status.interrupts:
        # A parent graph keeps its last plain answer, and offers it to each later question.
        scratchpad.get_null_resume(True)
    elif task.status.finished:
        # An old checkpoint is being answered anew.
        del scratchpad.resume[: task.answers]


async def write_aside(channel: str, value: object) -> None:
    """Change the state without finishing the running task, after any such change before."""
    configurable = get_config()["configurable"]
    if configurable.get(CONFIG_KEY_CHECKPOINTER):
        saved = await _use_saver(configurable, "get_tuple")
        stored = (saved and saved.pending_writes) or []
        earlier = [(to, old) for task, to, old in stored if task == NULL_TASK_ID and to != RESUME]
        await _use_saver(configurable, "put_writes", [*earlier, (channel, value)], NULL_TASK_ID)


async def recent_writes(channel: str) -> list[object]:
    """What tasks wrote to a channel in the running graph's latest checkpoints."""
    configurable = get_config()["configurable"]
    if not (saver := configurable.get(CONFIG_KEY_CHECKPOINTER)):
        return []
    thread = {"configurable": _running_graph(configurable)}
    if is_blocking_run.get():
        saved = await asyncio.to_thread(lambda: [*saver.list(thread, limit=SEARCHED_CHECKPOINTS)])
    else:
        saved = [each async for each in saver.alist(thread, limit=SEARCHED_CHECKPOINTS)]
    return [value for each in saved for _, to, value in each.pending_writes or () if to == channel]


def _running_graph(configurable: Mapping[str, str]) -> dict[str, str]:
    namespace = configurable["checkpoint_ns"].rpartition("|")[0]
    return {"thread_id": configurable["thread_id"], "checkpoint_ns": namespace}


def _mark(task_id: str, status: TaskStatus) -> str:
    """The id of a task that stands for one pause. Once that is finished, the pause is over."""
    questions = sorted(question.id for question in status.interrupts)
    return str(uuid.uuid5(uuid.NAMESPACE_OID, " ".join([task_id, *questions])))


async def _use_saver(configurable: Mapping[str, Any], method: str, *arguments: object) -> Any:
    saver, place = configurable[CONFIG_KEY_CHECKPOINTER], _running_graph(configurable)
    place["checkpoint_id"] = configurable["checkpoint_map"][place["checkpoint_ns"]]
    checkpoint = {"configurable": place}
    if is_blocking_run.get():
        return await asyncio.to_thread(getattr(saver, method), checkpoint, *arguments)
    return await getattr(saver, f"a{method}")(checkpoint, *arguments)
