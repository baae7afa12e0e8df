"""Months, clock times and numbered labels keep their text, but are ordered by what they mean."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stepwell.tools.workspace.tables.source import literal, quoted
from stepwell.tools.workspace.tables.tidying import units, values
from stepwell.tools.workspace.tables.tidying.values import matches

if TYPE_CHECKING:
    from collections.abc import Collection

    from duckdb import DuckDBPyConnection

    from stepwell.tools.workspace.tables.statement import Select

SAMPLE_CELLS = 200
YEAR, DAY = "(?:19|20)[0-9]{2}", "[0-9]{1,2}"
MONTH = (
    r"(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"
)
CHINESE_MONTHS = [f"{n}月" for n in (*"一二三四五六七八九十", "十一", "十二")]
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


def define_macros(db: DuckDBPyConnection) -> None:
    for name, body in units.macros().items():
        db.execute(f"CREATE MACRO IF NOT EXISTS {name}(x) AS {body}").fetchall()


def put_in_order(
    db: DuckDBPyConnection, rows: str, texts: Collection[str], select: Select
) -> tuple[str, list[str]]:
    """The SQL for `rows` with those of `texts` that have an order as ENUMs, and notes on them."""
    changes, notes = [], []
    types = {row[0]: row[1] for row in db.execute(f"DESCRIBE {rows}").fetchall()}
    for name in (name for name in texts if types.get(name) == "VARCHAR"):
        column = quoted(name)
        is_needed = select.sorts or select.is_added(name)
        if not is_needed or not (order := _order_of(db, rows, column)):
            continue
        if order.figure and select.is_added(name):
            notes.append(f"{column} is text. {units.how_to_compute(name)}")
        if not select.sorts:
            continue
        _define(db, order)
        select.rank_by(name, order.macro, order.figure)
        kind = quoted(f"{rows} {name}")
        db.execute(
            f"CREATE TYPE {kind} AS ENUM (SELECT x FROM (SELECT DISTINCT {column} AS x FROM {rows})"
            f" WHERE x IS NOT NULL ORDER BY {order.macro}(x) NULLS LAST, x)"
        ).fetchall()
        changes.append(f"{column}::{kind} AS {column}")
        if order.note and name.lower() in select.ranked:
            notes.append(f"{column} is ordered {order.note}. For text order, use {column}::TEXT.")
    replaced = f"REPLACE ({', '.join(changes)})" if changes else ""
    return f"SELECT * {replaced} FROM {rows}", notes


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


def _define(db: DuckDBPyConnection, order: Order) -> None:
    """The key, and the two macros around it that `Select.rank_by` calls."""
    define_macros(db)
    key, text = order.macro, values.folded("x::VARCHAR")
    cure = literal(
        " cannot be put in order with the column's values. Write it as they are written, leave"
        " such cells out with <>, or cast the column to TEXT."
    )
    for name, body in {
        f"{key}_of_text": order.key,
        key: f"{key}_of_text({text})",
        f"{key}_known": f"CASE WHEN {key}(x) IS NOT NULL THEN x END",
        f"{key}_strict": f"CASE WHEN NOT {matches(text, values.MISSING)}"
        f" THEN coalesce({key}(x), error(x::VARCHAR || {cure})) END",
    }.items():
        db.execute(f"CREATE MACRO IF NOT EXISTS {name}(x) AS {body}").fetchall()
