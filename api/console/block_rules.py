"""Where the blocks of a model's Markdown mean something other than CommonMark says."""

import re

from markdown_it import rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit, getLine

from stepwell.api.console.nodes import TooIntricate

_FORMULA_LINES = 100
_FORMULA_START = re.compile(r"\$\$|\\\[|\\begin\{(\w+\*?)\}")
_CLOSERS = {"$$": "$$", "\\[": "\\]"}
_MARKDOWN_START = re.compile(r"[-*+] |\d+[.)] |```|~~~|\$\$|\\\[|\||\*\*")
_CELL = re.compile(r"(?:`[^`]*`|\$[^\s\d$][^$]*(?<!\s)\$|\\\((?:[^\\]|\\[^()])*+\\\)|\\.|[^|])*+")


def formula(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A formula on lines of its own, which may start with a sign such as `- `."""
    if not (opener := _FORMULA_START.match(getLine(state, start))):
        return False
    closer = _CLOSERS.get(opener[0]) or f"\\end{{{opener[1]}}}"
    lines = []
    for number in range(start, min(end, start + _FORMULA_LINES)):
        lines.append(getLine(state, number).rstrip())
        if closer in lines[-1][opener.end() if number == start else 0 :]:
            break
    written = "\n".join(lines)
    inside, found, rest = written[opener.end() :].partition(closer)
    if not found or rest or not inside.strip() or "```" in inside:
        return False
    if not silent:
        token = state.push("formula", "math", 0)
        token.content, token.markup = written if opener[1] else inside, written
        token.meta["is_display"] = True
        state.line = start + len(lines)
    return True


def indented_code(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Not what is indented only for the look of it: a list, or anything inside one."""
    if state.level or state.sCount[start] < 4 or _MARKDOWN_START.match(getLine(state, start)):
        return False
    last = start
    for number in range(start, end):
        if not state.isEmpty(number):
            if state.sCount[number] < 4:
                break
            last = number
    state.line = last + 1
    state.push("fence", "code", 0).content = state.getLines(start, state.line, 4, False)
    return True


def indented_list(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """However far a list is indented, its items count from where the first one starts."""
    outer = state.blkIndent
    if state.sCount[start] - outer < 4:
        return False
    state.blkIndent = state.sCount[start]
    is_list = rules_block.list_block(state, start, end, silent)
    state.blkIndent = outer
    return is_list


def table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """The library's table, but a row with too many bars keeps all its text."""
    first = len(state.tokens)
    if not rules_block.table(state, start, end, silent):
        return False
    # Short rows are filled with empty cells, so a small text could make millions.
    if len(state.tokens) > 4 * len(state.src):
        raise TooIntricate
    rows: dict[int, list[int]] = {}
    for index in range(first, len(state.tokens)):
        if state.tokens[index].type == "inline" and (lines := state.tokens[index].map):
            rows.setdefault(lines[0], []).append(index)
    for number, places in rows.items():
        row = getLine(state, number).strip().removeprefix("|").removesuffix("|")
        if len(escapedSplit(row)) > len(places):
            for index, cell in zip(places, _cells(row, len(places)), strict=True):
                state.tokens[index].content = cell.strip()
    return True


def _cells(row: str, count: int) -> list[str]:
    """Bars in code and formulas divide nothing, and the last cell takes what is left."""
    cells: list[str] = []
    at = 0
    while len(cells) < count - 1 and (cell := _CELL.match(row, min(at, len(row)))):
        cells.append(cell[0])
        at = cell.end() + 1
    return [*cells, row[at:]]
