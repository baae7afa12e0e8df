"""Months, weekdays, clock times and numbered labels stay text, but are ordered by their meaning."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stepwell.tools.workspace.tables.source import literal, quoted
from stepwell.tools.workspace.tables.tidying import units, values
from stepwell.tools.workspace.tables.tidying.columns import SAMPLE_CELLS
from stepwell.tools.workspace.tables.tidying.values import matches

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping, Sequence

    from duckdb import DuckDBPyConnection

    from stepwell.tools.workspace.tables.statement import Select

YEAR, DAY = "(?:19|20)[0-9]{2}", "[0-9]{1,2}"
MONTH = (
    r"(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"
)
CHINESE_MONTHS = [f"{n}月" for n in (*"一二三四五六七八九十", "十一", "十二")]
WEEKDAYS = (
    *("mon(?:day)?", "tue(?:s|sday)?", "wed(?:nesday)?", "thu(?:rs?|rsday)?", "fri(?:day)?"),
    *("sat(?:urday)?", "sun(?:day)?"),
)
DAYS_OF_WEEK = [
    rf"(?i:{english})\.?|(?:周|週|星期|礼拜|禮拜)[{chinese}]"
    for english, chinese in zip(WEEKDAYS, (*"一二三四五六", "日天"), strict=True)
]
CLOCK = r"(?i)(?:[上下]午 ?)?([0-9]{1,4})(?::([0-5][0-9]))?(?::([0-9.]+))? ?(?:[ap]\.?m\.?)?"


@dataclass(frozen=True)
class Order:
    macro: str
    pattern: str
    """Most of a column's first cells must fit it."""
    key: str
    """The SQL that gives the place of the text `x`, or NULL."""
    note: str = ""
    figure: str = ""
    """The macro that gives its number, if it has one."""


def _parsed(*forms: str, year: str = "") -> str:
    text = r"regexp_replace(regexp_replace(x, '(?i)\bsept\b', 'Sep'), '([a-z])\.', '\1')"
    text = f"regexp_replace({text}, ' ?([年月]) ?', '\\1', 'g')"
    both = dict.fromkeys(f for form in forms for f in (form, form.replace("%b", "%B")))
    full = [f"%Y {form}" if year else form for form in both]
    return f"try_strptime(trim('{year} ' || replace({text}, '月份', '月')), {full})"


def _seconds() -> str:
    hours, minutes, seconds = (
        f"coalesce(TRY_CAST(regexp_extract(x, {literal(CLOCK)}, {n}) AS DOUBLE), 0)"
        for n in (1, 2, 3)
    )
    hours = (
        f"CASE WHEN regexp_matches(x, '(?i)p|下') THEN {hours} % 12 + 12"
        f" WHEN regexp_matches(x, '(?i)a|上') THEN {hours} % 12 ELSE {hours} END"
    )
    return f"CASE WHEN {matches('x', CLOCK)} THEN {hours} * 3600 + {minutes} * 60 + {seconds} END"


ORDERS = (
    Order(
        "month_and_year",
        rf"{MONTH},?[- ]{YEAR}|{MONTH}-[0-9]{{2}}|{YEAR}[- ]{MONTH}|{YEAR} ?年 ?{DAY} ?月份?"
        rf"|{DAY}[-/]{YEAR}|{YEAR}[-/]{DAY}",
        _parsed(
            *("%b-%y", "%b %Y", "%b, %Y", "%b-%Y", "%Y %b", "%Y-%b", "%Y年%m月", "%m/%Y", "%m-%Y"),
            *("%Y/%m", "%Y-%m", "%Y-%m-%d", "%Y-%m-%d %H:%M:%S"),
        ),
    ),
    Order(
        "quarter_and_year",
        f"Q[1-4][- ]{YEAR}",
        f"CASE WHEN {matches('x', f'Q[1-4][- ]{YEAR}')} THEN x[4:] || x[2] END",
    ),
    Order(
        "month_number",
        rf"{MONTH}|{DAY} ?月份?|{'|'.join(CHINESE_MONTHS)}",
        f"coalesce(month({_parsed('%b', '%m月', '%m')}), list_position({CHINESE_MONTHS}, x))",
        "from January to December",
    ),
    Order(
        "month_and_day",
        rf"{MONTH} {DAY}|{DAY}[- ]{MONTH}|{DAY}月{DAY}[日号]",
        # In a leap year, every day exists.
        _parsed("%b %d", "%d %b", "%d-%b", "%m月%d日", "%m月%d号", year="2000"),
        "as days of one year",
    ),
    Order(
        "weekday_number",
        "|".join(DAYS_OF_WEEK),
        f"list_position([{', '.join(matches('x', day) for day in DAYS_OF_WEEK)}], true)",
        "from Monday to Sunday",
    ),
    Order("clock_seconds", rf"(?i)(?=.*(?::|[ap]\.?m)){CLOCK[4:]}", _seconds()),
    Order(
        "scaled_amount",
        f"{units.FIGURE} ?[kKMB]",
        "scaled_number(x)",
        "by amount, with K, M and B as thousands, millions and billions",
        "scaled_number",
    ),
    Order(
        "label_place",
        units.LABEL,
        "CASE WHEN number_in(x) IS NOT NULL THEN (number_in(x), unit_in(x)) END",
        "by its figures, whatever follows them",
        "number_in",
    ),
)


