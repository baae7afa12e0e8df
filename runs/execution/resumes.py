"""An answer belongs to one question.

LangGraph gives a resume to whichever interrupt asks next. So a resume is bound, in the transaction
that accepts it, to the interrupts that wait at that moment, and the graph gets it by their ids.
"""

import json
import re

from langgraph.errors import UnknownInterruptError

from stepwell.runs.catalog import Graph
from stepwell.runs.errors import Conflict, Invalid
from stepwell.runs.records import Answering, Json, RunSpec
from stepwell.runs.storage import history
from stepwell.runs.storage.database import Reader, Row
from stepwell.runs.storage.thread_rows import ThreadRow

_NOTHING_WAITS = (
    "Nothing on this thread waits for that answer: it may have been given already. Read the"
    " thread's state, and answer an interrupt that it lists, or go on with no input."
)


def answer_in(spec: RunSpec) -> object:
    return (spec.command or {}).get("resume")


async def bind(sql: Reader, thread: ThreadRow, spec: RunSpec) -> Answering:
    """What the resume answers. The caller has locked the thread."""
    where, answer = spec.checkpoint or {}, answer_in(spec)
    ns = where.get("checkpoint_ns", "")
    head = await history.head_of(sql, thread["id"], ns)
    at = where.get("checkpoint_id", head)
    # Whoever names an earlier checkpoint means to answer its question again, on a new branch.
    asked = await history.questions_at(sql, thread["id"], ns, at, only_open=at == head)
    taken = await _being_answered(sql, thread["id"], at)
    waiting = [question.id for question in asked if question.id not in taken]
    if (by_id := _by_id(answer)) is not None:
        if by_id.keys() <= set(waiting):
            return Answering(checkpoint_id=at, ids=list(by_id))
    elif len(waiting) > 1:
        raise Invalid(f'Several interrupts wait: answer by id, as in {{"{waiting[0]}": …}}.')
    elif at == head and thread["status"] == "interrupted":
        # At a breakpoint nothing waits, and the run goes on with no answer.
        edited = await _asked_before_edit(sql, thread["id"])
        return Answering(checkpoint_id=at, ids=waiting, edited=edited)
    elif waiting:
        return Answering(checkpoint_id=at, ids=waiting)
    raise Conflict(_NOTHING_WAITS)


async def _being_answered(sql: Reader, thread: int, checkpoint_id: str) -> set[str]:
    query = "SELECT spec FROM runs WHERE thread = ? AND stage IN ('claimed', 'queued', 'ready')"
    others = (json.loads(run["spec"]).get("answering") for run in await sql.all(query, thread))
    return {key for o in others if o and o["checkpoint_id"] == checkpoint_id for key in o["ids"]}


async def _asked_before_edit(sql: Reader, thread: int) -> tuple[str, str] | None:
    """The namespace and the node whose question an edit of the state has set back to its start."""
    if edited := await history.before_edits(sql, thread):
        match await history.questions_at(sql, thread, *edited, only_open=True):
            # The node starts again, so only its first question is the same one.
            case [question] if question.is_first:
                return edited[0], question.node
    return None


async def answers_for(sql: Reader, run: Row, spec: RunSpec, graph: Graph) -> object:
    """Each answer by its interrupt's id, provided that no other run has come between."""
    answer, bound = answer_in(spec), spec.answering
    head = await history.head_of(sql, run["thread"], "")
    asked = await history.questions_at(
        sql, run["thread"], "", head, only_open=True, before=run["revision"]
    )
    waiting = [question.id for question in asked]
    if bound is None:  # Storage format 1 did not record it.
        bound = Answering(checkpoint_id=head, ids=list(_by_id(answer) or waiting[:1]))
    is_current = bound["checkpoint_id"] == head and set(bound["ids"]) <= set(waiting)
    if not (is_current or spec.checkpoint):
        raise UnknownInterruptError(_NOTHING_WAITS, reason="not_pending", pending_ids=waiting)
    if edited := bound.get("edited"):
        where = {"thread_id": run["thread_id"], "checkpoint_ns": edited[0]}
        state = await graph.aget_state({"configurable": where})
        # Nothing has asked at an edit's checkpoint, so there is no id to give the answer by.
        return answer if state.next == (edited[1],) else {}
    return _by_id(answer) or dict.fromkeys(filter(_is_id, bound["ids"]), answer)


def _by_id(answer: object) -> Json | None:
    return answer if isinstance(answer, dict) and answer and all(map(_is_id, answer)) else None


def _is_id(key: object) -> bool:
    return isinstance(key, str) and re.fullmatch("[0-9a-f]{32}", key) is not None
