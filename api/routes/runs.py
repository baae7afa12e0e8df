"""Runs: on a thread or stateless; in the background, awaited or streamed."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Annotated, Literal, Self
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Header, Query, Response
from pydantic import Field, model_validator

from stepwell.api.http.context import Access, Caller
from stepwell.api.http.fields import Body, Count, Id, Limit, QueryList, Text, selected
from stepwell.api.http.replies import EventStream, JsonReply, LongReply, frames, list_reply, outcome
from stepwell.api.routes.run_options import BatchRun, RunCreate
from stepwell.runs.access.rules import Refused
from stepwell.runs.errors import Conflict, NotFound
from stepwell.runs.records import CancelAction, Json, Page, Run, RunStatus, StreamMode

router = APIRouter(tags=["Runs"])

RunField = Literal[
    "run_id",
    "thread_id",
    "assistant_id",
    "created_at",
    "updated_at",
    "status",
    "metadata",
    "kwargs",
    "multitask_strategy",
    "cancel_reason",
]
Modes = Annotated[list[StreamMode], QueryList, Query(default_factory=list)]
LastEventId = Annotated[
    Text, Header(max_length=200, description="Send only the events after this.")
]


class RunsCancel(Body):
    """Which runs to cancel: those in a state, or those with given ids."""

    status: Literal["pending", "running", "all"] | None = None
    thread_id: Id | None = None
    run_ids: list[Id] | None = Field(default=None, min_length=1, max_length=1000)

    @model_validator(mode="after")
    def _names_some_runs(self) -> Self:
        if not self.status and not self.run_ids:
            raise ValueError("give `status` or `run_ids`")
        return self


@router.post("/threads/{thread_id}/runs/wait", response_model=Json)
async def wait_for_run(thread_id: Id, body: RunCreate, caller: Caller) -> Response:
    """Run on a thread, and answer with the final state, or with `__error__`."""
    return await _start_and_wait(thread_id, body, caller)


@router.post("/threads/{thread_id}/runs/stream", response_class=EventStream)
async def stream_run(thread_id: Id, body: RunCreate, caller: Caller) -> Response:
    """Run on a thread, and send its events. `Location` says where to rejoin."""
    return await _start_and_stream(thread_id, body, caller)


@router.post("/threads/{thread_id}/runs", response_model=Run)
async def create_run(thread_id: Id, body: RunCreate, caller: Caller) -> Response:
    """Start a run in the background. It is on disk by the time the reply is sent."""
    return await _start(thread_id, body, caller)


@router.post("/runs/wait", response_model=Json)
async def wait_for_stateless_run(body: RunCreate, caller: Caller) -> Response:
    """Ask one question with no thread, and get the final state."""
    return await _start_and_wait(None, body, caller)


@router.post("/runs/stream", response_class=EventStream)
async def stream_stateless_run(body: RunCreate, caller: Caller) -> Response:
    """Run with no thread, and send the events."""
    return await _start_and_stream(None, body, caller)


@router.post("/runs", response_model=Run)
async def create_stateless_run(body: RunCreate, caller: Caller) -> Response:
    """Start a run with no thread, in the background."""
    return await _start(None, body, caller)


@router.post("/runs/batch", response_model=list[Run])
async def create_batch(
    body: Annotated[list[BatchRun], Field(min_length=1, max_length=1000)], caller: Caller
) -> Response:
    """Start several stateless runs: all of them, or none."""
    specs = [item.spec() for item in body]
    return JsonReply(await caller.engine.runs.create_batch(caller.owner, specs))


@router.post("/runs/cancel", status_code=204)
async def cancel_runs(body: RunsCancel, caller: Caller, action: CancelAction = "interrupt") -> None:
    """Cancel several runs."""
    await caller.engine.runs.cancel_many(caller.owner, action=action, **body.given())


@router.get("/threads/{thread_id}/runs", response_model=list[Run])
async def list_runs(
    thread_id: Id,
    caller: Caller,
    select: Annotated[list[RunField], QueryList, Query(default_factory=list)],
    limit: Limit = 10,
    offset: Count = 0,
    status: RunStatus | None = None,
) -> Response:
    """List a thread's runs, newest first."""
    page = Page(limit, offset)
    runs = caller.engine.runs.stream_list(caller.owner, thread_id, page, status=status)
    return await list_reply(selected([run], select)[0] async for run in runs)


@router.get("/threads/{thread_id}/runs/{run_id}", response_model=Run)
async def get_run(thread_id: Id, run_id: Id, caller: Caller) -> Response:
    """Get a run."""
    return JsonReply(await caller.engine.runs.get(caller.owner, thread_id, run_id))


