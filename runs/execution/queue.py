"""Every change of a run's stage.

    delayed → queued → ready ⇄ claimed → (ended)

At most one run of a thread is ready or claimed, and only a ready run is ever delivered. That is
what keeps a thread's runs in order, whatever the dispatcher does. Each function here works inside
the caller's transaction, on a thread whose row is locked.
"""

import json
import uuid
from dataclasses import dataclass, field, replace

from stepwell.runs.access.gate import USERS, Permit
from stepwell.runs.errors import Conflict, NotFound, TooMany
from stepwell.runs.execution import resumes
from stepwell.runs.execution.outbox import record_delivery, record_ending
from stepwell.runs.execution.services import Services
from stepwell.runs.records import CancelAction, RunSpec, RunStatus, expiry, timestamp
from stepwell.runs.requests.specs import dump_spec, load_spec
from stepwell.runs.storage import thread_rows
from stepwell.runs.storage.database import Reader, Row, Transaction
from stepwell.runs.storage.history import undo_revision
from stepwell.runs.storage.memory_rows import add_user, user_key_of_run
from stepwell.runs.storage.room.erasing import remove_run
from stepwell.runs.storage.thread_rows import ThreadRow
from stepwell.runs.storage.values.requests import add_run, with_whole_spec
from stepwell.runs.streaming.feeds import Ending, last_logged
from stepwell.runs.streaming.signals import CLOCK, STOP, run_topic, thread_topic
from stepwell.runs.to_json import as_text

QUEUE_COLUMNS = (
    "id, thread, graph_id, owner, user_id, status, stage, worker, revision, cancel, webhook, errand"
)
"""The columns of a run that are enough to move it on."""


def new_id() -> str:
    return str(uuid.uuid4())


@dataclass(frozen=True)
class NewRun:
    """A checked request. Its ids are chosen beforehand, so that placing it again is harmless."""

    permit: Permit
    thread_id: str | None
    graph_id: str
    spec: RunSpec
    run_id: str = field(default_factory=new_id)
    errand: str | None = None
    """What a schedule started it for. No request can set this, or shed it."""


async def unfinished(sql: Reader, thread: int) -> list[Row]:
    query = f"SELECT {QUEUE_COLUMNS} FROM runs WHERE thread = ? AND stage IS NOT NULL"
    return sorted(await sql.all(query, thread), key=lambda run: run["id"])


async def due(sql: Reader, thread: int) -> list[Row]:
    """The unfinished runs, without those that are scheduled for later."""
    return [run for run in await unfinished(sql, thread) if run["stage"] != "delayed"]


