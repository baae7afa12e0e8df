"""A table in brief: for `read_file` where it is too big, and for a small model before its query."""

import contextlib
import json
from itertools import islice
from pathlib import Path

from stepwell.errors import ToolError
from stepwell.settings import Settings
from stepwell.tools.contract import Result
from stepwell.tools.shapes import shorten, size_of, start_of
from stepwell.tools.workspace.documents.pages import BIG_TABLE, BIG_TABLE_ROWS, PREVIEW_CHARS
from stepwell.tools.workspace.tables import engine
from stepwell.tools.workspace.tables.querying import TableFinder
from stepwell.tools.workspace.tables.source import ENDINGS, TEXT_ENDINGS, literal

FIRST_ROWS = 10
PRIMER_ROWS, PRIMER_CHARS, PRIMED_TABLES = 4, 500, 2


def shape_of(settings: Settings, real: Path, encoding: str, *, has_text: bool) -> Result:
    """Nothing, unless it is a big table. Where no text can be shown, its first rows are."""
    ending = real.suffix[1:].lower()
    is_short = has_text and real.stat().st_size <= settings.tool_result_chars
    if is_short or ending not in (*TEXT_ENDINGS, "jsonl", "ndjson", "parquet"):
        return {}
    tables = TableFinder(settings)
    table = f"read_csv({literal(str(tables.relative(real)))}, encoding={literal(encoding)})"
    sql = f"SELECT (SELECT count(*) FROM {table}), * FROM {table}"
    try:
        found = tables.run(engine.run_select, sql, FIRST_ROWS)
    except ToolError:
        # The text shows what is wrong with the table.
        if has_text:
            return {}
        raise
    count = int(found.rows[0][0] or 0) if found.rows else 0
    if has_text and count <= BIG_TABLE_ROWS:
        return {}
    room = min(PREVIEW_CHARS, settings.tool_result_chars // 4)
    columns = [f"{name} {kind}" for name, kind in zip(found.columns, found.types, strict=True)][1:]
    shape: Result = {"rows": count, "columns": len(columns)}
    shape["column_types"] = start_of(", ".join(columns), room)
    if not has_text:
        rows = [row[1:] for row in found.rows]
        while size_of(rows) > room:
            rows.pop()
        shape |= {"cut": len(rows) < count, "content": rows}
    return shape | {"note": start_of(" ".join([BIG_TABLE, *found.notes]), room)}


def tables_named_in(settings: Settings, question: str) -> str:
    """Their columns and first rows. Without those, a small model makes columns up."""
    lines = []
    with contextlib.suppress(OSError, ToolError):
        tables = TableFinder(settings)
        named = (p for p in tables.first_files() if p.name.casefold() in question.casefold())
        for path in islice((p for p in named if p.suffix[1:].lower() in ENDINGS), PRIMED_TABLES):
            name = str(tables.relative(path))
            found = tables.run(engine.run_select, f"FROM {literal(name)}", PRIMER_ROWS)
            rows = json.dumps(found.rows, ensure_ascii=False)
            facts = f"has the columns {', '.join(found.columns)}. Its first rows: {rows}"
            lines.append(f"{name} {shorten(facts, PRIMER_CHARS)}")
    return "\n".join(lines)
