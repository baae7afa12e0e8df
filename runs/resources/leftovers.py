"""What a command does about work that an earlier process left unfinished on a thread."""

import dataclasses
from collections.abc import Sequence
from functools import partial

from stepwell.runs.access.gate import Permit
from stepwell.runs.errors import Conflict
from stepwell.runs.execution.attempt import has_started
from stepwell.runs.execution.queue import NewRun, Queue, due
from stepwell.runs.execution.services import Services
from stepwell.runs.execution.upkeep import rescue_runs
from stepwell.runs.records import Run, RunSpec, StreamMode
from stepwell.runs.requests import specs
from stepwell.runs.storage.database import Transaction
from stepwell.runs.storage.thread_rows import find_thread, lock_thread, permitted_thread
from stepwell.runs.storage.values.requests import with_whole_spec


async def check_not_stuck(
    services: Services, queue: Queue, owner: str, thread_id: str, spec: RunSpec
) -> None:
    """A command executes no other's run, so it must not queue behind one that nobody will."""
    thread = await find_thread(services.database.reader, owner, thread_id)
    if thread is None or thread["status"] != "busy":
        return
    await rescue_runs(services, queue, thread["id"])
    runs = await due(services.database.reader, thread["id"])
    waiting = any(run["worker"] is None for run in runs)
    if waiting and spec.multitask_strategy == "enqueue" and not await services.database.servers():
        raise Conflict(
            f"Thread {thread_id} has an unfinished run: finish it with"
            f" `stepwell resume {thread_id}`, or start the server."
        )


async def take_over(
    services: Services,
    queue: Queue,
    permit: Permit,
    thread_id: str,
    stream_mode: Sequence[StreamMode],
) -> Run | None:
    """The thread's unfinished run, now this process's, or None if it has none."""
    database = services.database
    key = (await permitted_thread(database.reader, permit, thread_id))["id"]
    await rescue_runs(services, queue, key)
    return await database.write(partial(_adopt, services, queue, key, stream_mode))


async def _adopt(
    services: Services,
    queue: Queue,
    thread: int,
    stream_mode: Sequence[StreamMode],
    sql: Transaction,
) -> Run | None:
    await lock_thread(sql, thread)
    query = "SELECT * FROM runs WHERE thread = ? AND stage IN ('ready', 'claimed')"
    run = await sql.one(query, thread)
    if run is None:
        return None
    if run["worker"] is not None:
        raise Conflict(f"Thread {run['thread_id']} is being run by another process.")
    services.catalog.check(run["graph_id"])
    spec = specs.load_spec(run["spec"])
    spec = dataclasses.replace(spec, stream_mode=sorted({*spec.stream_mode, *stream_mode}))
    await sql.update("runs", run["id"], spec=specs.dump_spec(spec))
    await queue.release(sql, run, queue.tied_to)
    return specs.run_record(await with_whole_spec(sql, {**run, "spec": specs.dump_spec(spec)}))


async def continuation(
    services: Services, permit: Permit, thread_id: str, stream_mode: Sequence[StreamMode]
) -> NewRun | None:
    """A run that goes on where the thread's last one stopped, or None if that one finished."""
    sql = services.database.reader
    thread = await permitted_thread(sql, permit, thread_id)
    query = "SELECT * FROM runs WHERE thread = ? AND stage IS NULL ORDER BY id DESC LIMIT 1"
    last = await sql.one(query, thread["id"])
    if last is None or (last["status"] == "success" and thread["end_status"] != "interrupted"):
        return None
    spec = specs.load_spec((await with_whole_spec(sql, last))["spec"])
    if spec.command is not None or await has_started(services, last):
        spec = dataclasses.replace(spec, input=None, command=None, checkpoint=None)
    spec = dataclasses.replace(
        spec, stream_mode=stream_mode, multitask_strategy="reject", after_seconds=0
    )
    services.catalog.check(last["graph_id"])
    return NewRun(permit, thread_id, last["graph_id"], spec)
