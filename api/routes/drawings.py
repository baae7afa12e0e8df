"""A graph's drawing and JSON schemas, in the form that Studio reads."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from langchain_core.utils.pydantic import create_model_v2
from langgraph.channels import BaseChannel
from langgraph.pregel import Pregel
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from typing_extensions import NotRequired, TypedDict  # noqa: UP035

from stepwell.runs.catalog import Graph
from stepwell.runs.records import Json


class Drawing(TypedDict):
    nodes: list[Json]
    edges: list[Json]


class Schemas(TypedDict):
    """A schema is null where the graph has none, or pydantic cannot describe its types."""

    graph_id: NotRequired[str]
    input_schema: Json | None
    output_schema: Json | None
    state_schema: Json | None
    config_schema: Json | None
    context_schema: Json | None


_KNOWN: WeakKeyDictionary[object, Schemas] = WeakKeyDictionary()


async def drawing(graph: Graph, xray: int | bool) -> Drawing:
    """The nodes and edges, with subgraphs opened to the depth given."""
    drawn = (await graph.aget_graph(xray=xray)).to_json()
    for node in drawn["nodes"]:
        # The import path of the node's class says nothing to a client.
        if isinstance(node.get("data"), dict):
            node["data"].pop("id", None)
    return {"nodes": drawn["nodes"], "edges": drawn["edges"]}


def schemas(graph: object) -> Schemas:
    """What the graph takes, keeps and returns. A remote graph does not say."""
    # Working them out holds up every stream for tens of milliseconds, and Studio asks often.
    if graph not in _KNOWN:
        _KNOWN[graph] = _work_out_schemas(graph)
    return _KNOWN[graph]


def _work_out_schemas(graph: object) -> Schemas:
    def attempt(make: Callable[[Graph], Json | None]) -> Json | None:
        try:
            return make(graph) if isinstance(graph, Pregel) else None
        except (PydanticUserError, PydanticUndefinedAnnotation):
            return None

    context = attempt(lambda graph: graph.get_context_jsonschema())
    return {
        "input_schema": attempt(lambda graph: graph.get_input_jsonschema()),
        "output_schema": attempt(lambda graph: graph.get_output_jsonschema()),
        "state_schema": attempt(_state_schema),
        "config_schema": context or {},
        "context_schema": context,
    }


def _state_schema(graph: Graph) -> Json:
    fields = {
        name: (channel.UpdateType if _is_describable(channel.UpdateType) else object, None)
        for name in graph.stream_channels_list
        if isinstance(channel := graph.channels[name], BaseChannel)
    }
    model = create_model_v2(f"{graph.get_name()}_state", field_definitions=fields)
    return model.model_json_schema()


def _is_describable(hint: type[object]) -> bool:
    """One key that pydantic cannot describe must not hide the others."""
    try:
        TypeAdapter(hint).json_schema()
    except (PydanticUserError, PydanticUndefinedAnnotation):
        return False
    return True
