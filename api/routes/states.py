"""A thread's state: the latest, at a checkpoint, over time, and changed by hand."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from stepwell.api.http.context import Caller
from stepwell.api.http.fields import (
    AtCheckpoint,
    Body,
    Checkpoint,
    Id,
    Limit,
    Many,
    QueryList,
    Searchable,
    examples,
    selected,
)
from stepwell.api.http.replies import JsonReply, list_reply
from stepwell.runs.records import Json, ThreadState
from stepwell.runs.storage.outline import CheckpointLink

router = APIRouter(prefix="/threads/{thread_id}", tags=["State"])

StateField = Annotated[
    str, Field(pattern=rf"^({'|'.join(ThreadState.__annotations__)}|values\..+)$")
]
Select = Annotated[list[StateField], QueryList, Query(default_factory=list)]


def _as_checkpoint(value: object) -> object:
    # Python clients send an id or a checkpoint, and JavaScript clients a whole config.
    if isinstance(value, dict) and isinstance(inner := value.get("configurable"), dict):
        value = inner.get("checkpoint_id")
    return {"checkpoint_id": value} if isinstance(value, str) else value


class StateQuery(AtCheckpoint):
    subgraphs: bool = Field(
        default=False, description="Include the state of each subgraph that is under way."
    )
    select: Many[StateField] = Field(
        default=[],
        description="Only these fields, or keys such as `values.messages`.",
    )


class StateUpdate(AtCheckpoint):
    values: object = Field(
        default=None, examples=[{"messages": [{"role": "user", "content": "Hello"}]}]
    )
    as_node: str | None = Field(
        default=None,
        description="The node that is taken to have written them. `__copy__` forks.",
    )
    replace: bool = Field(
        default=False,
        description="The values take the place of the old ones, with their Python types, and no"
        " reducer runs. With no `as_node`, the same nodes run next.",
    )


class HistoryQuery(Body):
    model_config = examples({"limit": 10})

    limit: Limit = 1
    before: Annotated[Checkpoint | None, BeforeValidator(_as_checkpoint)] = Field(
        default=None, description="Only states older than this checkpoint, or checkpoint id."
    )
    metadata: Searchable | None = None
    checkpoint: Checkpoint | None = Field(
        default=None, description="The subgraph whose history is wanted."
    )
    select: Many[StateField] = Field(default=[])


class StateUpdated(TypedDict):
    checkpoint: Json
    configurable: Json
    checkpoint_id: str


@router.get("/state", response_model=ThreadState)
async def get_state(
    thread_id: Id, caller: Caller, select: Select, subgraphs: bool = False
) -> Response:
    """Get the latest state, with what runs next and what is waiting for an answer."""
    return await get_state_at(thread_id, StateQuery(subgraphs=subgraphs, select=select), caller)


@router.get("/state/{checkpoint_id}", response_model=ThreadState)
async def get_state_by_id(
    thread_id: Id, checkpoint_id: Id, caller: Caller, select: Select, subgraphs: bool = False
) -> Response:
    """Get the state at a checkpoint."""
    query = StateQuery(checkpoint_id=checkpoint_id, subgraphs=subgraphs, select=select)
    return await get_state_at(thread_id, query, caller)


@router.post("/state/checkpoint", response_model=ThreadState)
async def get_state_at(thread_id: Id, body: StateQuery, caller: Caller) -> Response:
    """Get the state at a checkpoint, which may be a subgraph's."""
    state = await caller.engine.states.get(
        caller.owner, thread_id, body.position(), subgraphs=body.subgraphs
    )
    return JsonReply(_narrowed(state, body.select))


@router.post("/state")
async def update_state(thread_id: Id, body: StateUpdate, caller: Caller) -> StateUpdated:
    """Write a new checkpoint. Starting from an older one forks the history."""
    new = await caller.engine.states.update(
        caller.owner,
        thread_id,
        body.values,
        as_node=body.as_node,
        checkpoint=body.position(),
        replace=body.replace,
    )
    return {"checkpoint": new, "configurable": new, "checkpoint_id": new["checkpoint_id"]}


@router.post("/history", response_model=list[ThreadState])
async def search_history(thread_id: Id, body: HistoryQuery, caller: Caller) -> Response:
    """List past states, newest first."""
    states = caller.engine.states.stream_history(
        caller.owner,
        thread_id,
        limit=body.limit,
        before=body.before.checkpoint_id if body.before else None,
        metadata=body.metadata,
        checkpoint=body.checkpoint.given() if body.checkpoint else None,
    )
    return await list_reply(_narrowed(state, body.select) async for state in states)


@router.get("/history", response_model=list[ThreadState])
async def get_history(
    thread_id: Id, caller: Caller, limit: Limit = 10, before: Id | None = None
) -> Response:
    """List past states, newest first."""
    states = caller.engine.states
    return await list_reply(
        states.stream_history(caller.owner, thread_id, limit=limit, before=before)
    )


@router.get("/branches", response_model=list[CheckpointLink])
async def list_branches(thread_id: Id, caller: Caller) -> Response:
    """List each checkpoint's id with its parent's, oldest first. A branch ends at a leaf."""
    return JsonReply(await caller.engine.states.links(caller.owner, thread_id))


@router.get("/branches/{checkpoint_id}", response_model=ThreadState)
async def get_branch(thread_id: Id, checkpoint_id: Id, caller: Caller) -> Response:
    """Get the state at the end of a branch, with what a step that was broken off had written."""
    return JsonReply(await caller.engine.states.branch(caller.owner, thread_id, checkpoint_id))


def _narrowed(state: ThreadState, select: Sequence[str]) -> Json:
    [row] = selected([state], [field.partition(".")[0] for field in select])
    if "values" not in select and select and isinstance(values := row.get("values"), dict):
        row["values"] = {key: values[key] for key in values if f"values.{key}" in select}
    return row
