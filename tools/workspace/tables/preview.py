"""What `read_file` says of a table that is too big to read."""

from pathlib import Path

from stepwell.errors import ToolError
from stepwell.settings import Settings
from stepwell.tools.contract import Result
from stepwell.tools.shapes import size_of, start_of
from stepwell.tools.workspace.documents.pages import BIG_TABLE, BIG_TABLE_ROWS, PREVIEW_CHARS
from stepwell.tools.workspace.tables import engine
from stepwell.tools.workspace.tables.querying import TableFinder
from stepwell.tools.workspace.tables.source import TEXT_ENDINGS, literal

FIRST_ROWS = 10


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
