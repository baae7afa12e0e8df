"""Takes rows of totals out of a table, since a sum would count their figures twice."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal

from stepwell.tools.workspace.tables.source import literal
from stepwell.tools.workspace.tables.tidying.columns import Column, typed_columns
from stepwell.tools.workspace.tables.tidying.grid import Grid
from stepwell.tools.workspace.tables.tidying.layout import Row, shown
from stepwell.tools.workspace.tables.tidying.units import without_unit
from stepwell.tools.workspace.tables.tidying.values import is_number, kind_of

SPACED = (
    r"(?:grand |sub-? ?)?total(?:s|e|es|t)?|totaal|sum|summe|gesamt\w*|итого|всего|razem|toplam"
)
JOINED = r"[合总總小共累][ 　]*[计計]|汇总|總和|总和|합계|총계|소계"
LABEL = rf"(?i)(?:{SPACED}|{JOINED}|average|mean|平均值?)\W*"
MENTION = rf"(?i)^(?:{SPACED}|{JOINED}|average$|mean$|平均值?$)(?:$|[^a-z])|(?: total|{JOINED})$"
CLOSING = rf"(?i)(?:^|\s)(?:{SPACED})\W*$|(?:{JOINED})\W*$"
MOST_CANDIDATES = 10_000
FEW_ROWS = 10_000


def without_totals(grid: Grid, names: Mapping[str, str]) -> list[Column]:
    """The typed columns of the rows that are left."""
    if grid.file.flag("totals"):
        return typed_columns(grid, names)
    # Figures sort below the colon, and are passed over at little cost.
    mentions = " OR ".join(
        f"CASE WHEN {cell} > ':' OR contains({cell}, ' ') OR suffix({cell}, '计')"
        f" THEN regexp_matches({cell}, {literal(MENTION)}) END"
        for cell in names
    )
    rows = dict(grid.rows(f"WHERE {mentions} ORDER BY rowid LIMIT {MOST_CANDIDATES}"))
    tail = grid.rows("ORDER BY rowid DESC LIMIT 20")
    totals = _closing(tail)
    grid.delete(_among(totals))
    doubtful = {index: row for index, row in rows.items() if index not in totals}
    columns = typed_columns(grid, names, f"NOT {_among(doubtful)}")
    # With no label that we know, the last row may still be the sum of the others.
    is_bare = not totals and _may_be_total(grid, tail) and tail[0][0] not in doubtful
    sums = _adding_up(grid, columns, doubtful | dict(tail[:1] if is_bare else ()))
    if is_bare and not _lacks_label(tail) and tail[0][0] in sums:
        del sums[tail[0][0]]
        grid.notes.append(f"the last row equals the sum of the others: {shown([tail[0][1]])}.")
    grid.delete(_among(sums))
    totals |= sums
    if kept := [row for index, row in doubtful.items() if index not in sums]:
        columns = typed_columns(grid, names)
        if labelled := [row for row in kept if any(re.fullmatch(LABEL, cell) for cell in row)]:
            grid.notes.append(f"these rows may be totals, and are included: {shown(labelled)}.")
        elif tail[0][1] in kept:
            grid.notes.append(f"the last row may be a total, and is included: {shown(kept[-1:])}.")
    if totals:
        grid.notes.append(
            f"left out as totals: {shown([totals[index] for index in sorted(totals)])}."
            f" To keep them, use {grid.file.read_with('totals=true')}."
        )
    return columns


def _among(rows: Mapping[int, Row]) -> str:
    return f"(rowid IN ({', '.join(map(str, rows))}))" if rows else "false"


def _closing(tail: Sequence[tuple[int, Row]]) -> dict[int, Row]:
    """The last rows that hold a total's label and figures alone, with any words below them."""
    found: dict[int, Row] = {}
    below: dict[int, Row] = {}
    for index, row in tail[:-1]:
        words = [cell for cell in row if kind_of(cell) in ("text", "date") and cell[0] not in "=#"]
        figures = [cell for cell in row if kind_of(cell) == "number" or _is_measure(cell)]
        words = [word for word in words if word not in figures]
        below[index] = row
        if words and all(re.fullmatch(LABEL, word) for word in words):
            found = dict(below)
        elif found or figures:
            break
    return found


def _is_measure(cell: str) -> bool:
    return is_number(without_unit(cell)) or is_number(f"${cell}")


def _lacks_label(tail: Sequence[tuple[int, Row]]) -> bool:
    """Whether the last row has a gap where all those before it have words or dates."""
    return any(
        not kind_of(last) and all(kind_of(cell) in ("text", "date") for cell in above)
        for last, *above in zip(*(row for _, row in tail), strict=True)
    )


def _may_be_total(grid: Grid, tail: Sequence[tuple[int, Row]]) -> bool:
    return len(tail) > 2 and (_lacks_label(tail) or (len(tail) > 3 and tail[0][0] < FEW_ROWS))


def _adding_up(grid: Grid, columns: Sequence[Column], rows: Mapping[int, Row]) -> dict[int, Row]:
    """The rows with a figure that is the sum of the whole column, or of the rows just above."""
    found: dict[int, Row] = {}
    for column in (column for column in columns if rows and column.kind == "number"):
        # Each of the rows, with its figure, and the sum and count of those since the one before.
        parts = grid.db.execute(
            f"WITH marks AS (SELECT unnest({[*rows, 2**62]}) AS mark) SELECT mark,"
            " coalesce(any_value(v) FILTER (r = mark), 0), coalesce(sum(v) FILTER (r < mark), 0),"
            " count(*) FILTER (r < mark AND v <> 0)"
            f" FROM (SELECT rowid AS r, {column.sql} AS v FROM {grid.table})"
            " ASOF JOIN marks ON r <= mark GROUP BY mark ORDER BY mark"
        ).fetchall()
        unmarked, count = sum(part[2] for part in parts), sum(part[3] for part in parts)
        group = so_far = group_terms = terms = 0
        for index, figure, above, more in (part for part in parts if part[0] in rows):
            group, so_far = group + above, so_far + above
            group_terms, terms = group_terms + more, terms + more
            # One row that equals another is a total only by its label.
            least = 1 if any(re.search(CLOSING, cell) for cell in rows[index]) else 2
            sums = ((group, group_terms), (so_far, terms), (unmarked, count))
            if index in found or any(n >= least and _is_near(figure, s) for s, n in sums):
                found[index], group, group_terms = rows[index], 0, 0
            else:
                group, so_far = group + figure, so_far + figure
                group_terms, terms = group_terms + bool(figure), terms + bool(figure)
    # A name such as Total Wine comes often, and some of its rows will add up by chance.
    uses, hits = (Counter(map(_label_of, some.values())) for some in (rows, found))
    return {n: row for n, row in found.items() if hits[_label_of(row)] > uses[_label_of(row)] / 2}


def _label_of(row: Row) -> str:
    return next((cell for cell in row if re.search(MENTION, cell)), "")


def _is_near(figure: Decimal | float | None, total: Decimal | float) -> bool:
    """Figures are rounded when they are saved, so their sum may be off by a few cents."""
    if not figure:
        return False
    slack = 0 if isinstance(figure, int) else min(0.03, abs(float(figure)) / 1000)
    return abs(float(figure) - float(total)) <= slack
