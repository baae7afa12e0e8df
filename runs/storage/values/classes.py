"""Naming a class, and finding it again among those that the program has loaded."""

import dataclasses
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, reduce
from typing import get_args, get_origin, get_type_hints

from pydantic import BaseModel


def name_of(kind: type) -> tuple[str, str]:
    """A class's module and name. `Page[int]` is filed with `Page`, wherever it was first used."""
    origin = getattr(kind, "__pydantic_generic_metadata__", {}).get("origin")
    if origin is None:
        return kind.__module__, kind.__qualname__
    return origin.__module__, origin.__qualname__ + kind.__name__.removeprefix(origin.__name__)


class Classes:
    """Looks in the loaded modules, and then in a graph's schemas. It imports nothing.

    The schemas hold the classes that no module names, such as those made inside a function.
    """

    def __init__(self, graph: object = None) -> None:
        self._graph = graph

    def find(self, module: str, name: str) -> type | None:
        return (
            _in_module(module, name)
            or self._declared.get((module, name))
            or _in_module(module, name.partition("[")[0])
        )

    def find_by_name(self, name: str) -> type | None:
        """The one class of that name in the graph's schemas, whatever its module."""
        found = [kind for kind in self._declared.values() if kind.__name__ == name]
        return found[0] if len(found) == 1 else None

    @cached_property
    def _declared(self) -> dict[tuple[str, str], type]:
        found = _reachable(_schemas(self._graph))
        return {name_of(kind): kind for kind in found if isinstance(kind, type)}


def _in_module(module: str, name: str) -> type | None:
    # Not `getattr`, with which a module may import another.
    found = reduce(
        lambda scope, part: getattr(scope, "__dict__", {}).get(part),
        name.split("."),
        sys.modules.get(module),
    )
    return found if isinstance(found, type) else None


def _schemas(graph: object) -> Iterator[object]:
    yield from getattr(getattr(graph, "builder", None), "schemas", ())
    for channel in getattr(graph, "channels", {}).values():
        yield getattr(channel, "ValueType", None)
    for node in getattr(graph, "nodes", {}).values():
        for subgraph in node.subgraphs:
            yield from _schemas(subgraph)


def _mentioned_by(hint: object) -> list[object]:
    if not isinstance(hint, type):
        return [get_origin(hint), *get_args(hint)]
    if issubclass(hint, BaseModel):
        held: list[object] = [field.annotation for field in hint.model_fields.values()]
        return held if hint is BaseModel else [*held, *hint.__subclasses__()]
    with suppress(Exception):
        return list(get_type_hints(hint).values())
    return [f.type for f in dataclasses.fields(hint)] if dataclasses.is_dataclass(hint) else []


def _reachable(roots: Iterable[object]) -> Iterable[object]:
    seen: dict[int, object] = {}
    waiting = list(roots)
    while waiting:
        item = waiting.pop()
        if id(item) not in seen:
            seen[id(item)] = item
            waiting += _mentioned_by(item)
    return seen.values()
