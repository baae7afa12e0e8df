"""Finds the table in a grid: its header, and the titles and notes around it."""

import re
from collections import Counter
from collections.abc import Sequence

from stepwell.tools.workspace.documents.document import Unreadable
from stepwell.tools.workspace.tables.source import literal
from stepwell.tools.workspace.tables.tidying.grid import Grid
from stepwell.tools.workspace.tables.tidying.units import UNIT
from stepwell.tools.workspace.tables.tidying.values import CURRENCY, kind_of

Row = Sequence[str]

HEAD_ROWS = 80
TAIL_ROWS = 20
BLANK = r"[\s\p{Z}\x{200b}\x{feff}]"
REMARK = re.compile(r"[:：。©]|^[*#注]|^\W*$|(\S+\s+){4}|^\(?\d+ rows?\b")


def take_header(grid: Grid) -> dict[str, str]:
    """Leaves only the rows below the header. Gives each column's name by its cell."""
    _tidy(grid)
    skip = grid.file.options.get("skip", "")
    head = grid.rows(f"ORDER BY rowid LIMIT {HEAD_ROWS} OFFSET {skip if skip.isdecimal() else 0}")
    if not head:
        raise Unreadable("is empty.")
    rows = [row for _, row in head]
    first = last = 0 if skip else _header_index(rows)
    header: Row
    has_header = grid.file.flag("header")
    if has_header is False or (has_header is None and _is_data(rows[first], rows[first + 1 :])):
        header, last = [""] * grid.width, first - 1
        grid.notes.append(f"no row is taken as the header: {grid.file.read_with('header=true')}.")
    else:
        first, last = _tiers(rows, first)
        header = _joined(rows[first], rows[last]) if last > first else rows[first]
    if first:
        grid.notes.append(f"above the header, and left out: {shown(rows[:first])}.")
    grid.delete(f"rowid <= {head[last][0] if last >= 0 else head[0][0] - 1}")
    named = [f"c{n} = {literal(name)}" for n, name in enumerate(rows[last]) if name]
    can_repeat = last >= first and len(named) > 1 and _is_labels(header)
    if can_repeat and (count := grid.delete(" AND ".join(named))):
        grid.notes.append(f"{count} repeats of the header are left out.")
    if last >= first:
        _drop_units(grid, head[last + 1 :])
        if has_header is None:
            _refuse_spill(grid, rows[last], max(n for n, name in enumerate(header) if name) + 1)
    return _names(grid, header)


def drop_footer(grid: Grid, width: int) -> None:
    """Remarks below the table. A last row that only lacks its figures is no remark."""
    tail = grid.rows(f"ORDER BY rowid DESC LIMIT {TAIL_ROWS}")
    remarks = []
    for index, row in tail:
        cells = list(filter(None, row))
        is_short = len(cells) <= max(width / 2, 1) < width
        if not (is_short and kind_of(cells[0]) in ("text", "") and REMARK.search(cells[0])):
            break
        remarks.append((index, row))
    if 0 < len(remarks) < len(tail):
        grid.delete(f"rowid >= {remarks[-1][0]}")
        grid.notes.append(f"below the table, and left out: {shown([r for _, r in remarks[::-1]])}.")


def shown(rows: Sequence[Row]) -> str:
    lines = [" | ".join(filter(None, row))[:120] for row in rows[:3]]
    return f"{lines}" + (f" and {len(rows) - 3} more rows" if len(rows) > 3 else "")


def _tidy(grid: Grid) -> None:
    """Trims the cells and drops the empty rows."""
    cells = [f"c{index}" for index in range(grid.width)]
    # ="007" is how an export keeps a spreadsheet from dropping zeros.
    pattern = f"""'(?s)(?:{BLANK}|=").*|.*{BLANK}'"""
    untidy = [_quickly(cell, f"regexp_full_match({cell}, {pattern})") for cell in cells]
    found = ", ".join(f"bool_or({condition})" for condition in untidy)
    [flags] = grid.db.execute(f"SELECT {found} FROM {grid.table}").fetchall()
    for cell, condition, is_untidy in zip(cells, untidy, flags, strict=True):
        if is_untidy:
            trimmed = f"regexp_replace({cell}, '^{BLANK}+|{BLANK}+$', '', 'g')"
            bare = rf"""nullif(regexp_replace({trimmed}, '^="([^"]*)"$', '\1'), '')"""
            grid.db.execute(f"UPDATE {grid.table} SET {cell} = {bare} WHERE {condition}").fetchall()
    grid.delete(f"coalesce({', '.join(cells)}) IS NULL")


def _quickly(cell: str, is_untidy: str) -> str:
    """Most cells start and end in plain characters, which is much quicker to see."""
    is_plain = f"unicode({cell}) BETWEEN 33 AND 126 AND unicode({cell}) <> 61"
    ends = " OR ".join(f"suffix({cell}, chr({code}))" for code in (9, 10, 32))
    is_ascii = f"strlen({cell}) = length({cell})"
    return f"CASE WHEN {is_plain} AND {is_ascii} THEN {ends} ELSE {is_untidy} END"


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_labels(row: Row) -> bool:
    return all(kind_of(cell) == "text" for cell in row if cell)


def _is_periods(row: Row) -> bool:
    """Whether the numbers are years, or count up by one, as those in a header do."""
    cells = [cell for cell in row if kind_of(cell) == "number"]
    if not cells or not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    is_run = len(numbers) > 2 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return is_run or all(1900 <= number <= 2100 for number in numbers)