class Queue:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._settings = services.settings
        self.tied_to = services.database.worker if services.role == "command" else None
        """The only worker that may execute the runs placed here, if there is one."""

    async def check_room(self, sql: Transaction, permit: Permit, wanted: int = 1) -> None:
        query = (
            "SELECT count(*) AS value FROM runs"
            f" WHERE stage IN ('delayed', 'queued', 'ready') AND owner = ? AND {sql.project.owns}"
            " AND coalesce(user_id, '') = ?"
        )
        limit = self._settings.max_queued_runs
        if await sql.value(query, permit.owner, permit.user_id or "") + wanted > limit:
            raise TooMany(f"No more than {limit} runs may wait: try again when some have ended.")

    async def place(self, sql: Transaction, new_run: NewRun) -> Row:
        """Add a run to its thread, by its multitask strategy, and return its row."""
        query = "SELECT * FROM runs WHERE run_id = ?"
        if sql.repeated and (placed := await sql.one(query, new_run.run_id)):
            return placed
        spec, permit, now = new_run.spec, new_run.permit, timestamp()
        thread = await self._thread_for(sql, new_run)
        is_resume = resumes.answer_in(spec) is not None
        spec = replace(spec, answering=await resumes.bind(sql, thread, spec) if is_resume else None)
        busy = await self._apply_strategy(sql, thread, spec)
        stage = "delayed" if spec.after_seconds else "queued" if busy else "ready"
        run = await add_run(
            sql,
            **{"run_id": new_run.run_id, "owner": permit.owner, "graph_id": new_run.graph_id},
            **{"thread": thread["id"], "thread_id": thread["thread_id"], "spec": dump_spec(spec)},
            **{"status": "pending", "stage": stage},
            **{"attempt": 0, "attempts_at_step": 0, "last_event": 0},
            start_at=timestamp(spec.after_seconds) if spec.after_seconds else None,
            user_id=permit.user_id,
            user_record=permit.user_record,
            project=sql.project.key,
            worker=self.tied_to,
            webhook=spec.webhook,
            errand=new_run.errand or await _errand_continued(sql, thread, spec),
            created_at=now,
            updated_at=now,
        )
        # Until a waiting run's turn comes, the state is still that of the graph before it.
        is_first = stage == "ready" or "graph_id" not in json.loads(thread["metadata"])
        await sql.update(
            "threads",
            thread["id"],
            status="busy" if busy or stage == "ready" else thread["end_status"],
            updated_at=now,
            **await add_user(sql, thread, user_key_of_run(permit, spec)),
            **await _naming(sql, thread, new_run.graph_id, spec) if is_first else {},
        )
        if stage == "ready":
            await self._services.dispatcher.submit(sql, run)
        elif stage == "delayed":
            sql.signal(CLOCK)
        return run

    async def _thread_for(self, sql: Transaction, new_run: NewRun) -> Row:
        permit, thread_id, spec = new_run.permit, new_run.thread_id, new_run.spec
        # What marks the run as its user's marks a thread that is made for it.
        owner, marks = permit.owner, spec.metadata if permit.owner == USERS else {}
        if thread_id is None:
            hidden = spec.on_completion == "delete"
            return await thread_rows.add_thread(sql, owner, new_id(), marks, hidden=hidden)
        thread = await thread_rows.find_thread(sql, owner, thread_id, lock=True)
        if thread is None and spec.if_not_exists == "create":
            thread = await thread_rows.add_thread(sql, owner, thread_id, marks)
        elif thread and not thread_rows.is_permitted(permit, thread):
            thread = None
        thread = thread or await thread_rows.permitted_thread(sql, permit, thread_id, lock=True)
        where = spec.checkpoint or {}
        if "checkpoint_id" in where and not await sql.one(
            "SELECT 1 FROM checkpoints WHERE thread = ? AND ns = ? AND checkpoint_id = ?",
            *(thread["id"], where.get("checkpoint_ns", ""), where["checkpoint_id"]),
        ):
            raise NotFound(f"Thread {thread_id} has no checkpoint {where['checkpoint_id']!r}.")
        return thread

    async def _apply_strategy(self, sql: Transaction, thread: ThreadRow, spec: RunSpec) -> bool:
        """Apply the strategy, and return whether a run is still ahead."""
        strategy = spec.multitask_strategy
        if strategy == "enqueue":
            return thread["status"] == "busy"
        runs = await due(sql, thread["id"])
        if strategy == "reject":
            if runs:
                raise Conflict(f"Thread {thread['thread_id']} already has a run under way.")
            return False
        for run in runs:
            await self.cancel(sql, run, strategy)
        return any(run["stage"] == "claimed" for run in runs)

    async def cancel(
        self, sql: Transaction, run: Row, action: CancelAction, why: str | None = None
    ) -> None:
        """End a waiting run, or ask a claimed one to stop. The caller then calls `advance`."""
        if run["cancel"] != "rollback":
            await sql.update("runs", run["id"], cancel=action, cancel_reason=why)
        if run["stage"] == "claimed":
            sql.signal(STOP)
        elif "rollback" in (action, run["cancel"]):
            await self.erase(sql, run)
        else:
            await self.end(sql, run, "interrupted", last_event=await last_logged(sql, run["id"]))

    async def end(
        self,
        sql: Transaction,
        run: Row,
        status: RunStatus,
        news: Ending | None = None,
        **columns: object,
    ) -> None:
        if run["webhook"]:
            await record_delivery(sql, run["id"], status, news.outcome if news else None)
        if run["errand"]:
            await record_ending(sql, run["id"], news.outcome if news else None)
        await sql.update(
            "runs",
            run["id"],
            **{"status": status, "stage": None, "start_at": None, "worker": None},
            user_record=None,  # It may hold a token, which only a run under way needs.
            events_expire_at=timestamp(self._settings.event_retention_seconds),
            updated_at=timestamp(),
            **columns,
        )
        sql.signal(run_topic(run["id"]), news)

    async def erase(self, sql: Transaction, run: Row) -> None:
        """Delete a run. One that has not ended takes all that it wrote with it."""
        if run["stage"] and run["webhook"]:
            await record_delivery(sql, run["id"], "rollback")
        if run["stage"] and run["errand"]:
            await record_ending(sql, run["id"], None)
        if run["stage"] and run["revision"] is not None:
            await undo_revision(sql, run["thread"], run["revision"])
        await remove_run(sql, run["id"])
        sql.signal(run_topic(run["id"]))

    async def release(self, sql: Transaction, run: Row, worker: str | None = None) -> None:
        """Revoke a run's claim and offer it again, to one worker or to any."""
        await sql.update("runs", run["id"], stage="ready", status="pending", worker=worker)
        await sql.update("threads", run["thread"], claim=None)
        await self._services.dispatcher.submit(sql, {**run, "worker": worker})

    async def advance(self, sql: Transaction, thread: ThreadRow, **columns: object) -> None:
        """Make the thread's next run ready, and store the thread's status with the columns."""
        head = await sql.one(
            f"SELECT {QUEUE_COLUMNS} FROM runs WHERE thread = ?"
            " AND stage IN ('claimed', 'queued', 'ready') ORDER BY stage = 'queued', id LIMIT 1",
            thread["id"],
        )
        if head is not None and head["stage"] == "queued":
            await sql.update("runs", head["id"], stage="ready")
            await self._services.dispatcher.submit(sql, head)
            columns |= await _naming_anew(sql, head)
        if head is None or head["stage"] != "claimed":
            columns["claim"] = None
        expires_at = expiry(thread["ttl_minutes"])
        if thread["hidden"]:
            # A stateless run's thread stays as long as a client may rejoin the run.
            expires_at = timestamp(self._settings.event_retention_seconds)
        await sql.update(
            "threads",
            thread["id"],
            status="busy" if head is not None else columns.get("end_status", thread["end_status"]),
            updated_at=timestamp(),
            expires_at=expires_at,
            **columns,
        )
        sql.signal(thread_topic(thread["id"]))

    async def rescue(self, sql: Transaction, key: int, dead: set[str]) -> None:
        """Free a thread's runs from dead workers.

        A server's runs go to another server. A command's are ended: they belong to its folder and
        its user, who can carry on with `stepwell resume`.
        """
        thread = await thread_rows.lock_thread(sql, key)
        if thread is None:
            return
        for run in await unfinished(sql, key):
            if run["worker"] not in dead:
                continue
            if run["worker"].startswith("command"):
                action: CancelAction = run["cancel"] or "interrupt"
                await self.cancel(sql, {**run, "stage": "ready"}, action, "abandoned")
            else:
                await self.release(sql, run)
        await self.advance(sql, thread)
        sql.signal(STOP)


