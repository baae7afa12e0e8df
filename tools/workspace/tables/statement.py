"""Checks that SQL is one SELECT, and points it from the files that it names to loaded tables."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from stepwell.errors import ToolError
from stepwell.tools.workspace.tables.source import ENDINGS, TableRef
from stepwell.tools.workspace.tables.tidying.values import is_number

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Node = dict[str, Any]

ENDING = rf"\.(?:{'|'.join(ENDINGS)}|txt)\b"
_WORD = "SELECT|DISTINCT|FROM|WHERE|AND|OR|GROUP|ORDER|BY|HAVING|AS|ASC|DESC|LIMIT|LIKE"
# Chinese is written without spaces, and small models leave them out beside it in SQL too.
JOINED_WORD = re.compile(
    rf"""('[^']*'|"[^"]*")|\b(?:{_WORD})(?=[\u4e00-\u9fff])|(?<=[\u4e00-\u9fff])(?:{_WORD})(?![A-Z])"""
)
BARE_FILE = re.compile(
    rf"""'[^']*'|"[^"]*"|\b(FROM|JOIN|DESCRIBE|SUMMARIZE)\s+"""
    rf"""(?:\[([^\]']+)\]|([^\s'"`(),;]+{ENDING}[^\s'"`(),;]*))""",
    re.IGNORECASE,
)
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
RANKING = ("min", "max", "median", "arg_min", "arg_max", "min_by", "max_by")
ADDING = ("sum", "avg", "mean", "round", "+", "-", "*", "/")
ONE_SELECT = "Give one SELECT, such as SELECT * FROM 'sales.csv'. Files cannot be changed."


class Select:
    """The nth of `tables` must be loaded as `file_n` before `sql` runs."""

    def __init__(self, db: DuckDBPyConnection, sql: str) -> None:
        tree = _parse(db, sql)
        nodes = list(_nodes(tree))
        self.tables: list[TableRef] = []
        self.functions = {node["function_name"] for node in nodes if "function_name" in node}
        self.columns = _columns(nodes)
        self.has_star = any(node.get("class") == "STAR" for node in nodes)
        keys = [key["expression"] for node in nodes for key in node.get("orders", ())]
        sorted_by = _columns(keys)
        sorted_by -= {node["alias"].lower() for node in nodes if "alias" in node}
        sorted_by |= _columns([part for node in nodes for part in _sorted_results(node)])
        self.ranked = sorted_by | _columns([part for node in nodes for part in _compared_by(node)])
        """Columns whose order matters."""
        self.sorts_unnamed = any(key["class"] in ("CONSTANT", "STAR") for key in keys)
        self.sorts_unnamed |= any(node.get("show_type") == "SUMMARY" for node in nodes)
        self.sorts = self.sorts_unnamed or bool(keys) or any(map(_compared_by, nodes))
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
        return column.lower() in _columns([part for call in calls for part in _arguments(call)])

    def rank_by(self, column: str, key: str, figure: str) -> None:
        """Makes comparisons of a column go by the macro `key`, or by `figure` beside a number."""
        names = {column.lower()}
        for node in reversed(self._nodes):
            if node.get("alias") and "class" in node:
                keep = names.add if _is_one_of(node, names) else names.discard
                keep(node["alias"].lower())
        # In WHERE, a column comes before an alias of the same SELECT.
        own = {column.lower()}
        filters = {
            id(part)
            for node in self._nodes
            if any(item["alias"].lower() in own for item in _aliased(node))
            for part in _nodes(node.get("where_clause"))
        }
        found = [
            (node, parts)
            for node in self._nodes
            if (parts := _compared_by(node))
            and any(_is_one_of(p, names | own if id(node) in filters else names) for p in parts)
        ]
        for node, parts in found:
            if "function_name" in node:
                self._keep_known(node, parts[0], key)
                continue
            sides = parts + [node[side] for side in ("lower", "upper") if side in node]
            constants = [_constant(side) for side in sides if side["type"] == "VALUE_CONSTANT"]
            is_figure = figure and constants and all(map(is_number, constants))
            for side in sides:
                self._wrap(side, figure if is_figure else f"{key}_strict")

    def _keep_known(self, call: Node, argument: Node, key: str) -> None:
        """The latest of some times is no "TBD". The result's column keeps its name."""
        listed = (part for node in self._nodes for part in node.get("select_list", ()))
        if not call.get("alias") and any(part is call for part in listed):
            names = (".".join(part.get("column_names", ["…"])) for part in _arguments(call))
            call["alias"] = f"{call['function_name']}({', '.join(names)})"
        self._wrap(argument, f"{key}_known")

    def _wrap(self, node: Node, macro: str) -> None:
        call = next(n for n in _nodes(_parse(self._db, f"SELECT {macro}(0)")) if "arguments" in n)
        call["arguments"][0]["expression"] = dict(node)
        node.clear()
        node.update(call)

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


