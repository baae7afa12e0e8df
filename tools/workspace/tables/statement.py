"""Checks that SQL is one SELECT, and points it from the files that it names to loaded tables."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING

from stepwell.errors import ToolError
from stepwell.tools.workspace.tables.ranking import SortedColumns
from stepwell.tools.workspace.tables.source import TableRef
from stepwell.tools.workspace.tables.syntax import (
    ENDING,
    ONE_SELECT,
    Node,
    arguments_of,
    columns_in,
    constant_of,
    parse,
    walk,
)

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

READER = re.compile(r"read_(csv|json|ndjson|parquet|xlsx?|excel)(_auto)?|parquet_scan|st_read")
GENERATORS = ("range", "generate_series", "unnest", "json_each", "json_tree")
OPTIONS = (
    "sheet", "header", "skip", "delim", "encoding", "dateformat", "decimal_separator",
    "all_varchar", "totals", "filename",
)  # fmt: skip
SPELLINGS = {"sep": "delim", "delimiter": "delim", "sheet_name": "sheet", "layer": "sheet"}
# These ask for what is done anyway. Rows are never dropped, whatever `ignore_errors` says.
NEEDLESS = (
    "auto_detect", "sample_size", "union_by_name", "null_padding", "ignore_errors", "strict_mode",
    "format",
)  # fmt: skip
ADDING = ("sum", "avg", "mean", "round", "+", "-", "*", "/")


class Select:
    """The nth of `tables` must be loaded as `file_n` before `sql` runs."""

    def __init__(self, db: DuckDBPyConnection, sql: str) -> None:
        tree = parse(db, sql)
        nodes = list(walk(tree))
        self.tables: list[TableRef] = []
        self.functions = {node["function_name"] for node in nodes if "function_name" in node}
        self.columns = columns_in(nodes)
        self.has_star = any(node.get("class") == "STAR" for node in nodes)
        self.ranking = SortedColumns(db, nodes)
        self._db, self._tree, self._nodes = db, tree, nodes
        own = {cte["key"].lower() for n in nodes for cte in n.get("cte_map", {}).get("map", ())}
        aliases: dict[str, str] = {}
        for node in nodes:
            if table := _table_in(node, own):
                self._point(node, table, aliases)
        for node in nodes:
            if len(names := node.get("column_names", ())) > 1:
                names[0] = aliases.get(names[0], names[0])

    @property
    def sql(self) -> str:
        query = "SELECT json_deserialize_sql(?)"
        return str(self._db.execute(query, [json.dumps(self._tree)]).fetchall()[0][0])

    def is_added(self, column: str) -> bool:
        """Whether the column itself goes into a sum, an average or arithmetic."""
        calls = (node for node in self._nodes if node.get("function_name") in ADDING)
        return column.lower() in columns_in([part for call in calls for part in arguments_of(call)])

    def _point(self, node: Node, table: TableRef, aliases: dict[str, str]) -> None:
        if table not in self.tables:
            self.tables.append(table)
        name, stem = f"file_{self.tables.index(table)}", _stem(table)
        if not node.get("alias"):
            aliases[table.names[0]] = stem
        kept: Node = {key: node[key] for key in ("sample", "column_name_alias") if key in node}
        alias = node.get("alias") or stem
        node.clear()
        node.update(kept, type="BASE_TABLE", alias=alias, table_name=name)
        node["qualified_name"] = {"path": [name]}


def _table_in(node: Node, own: set[str]) -> TableRef | None:
    if node.get("type") == "SHOW_REF" and not node.get("query"):
        raise ToolError("Each file is a table. For its columns, use DESCRIBE 'sales.csv'.")
    if node.get("type") == "BASE_TABLE":
        name = ".".join(node["qualified_name"]["path"])
        return None if name.lower() in own else TableRef((name,))
    if node.get("type") != "TABLE_FUNCTION":
        return None
    name = node["function"]["function_name"].lower()
    if name in GENERATORS:
        return None
    if not READER.fullmatch(name):
        raise ToolError(f"{name}() is not available. A file is a table: FROM 'sales.csv'.")
    return _read_by(node["function"])


def _read_by(call: Node) -> TableRef:
    names: list[str] = []
    options = {}
    for argument in call["arguments"]:
        value, key = argument["expression"], argument.get("name")
        if value["type"] == "COMPARE_EQUAL":
            value, key = value["right"], constant_of(value["left"])
        key = (key or "").lower()
        if (key := SPELLINGS.get(key, key)) in OPTIONS:
            options[key] = constant_of(value)
        elif not key and names:
            options["sheet"] = constant_of(value)
        elif not key:
            is_list = value.get("function_name") == "list_value"
            names = [constant_of(part) for part in (arguments_of(value) if is_list else [value])]
        elif key not in NEEDLESS:
            raise ToolError(f"There is no option {key}. There are: {', '.join(OPTIONS)}.")
    if not names:
        raise ToolError(ONE_SELECT)
    return TableRef(tuple(names), options)


def _stem(table: TableRef) -> str:
    """The name that a query may put before a column: the sheet's, or else the file's."""
    file, *sheet = re.split(ENDING, table.names[0], maxsplit=1, flags=re.IGNORECASE)
    return "".join(sheet)[1:] or file.rpartition("/")[2] or "file"
