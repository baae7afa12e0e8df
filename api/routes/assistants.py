"""Assistants: a graph with saved settings. Wherever one is named, a graph's id works too."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from stepwell.api.http.context import Caller
from stepwell.api.http.fields import (
    Body,
    Config,
    Count,
    Id,
    Many,
    Paged,
    Searchable,
    Text,
    examples,
    selected,
)
from stepwell.api.http.replies import JsonReply, list_reply, next_page
from stepwell.api.routes import drawings
from stepwell.runs.errors import Invalid
from stepwell.runs.records import Assistant, IfExists, Json

router = APIRouter(prefix="/assistants", tags=["Assistants"])

SortField = Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"]
AssistantField = Literal[SortField, "description", "config", "context", "metadata", "version"]


class AssistantPatch(Body):
    graph_id: Id | None = None
    name: Text | None = None
    description: Text | None = None
    config: Config | None = None
    context: Json | None = Field(
        default=None, description="The context of each run, unless the run gives its own."
    )
    metadata: Searchable | None = None


class AssistantCreate(AssistantPatch):
    model_config = examples(
        {"graph_id": "agent", "name": "Sums", "context": {"tools": ["calculate"]}}
    )

    graph_id: Id
    assistant_id: Id | None = None
    if_exists: IfExists = "raise"


class AssistantFilter(Body):
    metadata: Searchable | None = None
    graph_id: Text | None = None
    name: Text | None = Field(
        default=None, description="Only assistants whose name contains this, in any letter case."
    )


class AssistantSearch(AssistantFilter, Paged):
    model_config = examples({"limit": 10})

    sort_by: SortField = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: Many[AssistantField] = Field(default=[])


class VersionSearch(Paged):
    metadata: Searchable | None = None


class VersionChoice(Body):
    version: Count | None = Field(default=None, examples=[1])


@router.post("", response_model=Assistant)
async def create_assistant(body: AssistantCreate, caller: Caller) -> Response:
    """Create an assistant."""
    return JsonReply(await caller.engine.assistants.create(caller.owner, **body.given()))


@router.post("/search", response_model=list[Assistant])
async def search_assistants(body: AssistantSearch, caller: Caller) -> Response:
    """Find assistants. Each graph has one whose metadata is `{"created_by": "system"}`."""
    filters = body.model_dump(include=set(AssistantFilter.model_fields))
    page = body.page(body.sort_by, body.sort_order)
    count, found = await caller.engine.assistants.find(caller.owner, page, **filters)
    shown = (selected([assistant], body.select)[0] async for assistant in found)
    return await list_reply(shown, next_page(count, body.limit, body.offset))


@router.post("/count")
async def count_assistants(body: AssistantFilter, caller: Caller) -> int:
    """Count the assistants that match."""
    return await caller.engine.assistants.count(caller.owner, **body.given())


@router.get("/{assistant_id}", response_model=Assistant)
async def get_assistant(assistant_id: Id, caller: Caller) -> Response:
    """Get an assistant."""
    return JsonReply(await caller.engine.assistants.get(caller.owner, assistant_id))


@router.patch("/{assistant_id}", response_model=Assistant)
async def update_assistant(assistant_id: Id, body: AssistantPatch, caller: Caller) -> Response:
    """Make a new version of an assistant."""
    assistants = caller.engine.assistants
    return JsonReply(await assistants.update(caller.owner, assistant_id, **body.given()))


@router.delete("/{assistant_id}", status_code=204)
async def delete_assistant(assistant_id: Id, caller: Caller, delete_threads: bool = False) -> None:
    """Delete an assistant with all of its versions."""
    await caller.engine.assistants.delete(caller.owner, assistant_id, delete_threads=delete_threads)


@router.post("/{assistant_id}/versions", response_model=list[Assistant])
async def list_versions(assistant_id: Id, body: VersionSearch, caller: Caller) -> Response:
    """List an assistant's versions, newest first."""
    count, versions = await caller.engine.assistants.find_versions(
        caller.owner, assistant_id, body.page(), metadata=body.metadata
    )
    return await list_reply(versions, next_page(count, body.limit, body.offset))


@router.post("/{assistant_id}/latest", response_model=Assistant)
async def set_latest_version(
    assistant_id: Id, body: VersionChoice, caller: Caller, version: Count | None = None
) -> Response:
    """Choose the version that runs use, in the body or in the query."""
    if (chosen := version if body.version is None else body.version) is None:
        raise Invalid("Say which `version` to use.")
    return JsonReply(await caller.engine.assistants.set_latest(caller.owner, assistant_id, chosen))


@router.get("/{assistant_id}/graph", response_model=drawings.Drawing)
async def get_graph(
    assistant_id: Id,
    caller: Caller,
    xray: Annotated[Count | bool, Query(description="Open subgraphs, or so many levels.")] = False,
) -> Response:
    """Get the graph's nodes and edges."""
    async with caller.engine.assistants.graph(caller.owner, assistant_id) as graph:
        return JsonReply(await drawings.drawing(graph, xray))


@router.get("/{assistant_id}/schemas", response_model=drawings.Schemas)
async def get_schemas(assistant_id: Id, caller: Caller) -> Response:
    """Get the JSON schemas of the graph's input, output, state and context."""
    assistant = await caller.engine.assistants.get(caller.owner, assistant_id)
    async with caller.engine.assistants.graph(caller.owner, assistant_id) as graph:
        return JsonReply({"graph_id": assistant["graph_id"], **drawings.schemas(graph)})


@router.get("/{assistant_id}/subgraphs", response_model=dict[str, drawings.Schemas])
@router.get("/{assistant_id}/subgraphs/{namespace}", response_model=dict[str, drawings.Schemas])
async def get_subgraphs(
    assistant_id: Id, caller: Caller, namespace: Id | None = None, recurse: bool = False
) -> Response:
    """Get the schemas of the graph's subgraphs, by namespace."""
    async with caller.engine.assistants.graph(caller.owner, assistant_id) as graph:
        subgraphs = graph.get_subgraphs(namespace=namespace, recurse=recurse)
        return JsonReply({name: drawings.schemas(subgraph) for name, subgraph in subgraphs})