def _parse(db: DuckDBPyConnection, sql: str) -> Node:
    def serialized(text: str) -> Node:
        [(tree,)] = db.execute("SELECT json_serialize_sql(?)", [text]).fetchall()
        return dict(json.loads(tree))

    def quote(match: re.Match[str]) -> str:
        return f"{match[1]} '{match[2] or match[3]}'" if match[1] else match[0]

    sql = re.sub(r"^\s*```(?:sql)?\s|```\s*$", "", sql)
    if (tree := serialized(sql))["error"]:
        spaced = JOINED_WORD.sub(lambda match: match[1] or f" {match[0]} ", sql)
        tree = serialized(BARE_FILE.sub(quote, spaced))
    if tree["error"] and tree["error_type"] == "parser":
        raise ToolError(
            f"The SQL is not valid: {tree['error_message'][:300]}. Put a file's name in 'single"
            " quotes', and a column's name in \"double quotes\"."
        )
    if tree["error"] or len(tree["statements"]) != 1:
        is_pivot = re.search(r"(?i)\bpivot\b", sql)
        raise ToolError("PIVOT needs its values: ON year IN (1, 2)." if is_pivot else ONE_SELECT)
    return tree


def _nodes(tree: object) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(part)


def _columns(nodes: list[Node]) -> set[str]:
    return {node["column_names"][-1].lower() for node in nodes if node.get("column_names")}


def _arguments(call: Node) -> list[Node]:
    return [argument["expression"] for argument in call.get("arguments", ())]


def _compared_by(node: Node) -> list[Node]:
    if node.get("function_name") in RANKING:
        return _arguments(node)[-1:]
    if re.match("COMPARE_(LESS|GREATER|BETWEEN)", str(node.get("type"))):
        return [node[side] for side in ("left", "right", "input") if side in node]
    return []


def _aliased(select: Node) -> list[Node]:
    return [item for item in select.get("select_list", ()) if item.get("alias")]


def _sorted_results(select: Node) -> list[Node]:
    """What a SELECT orders by through a position, an alias or ALL."""
    keys = [key["expression"] for m in select.get("modifiers", ()) for key in m.get("orders", ())]
    places = {_constant(key) for key in keys if key["type"] == "VALUE_CONSTANT"}
    is_all = any(key.get("class") == "STAR" for key in keys)
    return [
        item
        for place, item in enumerate(select.get("select_list", ()), 1)
        if is_all or str(place) in places or item.get("alias", "").lower() in _columns(keys)
    ]


def _is_one_of(node: Node, columns: set[str]) -> bool:
    """Whether it is one of the columns, or the least or greatest value of one."""
    if node.get("function_name") in ("min", "max"):
        return any(_is_one_of(part, columns) for part in _arguments(node)[:1])
    return bool(_columns([node]) & columns)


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
            value, key = value["right"], _constant(value["left"])
        key = (key or "").lower()
        if (key := SPELLINGS.get(key, key)) in OPTIONS:
            options[key] = _constant(value)
        elif not key and names:
            options["sheet"] = _constant(value)
        elif not key:
            is_list = value.get("function_name") == "list_value"
            names = [_constant(part) for part in (_arguments(value) if is_list else [value])]
        elif key not in NEEDLESS:
            raise ToolError(f"There is no option {key}. There are: {', '.join(OPTIONS)}.")
    if not names:
        raise ToolError(ONE_SELECT)
    return TableRef(tuple(names), options)


def _constant(node: Node) -> str:
    if node["type"] == "COLUMN_REF":
        return ".".join(node["column_names"])
    if node["type"] != "VALUE_CONSTANT":
        raise ToolError("Write a file's name and its options as plain values.")
    return str(node["literal"].get("text", ""))


def _stem(table: TableRef) -> str:
    """The name that a query may put before a column: the sheet's, or else the file's."""
    file, *sheet = re.split(ENDING, table.names[0], maxsplit=1, flags=re.IGNORECASE)
    return "".join(sheet)[1:] or file.rpartition("/")[2] or "file"
