"""The transactions that begin and end an attempt."""

from dataclasses import dataclass, field
from typing import Self

from langgraph.types import Interrupt, StateSnapshot

from stepwell.runs.execution.attempt import Attempt
from stepwell.runs.execution.queue import Queue
from stepwell.runs.execution.services import Services
from stepwell.runs.records import Failure, Json, Outcome, RunStatus, timestamp
from stepwell.runs.storage.database import Row, Transaction, Work
from stepwell.runs.storage.history import progress_mark
from stepwell.runs.storage.journal import Batch, insert_batches
from stepwell.runs.storage.values.codec import Encoder
from stepwell.runs.storage.values.requests import with_whole_spec
from stepwell.runs.streaming.feeds import Ending, last_logged
from stepwell.runs.streaming.signals import name_topic, run_topic, thread_topic
from stepwell.runs.to_json import as_text, dumps

_LOCKED = "FROM threads JOIN runs ON runs.thread = threads.id WHERE runs.id = ? FOR UPDATE"


class MustRunAlone(Exception):
    """This is the run's last attempt, and no other run's last attempt may share the process."""


@dataclass
class Result:
    status: RunStatus
    values: list[object] = field(default_factory=list)
    """The thread's values, or nothing if they are not known."""

    interrupts: dict[str, list[Json]] = field(default_factory=dict)
    paused: bool = False
    failure: Failure | None = None

    @classmethod
    def of(
        cls,
        status: RunStatus,
        state: StateSnapshot | None,
        *,
        paused: bool = False,
        failure: Failure | None = None,
    ) -> Self:
        if state is None:
            return cls(status, failure=failure)
        interrupts = {
            task.id: [describe_interrupt(interrupt) for interrupt in task.interrupts]
            for task in state.tasks
            if task.interrupts
        }
        paused = paused or _is_refused_resume(failure)
        return cls(status, [state.values], interrupts, paused and bool(state.next), failure)

    @property
    def outcome(self) -> Outcome:
        values = self.values[0] if self.values else {}
        if self.interrupts:
            asked = [interrupt for some in self.interrupts.values() for interrupt in some]
            values = (values if isinstance(values, dict) else {}) | {"__interrupt__": asked}
        return Outcome(self.status, values, self.failure)

    def thread_columns(self, encoder: Encoder) -> Json:
        failed = self.failure and not _is_refused_resume(self.failure)
        waiting = self.paused or self.interrupts
        columns: Json = {
            "end_status": "error" if failed else "interrupted" if waiting else "idle",
            "error": as_text(self.failure) if failed else None,
        }
        if self.values:
            columns["output"] = encoder.encode_output(self.values[0])
            columns["interrupts"] = as_text(self.interrupts)
            columns["state_updated_at"] = timestamp()
        return columns


def _is_refused_resume(failure: Failure | None) -> bool:
    """Such a run fails, and leaves its thread waiting for a better answer."""
    return failure is not None and failure["error"] == "UnknownInterruptError"


def describe_interrupt(interrupt: Interrupt) -> Json:
    schema = {"response_schema": interrupt.response_schema} if interrupt.response_schema else {}
    return {"id": interrupt.id, "value": interrupt.value} | schema


async def claim_run(
    sql: Transaction, services: Services, key: int, token: str, *, alone: bool
) -> Row | None:
    """Take a ready run and its thread, and return the run's row. None if it is not to be had."""
    of_thread = "claim, end_status, hidden, threads.revision + 1 AS next_revision"
    query = f"SELECT runs.*, {of_thread} {_LOCKED}"
    run = await sql.one(query, key)
    if run is None or run["claim"] == token:
        return run and await with_whole_spec(sql, run)
    worker = services.database.worker
    if run["stage"] != "ready" or run["worker"] not in (None, worker):
        return None
    changes: Json = {"attempts_at_step": 1, "revision": run["next_revision"]}
    if run["revision"] is not None:
        changes = await _count_attempts(sql, run)
        if not alone and changes["attempts_at_step"] == services.settings.max_run_attempts:
            raise MustRunAlone
    changes.update(attempt=run["attempt"] + 1, stage="claimed", status="running", worker=worker)
    await sql.update("runs", key, updated_at=timestamp(), **changes)
    await sql.update("threads", run["thread"], claim=token, revision=changes["revision"])
    sql.signal(thread_topic(run["thread"]))
    sql.signal(name_topic(run["thread_id"]))
    return {**await with_whole_spec(sql, run), **changes}


async def _count_attempts(sql: Transaction, run: Row) -> Json:
    """Only attempts that began at one point count, so a run that gets further is never failed."""
    progress = await progress_mark(sql, run["thread"])
    earlier = run["attempts_at_step"]
    return {
        "revision": run["revision"],
        "progress": progress,
        "attempts_at_step": (earlier if progress == run["progress"] else min(earlier, 1)) + 1,
        "last_event": await last_logged(sql, run["id"]),
    }


async def _lock_claimed(sql: Transaction, attempt: Attempt) -> tuple[Row, Row] | None:
    """The attempt's thread and run, if its claim still holds."""
    key = attempt.run["id"]
    of_run = (
        "runs.id, thread, graph_id, runs.owner, user_id, stage, runs.revision, cancel, webhook,"
        " errand"
    )
    row = await sql.one(f"SELECT {of_run}, claim, hidden, end_status, ttl_minutes {_LOCKED}", key)
    if row is None or row["claim"] != attempt.writer.claim.token:
        sql.signal(run_topic(key))
        return None
    return {**row, "id": row["thread"]}, row


def _last_batch(attempt: Attempt) -> Batch:
    """What the closed writer has left. After a failed commit that would follow a hole."""
    writer = attempt.writer
    if writer.error:
        return Batch(writer.claim, attempt.run["id"], writer.last_event)
    return writer.take()


def give_back(queue: Queue, attempt: Attempt) -> Work[None]:
    """Offer the run again. An orderly stop does not count as a failed attempt."""
    batch = _last_batch(attempt)

    async def work(sql: Transaction) -> None:
        if locked := await _lock_claimed(sql, attempt):
            await insert_batches(sql, [batch])
            await sql.update("runs", batch.run, attempts_at_step=0)
            await queue.release(sql, locked[1], queue.tied_to)

    return work


def record_result(queue: Queue, attempt: Attempt, result: Result) -> Work[None]:
    """End the run, with its last events and its thread's new values, and ready the next."""
    encoder, outcome = attempt.writer.encoder, result.outcome
    columns = result.thread_columns(encoder)
    output = encoder.encode_output(outcome.values) if result.interrupts else columns.get("output")
    batch = _last_batch(attempt)
    if result.failure:
        batch.add_last_event("error", dumps(result.failure))
    error = as_text(result.failure) if result.failure else None

    async def work(sql: Transaction) -> None:
        if not (locked := await _lock_claimed(sql, attempt)):
            return
        thread, run = locked
        if run["cancel"] == "rollback":
            await queue.erase(sql, run)
            await queue.advance(sql, thread)
            return
        await insert_batches(sql, [batch])
        ended = {"last_event": batch.last_event, "error": error, "output": output}
        await queue.end(sql, run, result.status, Ending(outcome), **ended)
        await queue.advance(sql, thread, **columns)

    return work
