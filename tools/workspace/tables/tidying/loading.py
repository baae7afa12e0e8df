"""Makes a view with named and typed columns of any kind of table file."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stepwell.errors import ToolError
from stepwell.tools.workspace.documents import kinds
from stepwell.tools.workspace.documents.document import Unreadable, damaged
from stepwell.tools.workspace.tables.source import TableFile, literal, quoted
from stepwell.tools.workspace.tables.tidying.columns import Column, typed_columns
from stepwell.tools.workspace.tables.tidying.grid import Grid
from stepwell.tools.workspace.tables.tidying.layout import drop_footer, take_header
from stepwell.tools.workspace.tables.tidying.totals import without_totals

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@dataclass(frozen=True)
class Loaded:
    label: str
    view: str
    columns: list[Column]
    notes: list[str]


def load(db: DuckDBPyConnection, file: TableFile, view: str) -> Loaded:
    grid = Grid(db, f"cells_of_{view}", file)
    try:
        columns = _columns(grid, file.copy.read_bytes())
    except Unreadable as error:
        raise ToolError(f"{file.label} {error}") from None
    if file.flag("filename"):
        columns.append(Column("filename", literal(file.name)))
    names = ", ".join(quoted(column.name) for column in columns)
    parts = ", ".join(column.sql for column in columns)
    db.execute(f"CREATE VIEW {view} ({names}) AS SELECT {parts} FROM {grid.table}").fetchall()
    return Loaded(file.label, view, columns, grid.notes)


def _columns(grid: Grid, data: bytes) -> list[Column]:
    name = grid.file.name.lower()
    if name.endswith(".parquet") or (data.startswith(b"PAR1") and data.endswith(b"PAR1")):
        return _parquet(grid)
    if kind := kinds.kind_of(name, data):
        if kinds.NAMES[kind] != "a workbook":
            raise Unreadable(f"is {kinds.NAMES[kind]}, not a table: use read_file.")
        grid.load_sheet(data, kind)
    elif name.endswith(("json", "jsonl")) or re.match(rb'\s*(\[\s*)?\{\s*"', data):
        return _json(grid, data)
    else:
        grid.load_text(data)
    names = take_header(grid)
    drop_footer(grid, len(names))
    return without_totals(grid, names)


def _described(grid: Grid, rows: str) -> list[tuple[str, str]]:
    return [row[:2] for row in grid.db.execute(f"DESCRIBE {rows}").fetchall()]


def _parquet(grid: Grid) -> list[Column]:
    import duckdb

    rows = f"FROM read_parquet({literal(str(grid.file.copy))}, hive_partitioning=false)"
    try:
        grid.db.execute(f"CREATE TABLE {grid.table} AS {rows}").fetchall()
    except (duckdb.InvalidInputException, duckdb.IOException):
        raise damaged("Parquet") from None
    return [Column(name, quoted(name), "stored") for name, _ in _described(grid, grid.table)]


def _json(grid: Grid, data: bytes) -> list[Column]:
    import duckdb

    path = grid.file.copy.with_suffix(".cells")
    size = path.write_bytes(grid.decode(data).encode())
    # No date has these formats, so dates stay text until our own rules read them.
    rows = (
        f"FROM read_json({literal(str(path))}, sample_size=-1, map_inference_threshold=-1,"
        " field_appearance_threshold=0, dateformat='!%Y!', timestampformat='!%Y!',"
        f" hive_partitioning=false, maximum_object_size={max(size, 2**20)})"
    )
    try:
        grid.db.execute(f"CREATE TABLE {grid.table} AS {rows}").fetchall()
    except duckdb.InvalidInputException as error:
        reason = str(error).partition(f'{path.name}"')[2].strip(", ").split("\n")[0]
        raise Unreadable(f"is not valid JSON: {reason[:200]}") from None
    _unwrap(grid)
    fields = _described(grid, grid.table)
    as_text = {
        "VARCHAR": "nullif(trim({}), '')",
        "DOUBLE": "{}::VARCHAR",
        "JSON": "nullif(trim({} ->> '$'), '')",
    }
    cells = ", ".join(
        f"{as_text.get(kind, '{}').format(f'#{n + 1}')} AS c{n}"
        for n, (_, kind) in enumerate(fields)
    )
    _replace(grid, f"SELECT {cells} FROM {grid.table}")
    texts = {f"c{n}": name for n, (name, kind) in enumerate(fields) if kind in as_text}
    typed = dict(zip(texts, typed_columns(grid, texts), strict=True))
    return [typed.get(f"c{n}") or Column(name, f"c{n}") for n, (name, _) in enumerate(fields)]


def _unwrap(grid: Grid) -> None:
    """An export often holds its records in one field of a single object."""
    fields = _described(grid, grid.table)
    lists = [name for name, kind in fields if re.fullmatch(r"STRUCT\(.*\)\[\]", kind, re.DOTALL)]
    if len(lists) == 1 and grid.db.execute(f"SELECT count(*) FROM {grid.table}").fetchall() == [
        (1,)
    ]:
        _replace(grid, f"SELECT unnest({quoted(lists[0])}, max_depth := 2) FROM {grid.table}")
        grid.notes.append(f"the rows are those of its field {quoted(lists[0])}.")


def _replace(grid: Grid, rows: str) -> None:
    grid.db.execute(f"CREATE OR REPLACE TABLE {grid.table} AS {rows}").fetchall()
