"""The filters on metadata that a handler may return."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from stepwell.runs.records import Json
from stepwell.runs.to_json import jsonable

Sql = tuple[str, list[object]]
"""A test for a WHERE clause, and its values."""


class Fact(NamedTuple):
    """That a key of the metadata has a value, or is a list that holds the value."""

    key: str
    value: str
    """As JSON, spelt the same way for all values that are equal."""

    is_member: bool = False


@dataclass(frozen=True)
class Condition:
    """Holds if all of its parts do or, with `is_choice`, if any does."""

    parts: "tuple[Condition | Fact, ...]" = ()
    is_choice: bool = False

    def admits(self, metadata: Mapping[str, object]) -> bool:
        return self._holds(set(facts(metadata))) if self.parts else not self.is_choice

    def _holds(self, known: set[Fact]) -> bool:
        return (any if self.is_choice else all)(
            part._holds(known) if isinstance(part, Condition) else part in known
            for part in self.parts
        )

    def sql(self, any_of: Callable[[list[Fact]], Sql]) -> Sql:
        """`any_of` gives the test that at least one of some facts is true."""
        if not self.parts:
            return "1 = 0" if self.is_choice else "1 = 1", []
        plain = [part for part in self.parts if isinstance(part, Fact)]
        groups = [plain] if self.is_choice and plain else [[fact] for fact in plain]
        tests = [part.sql(any_of) for part in self.parts if isinstance(part, Condition)]
        tests += map(any_of, groups)
        joined = (" OR " if self.is_choice else " AND ").join(test for test, _ in tests)
        return f"({joined})", [value for _, values in tests for value in values]


EVERYTHING = Condition()
NOTHING = Condition(is_choice=True)


def facts(metadata: Mapping[str, object]) -> Iterator[Fact]:
    """All that a filter could ask of this metadata and find true."""
    for key, value in metadata.items():
        yield Fact(key, _spelt(value))
        if isinstance(value, list):
            yield from (Fact(key, _spelt(member), True) for member in value)


def parse_filter(returned: Mapping[str, object]) -> Condition:
    """Raises `ValueError` for what it does not understand, since a guess might show too much."""
    wanted: Json = jsonable(returned)
    return Condition(tuple(_parse_entry(key, value) for key, value in wanted.items()))


def _parse_entry(key: str, value: object) -> Condition | Fact:
    if key in ("$or", "$and"):
        if not (value and isinstance(value, list) and all(isinstance(v, dict) for v in value)):
            raise ValueError(f"{key} takes a list of filters")
        return Condition(tuple(_bare(parse_filter(v)) for v in value), is_choice=key == "$or")
    if key.startswith("$"):
        raise ValueError(f"a filter has no {key}: use $or or $and")
    if isinstance(value, dict) and any(name.startswith("$") for name in value):
        return Condition(tuple(_parse_operator(key, *entry) for entry in value.items()))
    return Fact(key, _spelt(value))


def _parse_operator(key: str, operator: str, value: object) -> Condition | Fact:
    if operator == "$eq":
        return Fact(key, _spelt(value))
    if operator != "$contains":
        raise ValueError(f"a filter has no operator {operator}: use $eq or $contains")
    members = value if isinstance(value, list) else [value]
    # Or a user who is in no group would see the threads of every group.
    return Condition(tuple(Fact(key, _spelt(m), True) for m in members)) if members else NOTHING


def _bare(part: Condition | Fact) -> Condition | Fact:
    return _bare(part.parts[0]) if isinstance(part, Condition) and len(part.parts) == 1 else part


def _spelt(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        value = int(value)
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
