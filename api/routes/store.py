"""The store: documents that outlive a thread. Graphs see it as `runtime.store`."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from langgraph.store.base import NOT_PROVIDED, SearchOp
from pydantic import Field
from typing_extensions import TypedDict

from stepwell.api.http.context import Caller
from stepwell.api.http.fields import (
    Body,
    Count,
    Limit,
    Many,
    Minutes,
    Paged,
    Searchable,
    Text,
    examples,
)
from stepwell.api.http.replies import JsonReply, list_reply
from stepwell.runs.records import Json

router = APIRouter(prefix="/store", tags=["Store"])


class ItemAddress(Body):
    namespace: Many[Text] = Field(default=[], examples=[["notes", "fish"]])
    key: Text = Field(examples=["cod"])


class ItemPut(ItemAddress):
    value: Searchable = Field(examples=[{"seen": "North Sea"}])
    ttl: Minutes | None = Field(default=None, description="Minutes until the item is deleted.")
    index: Literal[False] | Annotated[Many[Text], Field(max_length=100)] | None = Field(
        default=None, description="The paths to embed, in place of the config's; false for none."
    )


class ItemSearch(Paged):
    model_config = examples({"namespace_prefix": ["notes"]})

    namespace_prefix: Many[Text] = Field(default=[])
    filter: Searchable | None = Field(
        default=None, description="Only items whose value has these fields."
    )
    query: Text | None = Field(
        default=None, description="Rank by meaning. It is ignored where there is no `store.index`."
    )
    refresh_ttl: bool | None = None


class NamespaceSearch(Body):
    model_config = examples({"max_depth": 2})

    prefix: Many[Text] = Field(default=[])
    suffix: Many[Text] = Field(default=[])
    max_depth: Annotated[Count, Field(ge=1)] | None = None
    limit: Limit = 100
    offset: Count = 0


class Item(TypedDict):
    namespace: list[str]
    key: str
    value: Json
    created_at: datetime
    updated_at: datetime


class ScoredItem(Item):
    score: float | None


class Items(TypedDict):
    items: list[ScoredItem]


class Namespaces(TypedDict):
    namespaces: list[list[str]]


@router.put("/items", status_code=204)
async def put_item(body: ItemPut, caller: Caller) -> None:
    """Save an item, in place of any with the same namespace and key."""
    store = caller.engine.store(caller.owner)
    ttl = body.ttl or NOT_PROVIDED
    await store.aput(tuple(body.namespace), body.key, body.value, body.index, ttl=ttl)


@router.get("/items", response_model=Item | None)
async def get_item(
    key: Text,
    caller: Caller,
    namespace: Annotated[list[Text], Query(default_factory=list, description="Joined by dots.")],
    refresh_ttl: bool | None = None,
) -> Response:
    """Get an item, or null."""
    labels = tuple(".".join(namespace).split("."))
    item = await caller.engine.store(caller.owner).aget(labels, key, refresh_ttl=refresh_ttl)
    return JsonReply(item.dict() if item else None)


@router.delete("/items", status_code=204)
async def delete_item(body: ItemAddress, caller: Caller) -> None:
    """Delete an item, if it is there."""
    await caller.engine.store(caller.owner).adelete(tuple(body.namespace), body.key)


@router.post("/items/search", response_model=Items)
async def search_items(body: ItemSearch, caller: Caller) -> Response:
    """Find the items under a namespace."""
    usual = (caller.engine.store(caller.owner).ttl_config or {}).get("refresh_on_read", True)
    search = SearchOp(
        tuple(body.namespace_prefix),
        refresh_ttl=usual if body.refresh_ttl is None else body.refresh_ttl,
        **body.model_dump(include={"query", "filter", "limit", "offset"}),
    )
    items = caller.engine.search_store(caller.owner, search)
    return await list_reply((item.dict() async for item in items), key="items")


@router.post("/namespaces", response_model=Namespaces)
async def list_namespaces(body: NamespaceSearch, caller: Caller) -> Response:
    """List the namespaces that hold items. In a prefix or a suffix, `*` matches any label."""
    namespaces = await caller.engine.store(caller.owner).alist_namespaces(
        prefix=tuple(body.prefix) or None,
        suffix=tuple(body.suffix) or None,
        max_depth=body.max_depth,
        limit=body.limit,
        offset=body.offset,
    )
    return JsonReply({"namespaces": namespaces})