@router.delete("/threads/{thread_id}/runs/{run_id}", status_code=204)
async def delete_run(thread_id: Id, run_id: Id, caller: Caller) -> None:
    """Delete a run and its events."""
    await caller.engine.runs.delete(caller.owner, thread_id, run_id)


@router.post("/threads/{thread_id}/runs/{run_id}/cancel", status_code=202)
async def cancel_run(
    thread_id: Id,
    run_id: Id,
    caller: Caller,
    wait: bool = False,
    action: CancelAction = "interrupt",
    reason: Annotated[Text | None, Query(max_length=1000)] = None,
) -> Response:
    """Stop a run. `rollback` also deletes it, with everything that it wrote."""
    runs = caller.engine.runs
    await runs.cancel(caller.owner, thread_id, run_id, action=action, wait=wait, reason=reason)
    if wait:
        return JsonReply({}, headers=_places(thread_id, run_id, "join"))
    return Response(status_code=202)


@router.get("/threads/{thread_id}/runs/{run_id}/join", response_model=Json)
async def join_run(
    thread_id: Id, run_id: Id, caller: Caller, cancel_on_disconnect: bool = False
) -> Response:
    """Wait for a run to end, and answer with the final state, or with `__error__`."""
    run = await caller.engine.runs.get(caller.owner, thread_id, run_id)
    return _waiting(run, caller, cancel_on_disconnect)


@router.get("/threads/{thread_id}/runs/{run_id}/stream", response_class=EventStream)
async def join_run_stream(
    thread_id: Id,
    run_id: Id,
    caller: Caller,
    stream_mode: Modes,
    last_event_id: LastEventId = "",
    cancel_on_disconnect: bool = False,
) -> Response:
    """Send a run's events: all of them, or those after `Last-Event-ID`."""
    run = await caller.engine.runs.get(caller.owner, thread_id, run_id)
    return _streaming(run, caller, cancel_on_disconnect, last_event_id, stream_mode)


@router.get("/runs/{run_id}/stream", response_class=EventStream)
async def join_stateless_run_stream(
    run_id: Id,
    caller: Caller,
    stream_mode: Modes,
    last_event_id: LastEventId = "",
    cancel_on_disconnect: bool = False,
) -> Response:
    """Send the events of a run whose thread the client does not know."""
    run = await caller.engine.runs.get(caller.owner, None, run_id)
    return _streaming(run, caller, cancel_on_disconnect, last_event_id, stream_mode)


async def _start(thread_id: str | None, body: RunCreate, caller: Access) -> Response:
    run = await caller.engine.runs.create(caller.owner, thread_id, body.spec())
    return JsonReply(run, headers=_places(run["thread_id"], run["run_id"]))


async def _start_and_wait(thread_id: str | None, body: RunCreate, caller: Access) -> Response:
    run = await caller.engine.runs.create(caller.owner, thread_id, body.spec(stream_mode=()))
    return _waiting(run, caller, body.on_disconnect == "cancel")


async def _start_and_stream(thread_id: str | None, body: RunCreate, caller: Access) -> Response:
    run = await caller.engine.runs.create(caller.owner, thread_id, body.spec())
    return _streaming(run, caller, body.on_disconnect == "cancel")


def _waiting(run: Run, caller: Access, cancels: bool) -> Response:
    join = partial(caller.engine.runs.join, caller.owner, run["thread_id"], run["run_id"])
    headers = _places(run["thread_id"], run["run_id"], "join")
    return LongReply(outcome(join), headers, _canceller(run, caller) if cancels else None)


def _streaming(
    run: Run,
    caller: Access,
    cancels: bool,
    after: str = "",
    modes: Sequence[StreamMode] = (),
) -> Response:
    batches = caller.engine.runs.stream(
        caller.owner, run["thread_id"], run["run_id"], after=after or None, modes=modes or None
    )
    # A client that rejoins sends none of its parameters again.
    query = f"?{urlencode({'stream_mode': modes}, doseq=True)}" if modes else ""
    headers = _places(run["thread_id"], run["run_id"], f"stream{query}")
    return EventStream(frames(batches), headers, _canceller(run, caller) if cancels else None)


def _canceller(run: Run, caller: Access) -> Callable[[], Awaitable[object]]:
    async def cancel() -> None:
        with contextlib.suppress(NotFound, Conflict, Refused):
            await caller.engine.runs.cancel(caller.owner, run["thread_id"], run["run_id"])

    return cancel


def _places(thread_id: str, run_id: str, rejoin: str = "") -> dict[str, str]:
    """The headers that say where the run is, and where a dropped client can rejoin it."""
    # With no mount prefix: both SDKs append these to their base URL.
    path = f"/threads/{quote(thread_id, safe='')}/runs/{run_id}"
    return {"Content-Location": path} | ({"Location": f"{path}/{rejoin}"} if rejoin else {})