def put_in_order(
    db: DuckDBPyConnection, texts: Mapping[str, Collection[str]], select: Select
) -> tuple[list[str], list[str]]:
    """The SQL for each view in `texts`, with its columns that have an order as ENUMs, and notes."""
    ranking, notes = select.ranking, []
    found: dict[Order, list[tuple[str, str]]] = {}
    for rows, names in texts.items():
        types = {row[0]: row[1] for row in db.execute(f"DESCRIBE {rows}").fetchall()}
        for name in (name for name in names if types.get(name) == "VARCHAR"):
            column = quoted(name)
            is_needed = ranking.sorts or select.is_added(name)
            if not is_needed or not (order := _order_of(db, rows, column)):
                continue
            if order.figure and select.is_added(name):
                notes.append(f"{column} is text. {units.how_to_compute(name)}")
            if order.note and name.lower() in ranking.columns:
                as_text = f"For text order, use {column}::TEXT."
                notes.append(f"{column} is ordered {order.note}. {as_text}")
            if ranking.sorts:
                found.setdefault(order, []).append((rows, name))
    if found or select.functions.intersection(units.MACROS):
        _create(db, units.MACROS)
    changes: dict[str, list[str]] = {rows: [] for rows in texts}
    for order, columns in found.items():
        _define(db, order, columns)
        for rows, name in columns:
            ranking.rank_by(name, order.macro, order.figure)
            changes[rows].append(f"{quoted(name)}::{order.macro}_type AS {quoted(name)}")
    queries = [
        f"SELECT * REPLACE ({', '.join(casts)}) FROM {rows}" if casts else f"FROM {rows}"
        for rows, casts in changes.items()
    ]
    return queries, list(dict.fromkeys(notes))


def _order_of(db: DuckDBPyConnection, rows: str, column: str) -> Order | None:
    query = f"SELECT {column}[:40] FROM {rows} WHERE {column} IS NOT NULL LIMIT {SAMPLE_CELLS}"
    found = (cell.translate(values.FOLDING) for (cell,) in db.execute(query).fetchall())
    cells = [cell for cell in found if not re.fullmatch(values.MISSING, cell)]
    # These are in order as text.
    if all(re.fullmatch("[0-9]{4}-[0-9]{2}", cell) for cell in cells):
        return None
    for order in ORDERS:
        others = [cell for cell in cells if not re.fullmatch(order.pattern, cell)]
        # Beside 12A, the B of 3B is no billion.
        is_label = order.figure and any(re.fullmatch(units.LABEL, cell) for cell in others)
        if len(others) < len(cells) / 2 and not is_label:
            return order
    return None


def _define(db: DuckDBPyConnection, order: Order, columns: Sequence[tuple[str, str]]) -> None:
    """The key, the two macros around it that `SortedColumns.rank_by` calls, and the type.

    All the columns share the type, since a union or a join of two types would be plain text.
    """
    key, text = order.macro, values.folded("x::VARCHAR")
    cure = literal(
        " cannot be put in order with the column's values. Write it as they are written, leave"
        " such cells out with <>, or cast the column to TEXT."
    )
    macros = {
        f"{key}_of_text": order.key,
        key: f"{key}_of_text({text})",
        f"{key}_known": f"CASE WHEN {key}(x) IS NOT NULL THEN x END",
        f"{key}_strict": f"CASE WHEN NOT {matches(text, values.MISSING)}"
        f" THEN coalesce({key}(x), error(x::VARCHAR || {cure})) END",
    }
    _create(db, macros)
    cells = " UNION ALL ".join(f"SELECT {quoted(name)} AS x FROM {rows}" for rows, name in columns)
    db.execute(
        f"CREATE TYPE {key}_type AS ENUM (SELECT x FROM (SELECT DISTINCT x FROM ({cells}))"
        f" WHERE x IS NOT NULL ORDER BY {key}(x) NULLS LAST, x)"
    ).fetchall()


def _create(db: DuckDBPyConnection, macros: Mapping[str, str]) -> None:
    for name, body in macros.items():
        db.execute(f"CREATE MACRO {name}(x) AS {body}").fetchall()
