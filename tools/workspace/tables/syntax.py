"""SQL as DuckDB's syntax tree."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from stepwell.errors import ToolError
from stepwell.tools.workspace.tables.source import ENDINGS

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
ONE_SELECT = "Give one SELECT, such as SELECT * FROM 'sales.csv'. Files cannot be changed."


def parse(db: DuckDBPyConnection, sql: str) -> Node:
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


def walk(tree: object) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from walk(part)


def columns_in(nodes: list[Node]) -> set[str]:
    return {node["column_names"][-1].lower() for node in nodes if node.get("column_names")}


def arguments_of(call: Node) -> list[Node]:
    return [argument["expression"] for argument in call.get("arguments", ())]


def constant_of(node: Node) -> str:
    if node["type"] == "COLUMN_REF":
        return ".".join(node["column_names"])
    if node["type"] != "VALUE_CONSTANT":
        raise ToolError("Write a file's name and its options as plain values.")
    return str(node["literal"].get("text", ""))
