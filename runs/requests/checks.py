"""Refusing, before anything is stored, a request that is sure to fail."""

from typing import Any

from langchain_core.messages import convert_to_messages
from langgraph.graph import END, add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Overwrite
from pydantic import BaseModel, ValidationError

from stepwell.runs.catalog import Graph
from stepwell.runs.errors import Invalid
from stepwell.runs.records import RunSpec
from stepwell.runs.requests.secrets import with_secrets
from stepwell.runs.requests.specs import graph_context, to_command


def check_request(spec: RunSpec, graph: Graph | None) -> None:
    """Check a resolved request. A factory's graph is not known yet, so its run finds out."""
    command = to_command(spec.command or {})
    if graph is None:
        return
    targets = command.goto if isinstance(command.goto, list) else []
    breakpoints = [nodes for nodes in (spec.interrupt_before, spec.interrupt_after) if nodes != "*"]
    named = [getattr(target, "node", target) for target in targets if target != END]
    for node in named + [node for nodes in breakpoints for node in nodes or ()]:
        if node not in graph.nodes:
            raise Invalid(f"The graph has no node {node!r}.")
    has_keys = isinstance(graph, CompiledStateGraph) and "__root__" not in graph.channels
    if has_keys and not isinstance(spec.input, dict | None):
        raise Invalid('The input must be an object, such as {"messages": [...]}.')
    _check_context(spec, graph)
    for values in (spec.input, command.update):
        with_checked_messages(values, graph)


def _check_context(spec: RunSpec, graph: Graph) -> None:
    """A missing value passes: an assistant may leave it to its runs."""
    schema, context = graph.context_schema, graph_context(spec, graph)
    if context and isinstance(schema, type) and issubclass(schema, BaseModel):
        try:
            schema.model_validate(context)
        except ValidationError as error:
            for fault in error.errors():
                if fault["type"] != "missing":
                    place = ".".join(map(str, ("context", *fault["loc"])))
                    raise Invalid(f"{place} is not valid: {fault['msg']}.") from None


def with_checked_messages(values: object, graph: Graph) -> Any:
    """An update as LangGraph should get it: a dict, or a command's pairs of key and value."""

    def checked(key: object, value: object) -> object:
        channel = graph.channels.get(key) if isinstance(key, str) else None
        if getattr(channel, "operator", None) is add_messages:
            return _check_messages(value)
        return with_secrets(value, getattr(channel, "ValueType", None))

    if isinstance(values, dict):
        return {key: checked(key, value) for key, value in values.items()}
    if isinstance(values, list) and all(isinstance(pair, tuple) for pair in values):
        return [(key, checked(key, value)) for key, value in values]
    return values


def _check_messages(value: Any) -> object:
    overwrites = isinstance(value, dict) and "__overwrite__" in (*value, value.get("type"))
    given = value.get("__overwrite__", value.get("value")) if overwrites else value
    try:
        messages: Any = convert_to_messages(given if isinstance(given, list) else [given])
    except Exception as error:
        cause = str(error).partition("\nFor troubleshooting")[0]
        raise Invalid(f"A message is not valid: {cause[:300]}") from None
    # An overwrite skips the reducer, which is what would make messages of it and give them ids.
    return Overwrite(add_messages([], messages)) if overwrites else value