async def _errand_continued(sql: Reader, thread: ThreadRow, spec: RunSpec) -> str | None:
    """A run with no new input goes on with an unfinished turn, and so with its errand."""
    if spec.input is not None:
        return None
    last = await sql.one(
        "SELECT errand, status FROM runs WHERE thread = ? AND attempt > 0 ORDER BY id DESC LIMIT 1",
        thread["id"],
    )
    is_open = last and (last["status"] != "success" or thread["end_status"] == "interrupted")
    return last["errand"] if last and is_open else None


async def _naming(sql: Transaction, thread: ThreadRow, graph_id: str, spec: RunSpec) -> Row:
    """The columns that say with which graph and config a thread's state is read."""
    named = {"graph_id": graph_id, "assistant_id": spec.assistant_id}
    return {
        "metadata": await thread_rows.merge_metadata(sql, thread, named),
        "config": as_text({k: v for k, v in spec.config.items() if k != "metadata"}),
    }


async def _naming_anew(sql: Transaction, run: Row) -> Row:
    # The caller's copy of the thread may lack the metadata, or be out of date.
    thread = await thread_rows.lock_thread(sql, run["thread"])
    assert thread is not None
    row = await sql.one("SELECT thread, spec, bulk FROM runs WHERE id = ?", run["id"])
    spec = load_spec((await with_whole_spec(sql, row))["spec"])
    return await _naming(sql, thread, run["graph_id"], spec)
