"""Threads: conversations, each with its own state and history."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Response
from pydantic import Field
from typing_extensions import TypedDict

from stepwell.api.http.context import Caller
from stepwell.api.http.fields import (
    Body,
    Id,
    Many,
    Minutes,
    Paged,
    QueryList,
    RunCommand,
    Searchable,
    examples,
    selected,
)
from stepwell.api.http.replies import EventStream, JsonReply, frames, list_reply, next_page
from stepwell.api.routes.runs import LastEventId
from stepwell.runs.records import IfExists, Json, Thread, ThreadStatus, TtlStrategy
from stepwell.runs.to_json import jsonable

router = APIRouter(prefix="/threads", tags=["Threads"])

ThreadField = Literal[
    "thread_id",
    "created_at",
    "updated_at",
    "state_updated_at",
    "metadata",
    "config",
    "context",
    "status",
    "values",
    "interrupts",
    "error",
    "title",
]
ThreadModes = Annotated[
    list[Literal["run_modes", "lifecycle", "state_update"]], QueryList, Query(default_factory=list)
]
_PATH = r"^(values|metadata|config|interrupts)(\.[^.\[\]]+|\[-?[0-9]{1,9}\])*$"


class Ttl(Body):
    ttl: Minutes = Field(description="Minutes without a change until the thread expires.")
    strategy: TtlStrategy = Field(
        default="delete", description="`keep_latest` deletes only the earlier checkpoints."
    )


class NodeUpdate(Body):
    values: object = None
    command: RunCommand | None = None
    as_node: str


class Superstep(Body):
    updates: Many[NodeUpdate] = Field(min_length=1)


class ThreadPatch(Body):
    metadata: Searchable = Field(
        default={}, examples=[{"title": "Cod"}], description="Merged into what the thread has."
    )
    ttl: Ttl | None = None


class ThreadCreate(ThreadPatch):
    model_config = examples({})

    thread_id: Id | None = Field(
        default=None, description="A UUID or a name. By default a new UUID."
    )
    if_exists: IfExists = "raise"
    supersteps: Many[Superstep] = Field(
        default=[],
        max_length=1000,
        description="State updates to start from. They need `graph_id` in the metadata.",
    )


class ThreadFilter(Body):
    metadata: Searchable | None = Field(
        default=None, description="Only threads whose metadata contains this."
    )
    values: Searchable | None = Field(
        default=None, description="Only threads whose state contains this."
    )
    status: ThreadStatus | None = None


class ThreadSearch(ThreadFilter, Paged):
    model_config = examples({"status": "interrupted"})

    title: str = Field(default="", description="Only threads whose `metadata.title` holds this.")
    ids: list[Id] | None = Field(default=None, max_length=1000)
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] = (
        "created_at"
    )
    sort_order: Literal["asc", "desc"] = "desc"
    select: Many[ThreadField] = Field(
        default=[],
        description="Return only these fields. Leaving out `values` makes a search much quicker.",
    )
    extract: dict[str, Annotated[str, Field(pattern=_PATH)]] = Field(
        default={},
        max_length=10,
        fail_fast=True,
        description='For `extracted`, such as `{"last": "values.messages[-1].content"}`.',
    )


class ThreadPrune(Body):
    thread_ids: list[Id] = Field(max_length=1000)
    strategy: Literal["delete", "keep_latest"] = "delete"


class Pruned(TypedDict):
    pruned_count: int


@router.post("", response_model=Thread)
async def create_thread(body: ThreadCreate, caller: Caller) -> Response:
    """Create a thread."""
    thread = await caller.engine.threads.create(
        caller.owner,
        body.thread_id,
        metadata=body.metadata,
        if_exists=body.if_exists,
        ttl_minutes=body.ttl.ttl if body.ttl else None,
        ttl_strategy=body.ttl.strategy if body.ttl else "delete",
        supersteps=[step.given() for step in body.supersteps],
    )
    return JsonReply(thread)


@router.post("/search", response_model=list[Thread])
async def search_threads(body: ThreadSearch, caller: Caller) -> Response:
    """Find threads. `X-Pagination-Next` holds the next page's offset, if there is one."""
    wanted = [*(body.select or ["values"]), *body.extract.values()]
    rows = await caller.engine.threads.find(
        caller.owner,
        body.page(body.sort_by, body.sort_order),
        **body.model_dump(include={"ids", "title", *ThreadFilter.model_fields}),
    )
    with_values = any(path.startswith("values") for path in wanted)
    threads = caller.engine.threads.records(
        rows[: body.limit], with_values=with_values, with_titles="title" in body.select
    )
    shown = (_shown(thread, body) async for thread in threads)
    return await list_reply(shown, next_page(len(rows), body.limit, body.offset))


