"""What runs in the child process: one query, in a database that holds only its files."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

from stepwell.errors import ToolError
from stepwell.tools.workspace.tables.ordering import put_in_order
from stepwell.tools.workspace.tables.source import TableFile, TableRef, quoted
from stepwell.tools.workspace.tables.spellings import samples, twins
from stepwell.tools.workspace.tables.statement import Select
from stepwell.tools.workspace.tables.tidying.loading import Loaded, load

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Cell = str | int | float | bool | None

DATABASE_MB = 1024
MAX_CELL_CHARS = 2000
NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|FLOAT|DOUBLE|DECIMAL\([\d,]+\)")


@dataclass(frozen=True)
class Selection:
    columns: list[str]
    types: list[str]
    rows: list[list[Cell]]
    notes: list[str]


def tables_in(sql: str) -> list[TableRef]:
    with _connect() as db:
        _lock(db)
        return Select(db, sql).tables


def run_select(sql: str, files: Sequence[Sequence[TableFile]], most_rows: int) -> Selection:
    """`files` has those of each of `tables_in(sql)`."""
    import duckdb

    with _connect() as db:
        select = Select(db, sql)
        tables: list[Loaded] = []
        try:
            texts = {}
            for number, group in enumerate(files):
                loaded = _load_as_one(db, group, f"rows_{number}")
                _refuse_mixed_units(select, loaded)
                is_raw = group[0].flag("all_varchar")
                texts[f"rows_{number}"] = [] if is_raw else _texts(select, loaded)
                tables += loaded
            queries, notes = put_in_order(db, texts, select)
            for number, rows in enumerate(queries):
                db.execute(f"CREATE VIEW file_{number} AS {rows}").fetchall()
            _lock(db)
            notes = _notes(select, tables) + notes
            try:
                found = _fetch(db, select.sql, most_rows, notes)
            except (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError) as error:
                text = re.sub(r"ENUM\((?:'[^']*',? ?)*\)", "VARCHAR", str(error))
                reason = re.split(r"\n+LINE \d|\n\s*Candidate", text)[0][:400].rstrip(".!")
                listed = [_listed(db, table) for table in tables[:5]]
                raise ToolError(" ".join([f"{reason}.", *listed, *notes])) from None
            if len(found.rows) <= 1 and not any(cell for row in found.rows for cell in row):
                found.notes.extend(s for t in tables[:5] for s in samples(db, t, select.columns))
            if not {"lower", "upper"}.intersection(select.functions):
                found.notes.extend(s for t in tables[:5] for s in twins(db, t, select.columns))
            return found
        except duckdb.OutOfMemoryException:
            raise MemoryError from None


def _connect() -> DuckDBPyConnection:
    import duckdb

    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "allow_community_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": "",
        "threads": 2,
        "memory_limit": f"{DATABASE_MB}MiB",
    }
    db = duckdb.connect(":memory:", config=config)
    db.execute("SET TimeZone = 'UTC'").fetchall()
    return db


def _lock(db: DuckDBPyConnection) -> None:
    db.execute("SET enable_external_access = false").fetchall()
    db.execute("SET lock_configuration = true").fetchall()


def _load_as_one(db: DuckDBPyConnection, files: Sequence[TableFile], view: str) -> list[Loaded]:
    tables = [load(db, file, f"{view}_{number}") for number, file in enumerate(files)]
    first = {column.name.lower() for column in tables[0].columns}
    for table in tables:
        if differing := first ^ {column.name.lower() for column in table.columns}:
            table.notes.append(f"it and {tables[0].label} do not share {sorted(differing)}.")
    parts = " UNION ALL BY NAME ".join(f"FROM {table.view}" for table in tables)
    db.execute(f"CREATE VIEW {view} AS {parts}").fetchall()
    return tables


def _texts(select: Select, tables: Sequence[Loaded]) -> list[str]:
    """The columns of plain text that the query may use."""
    others = {c.name.lower() for t in tables for c in t.columns if c.is_mixed or c.is_ambiguous}
    names = (column.name for column in tables[0].columns if column.name.lower() not in others)
    takes_all = select.has_star and select.ranking.sorts_unnamed
    return [name for name in names if takes_all or name.lower() in select.columns]


def _refuse_mixed_units(select: Select, tables: Sequence[Loaded]) -> None:
    for name in select.columns:
        found = {c.unit for t in tables for c in t.columns if c.name.lower() == name} - {""}
        if len(found) > 1:
            raise ToolError(
                f"The files give {quoted(name)} in different units: {', '.join(sorted(found))}."
                " Query each file by itself, and convert the figures."
            )


def _notes(select: Select, tables: Sequence[Loaded]) -> list[str]:
    """What bears on this query. Raises where its result would rest on a guess."""
    notes = []
    for table in tables:
        said = list(table.notes)
        for column in table.columns:
            is_named = column.name.lower() in select.columns
            if column.is_ambiguous and is_named and "strptime" not in select.functions:
                raise ToolError(f"In {table.label}, {column.note}")
            if column.is_mixed and column.name.lower() in select.ranking.columns:
                as_text = f"To order it as text, use {quoted(column.name)}::TEXT."
                raise ToolError(f"In {table.label}, {column.note} {as_text}")
            if column.note and (is_named or select.has_star):
                said.append(column.note)
        notes += [f"In {table.label}, {note}" for note in said]
    return list(dict.fromkeys(notes))


def _listed(db: DuckDBPyConnection, table: Loaded) -> str:
    described = db.execute(f"DESCRIBE {table.view}").fetchall()
    columns = ", ".join(f"{quoted(name)} {kind[:80]}" for name, kind, *_ in described)
    values = samples(db, table, [name.lower() for name, *_ in described])
    return " ".join([f"The columns of {table.label}: {columns[:4000]}.", *values])


def _fetch(db: DuckDBPyConnection, sql: str, most_rows: int, notes: list[str]) -> Selection:
    described = db.execute(f"DESCRIBE SELECT * FROM ({sql})").fetchall()
    names = [row[0] for row in described]
    types = ["VARCHAR" if row[1].startswith("ENUM") else row[1] for row in described]
    # As text, every type arrives exactly, and none needs another package.
    cells = ", ".join(f"left(#{n + 1}::VARCHAR, {MAX_CELL_CHARS + 1})" for n in range(len(names)))
    rows = db.execute(f"SELECT {cells} FROM ({sql}) LIMIT {most_rows}").fetchall()
    return Selection(names, types, [list(map(_cell, row, types)) for row in rows], notes)


def _cell(text: str | None, sql_type: str) -> Cell:
    if text is None:
        return None
    if sql_type == "BOOLEAN":
        return text == "true"
    if not NUMERIC.fullmatch(sql_type) or not math.isfinite(float(text)):
        return text
    exact = Decimal(text)
    if exact == exact.to_integral_value() and "e" not in text:
        return int(exact)
    return float(text) if Decimal(repr(float(text))) == exact else text
