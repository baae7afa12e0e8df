"""`query_data` and `draw_chart`."""

import importlib.util
import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeVar

from pydantic import Field

from stepwell.errors import ToolError, needs_extra
from stepwell.settings import Settings
from stepwell.text import storable
from stepwell.tools.contract import Args, Conduct, Effect, Hints, Impact, Result, Tool, overwriting
from stepwell.tools.shapes import Arguments, size_of, start_of
from stepwell.tools.workspace import EXAMPLES
from stepwell.tools.workspace.child import in_thread
from stepwell.tools.workspace.folder import plain_errors
from stepwell.tools.workspace.tables import chart, engine
from stepwell.tools.workspace.tables.preview import tables_named_in
from stepwell.tools.workspace.tables.querying import TableFinder

T = TypeVar("T")

MAX_ROWS = 500
MAX_SQL_CHARS = 20_000
CHART_RESULT_CHARS = 2000
# A query may read any file, so it waits for the writes that were asked for before it.
EVERYTHING = PurePosixPath()
_MENDABLE = ("The columns of", "The sheets:", "The query gives:", "SQL is not valid")


class Querying(Arguments):
    sql: str = Field(max_length=MAX_SQL_CHARS)


class Charting(Querying):
    kind: chart.ChartKind
    path: str


def make_tools(settings: Settings) -> list[Tool]:
    hints = Hints(
        EXAMPLES,
        primer=partial(tables_named_in, settings),
        can_mend=lambda error: any(words in error for words in _MENDABLE),
    )

    async def query(sql: str) -> Result:
        return await in_thread(_run, _query, settings, {"sql": sql})

    async def draw(**args: object) -> Result:
        return await in_thread(_run, _draw, settings, args)

    return [
        Tool(
            name="query_data",
            description="Run a DuckDB SELECT on CSV, Excel, JSON or Parquet files:"
            " FROM 'a.csv' or FROM 'b.xlsx#Sheet'. Numbers and dates come typed.",
            args_schema=Querying,
            coroutine=query,
            hints=replace(hints, is_source=True),
            conduct=Conduct(Impact(Effect.READS, (EVERYTHING,)), "rows", only_reads=True),
        ),
        Tool(
            name="draw_chart",
            description="Save a chart of a SELECT on files as .svg. Select a label, then numbers.",
            args_schema=Charting,
            coroutine=draw,
            hints=hints,
            conduct=Conduct(partial(_run, _judge, settings), "path"),
        ),
    ]


def _run(function: Callable[[Settings, Args], T], settings: Settings, args: Args) -> T:
    with plain_errors():
        return function(settings, args)


def _query(settings: Settings, args: Args) -> Result:
    found = TableFinder(settings).run(engine.run_select, storable(args["sql"]), MAX_ROWS + 1)
    return _fitted(found, {}, settings.tool_result_chars)


def _fitted(found: engine.Selection, facts: Result, chars: int) -> Result:
    """`facts`, with the notes and as many rows as fit."""
    if found.notes:
        notes = storable(" ".join(found.notes))
        facts["note"] = notes if size_of(notes) < chars / 3 else start_of(notes, chars // 3) + "…"
    width = len(found.columns)
    while width > 1 and size_of(found.columns[:width]) > chars / 4:
        width = width * 3 // 4
    facts["columns"] = [storable(name) for name in found.columns[:width]]
    room = chars - size_of(facts) - 130
    longest = min(engine.MAX_CELL_CHARS, max(room // width, 20))
    rows: list[list[engine.Cell]] = []
    for row in found.rows[:MAX_ROWS]:
        cells = [_shortened(cell, longest) for cell in row[:width]]
        if (room := room - size_of(cells) - 2) < 0 and rows:
            break
        rows.append(cells)
    if len(rows) < len(found.rows):
        facts |= {
            "cut": True,
            "more": f"Only the first {len(rows)} rows. Group, or use OFFSET.",
        }
    elif rows != found.rows or width < len(found.columns):
        facts |= {"cut": True, "more": "Long cells or further columns are cut. Select less."}
    return facts | {"rows": rows}


def _shortened(cell: engine.Cell, chars: int) -> engine.Cell:
    if not isinstance(cell, str):
        return cell
    return storable(cell if len(cell) <= chars else cell[: chars - 1] + "…")


def why_no_charts() -> str:
    """The tool is offered even so, or whoever asks for a chart would not hear of the cure."""
    return "" if importlib.util.find_spec("vl_convert") else needs_extra("A chart", "charts")


def _target(tables: TableFinder, name: str) -> Path:
    if reason := why_no_charts():
        raise ToolError(reason)
    if (target := tables.target(name)).suffix.lower() != ".svg":
        raise ToolError(f"A chart is an SVG file: use a path such as {target.stem}.svg.")
    return target


def _judge(settings: Settings, args: Args) -> Impact:
    tables = TableFinder(settings)
    name = tables.relative(target := _target(tables, args["path"]))
    if target.exists():
        return Impact(Effect.CHANGES, (name, EVERYTHING), overwriting(name))
    return Impact(Effect.CREATES, (name, EVERYTHING))


def _draw(settings: Settings, args: Args) -> Result:
    tables = TableFinder(settings)
    target = _target(tables, args["path"])
    svg, found = tables.run(chart.draw, storable(args["sql"]), args["kind"])
    saved = tables.save(target, io.BytesIO(svg))
    result = _fitted(found, saved, min(CHART_RESULT_CHARS, settings.tool_result_chars))
    # The figures help to describe the chart, but a part of them would mislead.
    left_out = ("cut", "more", "columns", "rows") if "cut" in result else ()
    return {key: value for key, value in result.items() if key not in left_out}
