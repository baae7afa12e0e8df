"""How the text in a table's columns is spelt, which a filter or a grouping must match."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from stepwell.tools.workspace.tables.source import quoted
from stepwell.tools.workspace.tables.tidying.loading import Loaded

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MOST_COLUMNS, READ_ROWS, MOST_VALUES, VALUE_CHARS = 4, 2_000, 5, 40


def samples(db: DuckDBPyConnection, table: Loaded, wanted: Collection[str]) -> list[str]:
    return [
        f"Some values of {name}: {[value[:VALUE_CHARS] for value in values[:MOST_VALUES]]}."
        for name, values in _first_values(db, table, wanted).items()
    ]


def twins(db: DuckDBPyConnection, table: Loaded, wanted: Collection[str]) -> list[str]:
    """A note on each column in which two values differ only in letter case."""
    notes = []
    for name, values in _first_values(db, table, wanted).items():
        first = {value.lower(): value for value in reversed(values)}
        if other := next((value for value in values if first[value.lower()] != value), None):
            both = f"{first[other.lower()][:VALUE_CHARS]!r} and {other[:VALUE_CHARS]!r}"
            notes.append(f"{name} has both {both}. To take them as one, use lower({name}).")
    return notes


def _first_values(
    db: DuckDBPyConnection, table: Loaded, wanted: Collection[str]
) -> dict[str, list[str]]:
    described = db.execute(f"DESCRIBE {table.view}").fetchall()
    texts = [name for name, kind, *_ in described if kind == "VARCHAR" and name.lower() in wanted]
    if not (names := list(map(quoted, texts[:MOST_COLUMNS]))):
        return {}
    cells = ", ".join(f"left({name}, 200)" for name in names)
    rows = db.execute(f"SELECT {cells} FROM {table.view} LIMIT {READ_ROWS}").fetchall()
    columns = (list(dict.fromkeys(filter(None, column))) for column in zip(*rows, strict=True))
    return dict(zip(names, columns, strict=False))
