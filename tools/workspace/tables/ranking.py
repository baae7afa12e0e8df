"""Where a query sorts or compares columns, and how to make it go by their meaning."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from stepwell.tools.workspace.tables.syntax import (
    Node,
    arguments_of,
    columns_in,
    constant_of,
    parse,
    walk,
)
from stepwell.tools.workspace.tables.tidying.values import is_number

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

RANKING = ("min", "max", "median", "arg_min", "arg_max", "min_by", "max_by")


class SortedColumns:
    def __init__(self, db: DuckDBPyConnection, nodes: list[Node]) -> None:
        self._db, self._nodes = db, nodes
        keys = [key["expression"] for node in nodes for key in node.get("orders", ())]
        compared = [part for node in nodes for part in _compared_by(node)]
        results = [part for node in nodes for part in _sorted_results(node)]
        aliases = {node["alias"].lower() for node in nodes if "alias" in node}
        self.columns = (columns_in(keys) - aliases) | columns_in(results + compared)
        """Those whose order matters."""
        self.sorts_unnamed = any(key["class"] in ("CONSTANT", "STAR") for key in keys)
        self.sorts_unnamed |= any(node.get("show_type") == "SUMMARY" for node in nodes)
        self.sorts = self.sorts_unnamed or bool(keys or compared)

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
            for part in walk(node.get("where_clause"))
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
            constants = [constant_of(side) for side in sides if side["type"] == "VALUE_CONSTANT"]
            is_figure = figure and constants and all(map(is_number, constants))
            for side in sides:
                self._wrap(side, figure if is_figure else f"{key}_strict")

    def _keep_known(self, call: Node, argument: Node, key: str) -> None:
        """The latest of some times is no "TBD". The result's column keeps its name."""
        listed = (part for node in self._nodes for part in node.get("select_list", ()))
        if not call.get("alias") and any(part is call for part in listed):
            names = (".".join(part.get("column_names", ["…"])) for part in arguments_of(call))
            call["alias"] = f"{call['function_name']}({', '.join(names)})"
        self._wrap(argument, f"{key}_known")

    def _wrap(self, node: Node, macro: str) -> None:
        call = next(n for n in walk(parse(self._db, f"SELECT {macro}(0)")) if "arguments" in n)
        call["arguments"][0]["expression"] = dict(node)
        node.clear()
        node.update(call)


def _compared_by(node: Node) -> list[Node]:
    if node.get("function_name") in RANKING:
        return arguments_of(node)[-1:]
    if re.match("COMPARE_(LESS|GREATER|BETWEEN)", str(node.get("type"))):
        return [node[side] for side in ("left", "right", "input") if side in node]
    return []


def _aliased(select: Node) -> list[Node]:
    return [item for item in select.get("select_list", ()) if item.get("alias")]


def _sorted_results(select: Node) -> list[Node]:
    """What a SELECT orders by through a position, an alias or ALL."""
    keys = [key["expression"] for m in select.get("modifiers", ()) for key in m.get("orders", ())]
    places = {constant_of(key) for key in keys if key["type"] == "VALUE_CONSTANT"}
    named = columns_in(keys)
    is_all = any(key.get("class") == "STAR" for key in keys)
    return [
        item
        for place, item in enumerate(select.get("select_list", ()), 1)
        if is_all or str(place) in places or item.get("alias", "").lower() in named
    ]


def _is_one_of(node: Node, columns: set[str]) -> bool:
    """Whether it is one of the columns, or the least or greatest value of one."""
    if node.get("function_name") in ("min", "max"):
        return any(_is_one_of(part, columns) for part in arguments_of(node)[:1])
    return bool(columns_in([node]) & columns)