@router.post("/count")
async def count_threads(body: ThreadFilter, caller: Caller) -> int:
    """Count the threads that match."""
    return await caller.engine.threads.count(caller.owner, **body.given())


@router.post("/prune")
async def prune_threads(body: ThreadPrune, caller: Caller) -> Pruned:
    """Delete threads, or all but the latest checkpoint of each."""
    count = await caller.engine.threads.prune(caller.owner, body.thread_ids, body.strategy)
    return {"pruned_count": count}


@router.get("/{thread_id}", response_model=Thread)
async def get_thread(thread_id: Id, caller: Caller) -> Response:
    """Get a thread, with its latest values."""
    return JsonReply(await caller.engine.threads.get(caller.owner, thread_id))


@router.patch("/{thread_id}", response_model=Thread)
async def update_thread(
    thread_id: Id, body: ThreadPatch, caller: Caller, prefer: Annotated[str, Header()] = ""
) -> Response:
    """Change a thread's metadata, or when it expires."""
    minutes = body.ttl.ttl if body.ttl else None
    strategy: TtlStrategy = body.ttl.strategy if body.ttl else "delete"
    thread = await caller.engine.threads.update(
        caller.owner, thread_id, metadata=body.metadata, ttl_minutes=minutes, ttl_strategy=strategy
    )
    return Response(status_code=204) if "return=minimal" in prefer else JsonReply(thread)


@router.delete("/{thread_id}", status_code=204)
async def delete_thread(thread_id: Id, caller: Caller) -> None:
    """Delete a thread with its checkpoints, runs, events and crons."""
    await caller.engine.threads.delete(caller.owner, thread_id)


@router.post("/{thread_id}/copy", response_model=Thread)
async def copy_thread(thread_id: Id, caller: Caller) -> Response:
    """Make a new thread with the same history."""
    return JsonReply(await caller.engine.threads.copy(caller.owner, thread_id))


@router.get("/{thread_id}/stream", response_class=EventStream)
async def stream_thread(
    thread_id: Id,
    caller: Caller,
    stream_mode: ThreadModes,
    stream_modes: ThreadModes,
    last_event_id: LastEventId = "",
) -> Response:
    """Send the events of each run on a thread, without end. `Last-Event-ID: -` replays them all."""
    await caller.engine.threads.get(caller.owner, thread_id)
    modes = [*stream_mode, *stream_modes] or ["run_modes"]
    streams = caller.engine.thread_streams
    batches = streams.follow(caller.owner, thread_id, after=last_event_id or None, modes=modes)
    return EventStream(frames(batches))


def _shown(thread: Thread, search: ThreadSearch) -> Json:
    [row] = selected([thread], search.select)
    if search.extract:
        plain = jsonable(thread)
        row["extracted"] = {name: _follow(plain, path) for name, path in search.extract.items()}
    return row


def _follow(value: object, path: str) -> object:
    for index, key in re.findall(r"\[(-?\d+)\]|([^.\[\]]+)", path):
        if key and isinstance(value, Mapping):
            value = value.get(key)
        elif index and isinstance(value, list) and -len(value) <= int(index) < len(value):
            value = value[int(index)]
        else:
            return None
    return value