def _header_index(rows: Sequence[Row]) -> int:
    """The first wide row, unless a better row of labels follows it."""
    span = max(map(_filled, rows))
    wide = (
        index
        for index, row in enumerate(rows)
        # A table's corner is often blank.
        if _filled(row) > span / 2 or (span == 2 and len(row) == 2 and row[1])
    )
    best = next(wide)
    for index in range(best + 1, min(best + 20, len(rows) - 1)):
        row, above = rows[index], rows[best]
        if not _is_labels(row):
            if _filled(row) > _filled(above):
                return index if _is_periods(row) and _is_remark(above) else best
            continue
        heads_figures = index == best + 1 and not all(map(_is_labels, rows[index + 1 : index + 6]))
        if _filled(row) > max(map(_filled, rows[:index])):
            best = index if heads_figures or _is_remark(above) else best
        elif _filled(row) == span and heads_figures:
            is_dated = span == 2 and best > 0 and re.search(r"\d{4}", "".join(above))
            best = index if is_dated or _is_remark(above) else best
    return best


def _is_remark(row: Row) -> bool:
    """Such as "Exported:,2027-01-02", or a sentence that its commas have cut up."""
    first = next(filter(None, row))
    is_pair = _filled(row) == 2 and kind_of(first) == "text" and not _is_labels(row)
    return (is_pair and not _is_periods(row)) or bool(re.search(r"^#\s|[:：]", first))


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row has figures just where the rows below it do."""
    if _is_labels(row) or _is_periods(row) or not below:
        return False
    usual = [Counter(filter(None, map(kind_of, cells))) for cells in zip(*below, strict=True)]
    pairs = [(kind_of(c), max(k, key=k.__getitem__)) for c, k in zip(row, usual, strict=True) if k]
    return any(a == b != "text" for a, b in pairs) and all(a in (b, "") for a, b in pairs)


def _tiers(rows: Sequence[Row], index: int) -> tuple[int, int]:
    """The header's first and last row. The upper of two names groups of columns."""
    for top in (index - 1, index):
        if top < 0 or top + 2 >= len(rows):
            continue
        upper, lower = rows[top], rows[top + 1]
        groups = [
            n for n in range(len(upper) - 1)
            if upper[n] and not upper[n + 1] and lower[n] not in ("", upper[n]) and lower[n + 1]
        ]  # fmt: skip
        spans_both = any(a and b in ("", a) for a, b in zip(upper, lower, strict=True))
        repeats = len(set(filter(None, lower))) < _filled(lower)
        is_title = _filled(upper) == 1 and groups == [0]
        has_figures = not all(map(_is_labels, rows[top + 2 : top + 7]))
        is_header = _is_labels(lower) and has_figures and not _is_remark(upper)
        if groups and (spans_both or repeats) and not is_title and is_header:
            return top, top + 1
    return index, index


def _joined(upper: Row, lower: Row) -> Row:
    names, group = [], ""
    for above, below in zip(upper, lower, strict=True):
        name = f"{above or group} {below}" if below and below != above else above
        group = (above or group) if below and below != above else ""
        names.append(name.strip())
    return names


def _names(grid: Grid, header: Row) -> dict[str, str]:
    counts = ", ".join(f"count(c{index})" for index in range(grid.width))
    [filled] = grid.db.execute(f"SELECT {counts} FROM {grid.table}").fetchall()
    names: dict[str, str] = {}
    for index, name in enumerate(header):
        if not name and not filled[index]:
            continue
        base = name = " ".join(name.split()) or f"column{index + 1}"
        taken, number = {other.lower() for other in names.values()}, 1
        while name.lower() in taken:
            name = f"{base}_{(number := number + 1)}"
        names[f"c{index}"] = name
    return names


def _drop_units(grid: Grid, below: Sequence[tuple[int, Row]]) -> None:
    """A row such as ",kg,-,$" below the header: words above figures, and no other value."""
    if len(below) < 2:
        return
    index, row = below[0]
    columns = zip(*(cells for _, cells in below), strict=True)
    pairs = [
        (c, next(filter(None, map(kind_of, under)), "")) for c, *under in columns if kind_of(c)
    ]
    words = [cell for cell, _ in pairs]
    mark = rf"[(\[（].*|\W+|{UNIT}|[万亿千]?{CURRENCY}"
    is_marked = not row[0] or all(re.fullmatch(mark, cell) for cell in words)
    if is_marked and _is_labels(words) and pairs and all(k in ("number", "date") for _, k in pairs):
        grid.delete(f"rowid = {index}")
        grid.notes.append(f"the row of units is left out: {shown([row])}.")


def _refuse_spill(grid: Grid, header: Row, named: int) -> None:
    """A delimiter that lacks its quotes moves the rest of the row into the wrong columns."""
    if max(named, grid.lengths.get("".join(header), grid.width)) >= grid.width:
        return
    beyond = ", ".join(f"c{index}" for index in range(named, grid.width))
    for _, row in grid.rows(f"WHERE coalesce({beyond}) IS NOT NULL LIMIT 1"):
        line = grid.delimiter.join(row).rstrip(grid.delimiter)[:200]
        raise Unreadable(
            f"has a row with more cells than the header has names: {line!r}. A value with"
            f" {grid.delimiter!r} in it needs quotes. If the row is right as it is, use"
            f" {grid.file.read_with('header=true')}."
        )
