"""Gives each column of text its type, by all its cells. No cell's value is lost on the way."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from stepwell.tools.workspace.tables.source import literal, quoted
from stepwell.tools.workspace.tables.tidying import units, values
from stepwell.tools.workspace.tables.tidying.values import matches

if TYPE_CHECKING:
    from stepwell.tools.workspace.tables.tidying.grid import Grid

SAMPLE_CELLS = 200
DAY_FIRST, MONTH_FIRST = "%d-%m", "%m-%d"


@dataclass(frozen=True)
class Column:
    name: str
    sql: str
    """Its value, from the grid's cell."""
    kind: str = "text"
    note: str = ""
    is_ambiguous: bool = False
    """It has two readings, and the note says how to choose."""
    is_mixed: bool = False
    """It is text, but would be taken for numbers or dates."""
    unit: str = ""


def typed_columns(grid: Grid, names: Mapping[str, str], where: str = "true") -> list[Column]:
    """`names` has each column's name by its cell in the grid."""
    if grid.file.flag("all_varchar"):
        return [Column(name, cell) for cell, name in names.items()]
    surveys = [_Survey(grid, cell, name, where) for cell, name in names.items()]
    shown = {survey.habit for survey in surveys}
    return [survey.column(shown) for survey in surveys]


class _Survey:
    def __init__(self, grid: Grid, cell: str, name: str, where: str) -> None:
        self.grid, self.cell, self.name = grid, cell, name
        self.rows = f"FROM {grid.table} WHERE {cell} IS NOT NULL AND {where}"
        self.text = cell
        self.habit = ""
        """The decimal separator, or the order of day and month, that its cells prove."""
        self.plain: Column | None = None
        present = f"NOT {matches(values.folded(cell), values.MISSING)}"
        query = f"SELECT {cell} {self.rows} AND {present} LIMIT {SAMPLE_CELLS}"
        self.sample = [row[0] for row in grid.db.execute(query).fetchall()]
        bare = list(map(units.without_unit, self.sample))
        kinds = Counter(map(values.kind_of, bare))
        self.units: list[str] = []
        self.kind = max(("number", "date", "text"), key=kinds.__getitem__)
        if not self.sample or self.kind == "text":
            self.plain = self._words()
        elif self.kind == "number" and any(re.fullmatch(values.CODE, c) for c in self.sample):
            self.plain = Column(name, cell)
        elif not (plain := self._plain()):
            if self.kind == "date":
                # Dates repeat, and are slow to read.
                dates = f"{grid.table}_{cell}"
                create = f"CREATE OR REPLACE TABLE {dates} AS SELECT DISTINCT {cell} {self.rows}"
                grid.db.execute(create).fetchall()
                self.rows = f"FROM {dates} WHERE true"
            if self._count(f"regexp_matches({cell}, '[{values.WIDE}]')")[0]:
                self.text = values.folded(cell)
            self.rows += f" AND NOT {matches(self.text, values.MISSING)}"
            if self.kind == "number" and any(re.search(units.ENDING, c) for c in self.sample):
                self._take_units()
            self._weigh()
        else:
            self.plain = plain

    def column(self, shown: set[str]) -> Column:
        if self.plain:
            return self.plain
        if self.units:
            return self._measures(shown)
        return self._numbers(shown) if self.kind == "number" else self._dates(shown)

    def _ask(self, *parts: str) -> tuple[Any, ...]:
        return self.grid.db.execute(f"SELECT {', '.join(parts)} {self.rows}").fetchall()[0]

    def _count(self, *conditions: str) -> tuple[int, ...]:
        return self._ask(*(f"count(*) FILTER ({condition})" for condition in conditions))

    def _words(self) -> Column:
        is_truth = f"lower({self.cell}) IN ('true', 'false')"
        seems_so = self.sample and {cell.lower() for cell in self.sample} <= {"true", "false"}
        if seems_so and self._ask(f"bool_and({is_truth})")[0]:
            return Column(self.name, f"{self.cell}::BOOLEAN", "truth")
        return Column(self.name, self.cell)

    def _plain(self) -> Column | None:
        """One quick look settles a column that a program wrote."""
        cell = self.cell
        pattern = values.PLAIN if self.kind == "number" else "[0-9]{4}-[0-9]{2}-[0-9]{2}"
        if not all(re.fullmatch(pattern, text) for text in self.sample):
            return None
        if self.kind == "date":
            fits = f"bool_and(strlen({cell}) = 10 AND TRY_CAST({cell} AS DATE) IS NOT NULL)"
            return Column(self.name, f"{cell}::DATE", "date") if self._ask(fits)[0] else None
        fits, whole, scale = self._ask(f"bool_and({matches(cell, pattern)})", *_sizes(cell))
        # With three decimals, the point may be one that groups thousands.
        if not fits or scale == 3:
            return None
        self.habit = "." if scale else ""
        return Column(self.name, _cast(cell, whole, scale), "number")

    def _weigh(self) -> None:
        if self.kind == "number":
            one, other = (matches(self.text, values.NUMBERS[point]) for point in ".,")
            habits = [".", ","]
        else:
            one, other = (
                f"{values.moment_of(self.text, order)} IS NOT NULL"
                for order in (DAY_FIRST, MONTH_FIRST)
            )
            habits = [DAY_FIRST, MONTH_FIRST]
        first, second = self._count(one, other)
        self.habit = "" if first == second else habits[second > first]

    def _take_units(self) -> None:
        unit, self.text = units.unit_of(self.text), units.figure_of(self.text)
        is_number = matches(self.text, "|".join(values.NUMBERS.values()))
        [found] = self._ask(f"list(DISTINCT {unit}) FILTER ({is_number})")
        # "1 day" and "2 days" share a unit.
        self.units = sorted(u or "none" for u in found if f"{u}s" not in found or u == "m")

    def _measures(self, shown: set[str]) -> Column:
        name, listed = quoted(self.name), ", ".join(self.units[:5])
        if len(self.units) > 1:
            note = (
                f"{name} is text, as it mixes the units {listed}. Convert the figures, or group"
                f" by the unit: number_in({name}) and unit_in({name}) give the two."
            )
            return Column(self.name, self.cell, note=note, is_mixed=True)
        column = self._numbers(shown)
        if column.sql == self.cell:
            return column
        note = f"{column.note} The figures of {name} are in {listed}.".strip()
        return replace(column, note=note, unit=listed)

    def _numbers(self, shown: set[str]) -> Column:
        text, file = self.text, self.grid.file
        is_code, shortest, longest, unclear, signs = self._ask(
            f"bool_or({matches(text, values.CODE)})",
            f"min(CASE WHEN {matches(text, '[0-9]+[Xx]?')} THEN strlen({text}) ELSE 0 END)",
            f"max(strlen({text}))",
            f"first({text}) FILTER (regexp_matches({text}, '[.,]'))",
            f"list(DISTINCT regexp_extract({text}, {literal(values.CURRENCY)}))",
        )
        if is_code or shortest == longest > 15:
            return Column(self.name, self.cell)
        if len(signs := sorted({"¥" if u in ("元", "円") else u for u in signs} - {""})) > 1:
            note = f"{quoted(self.name)} is text, as it mixes the currencies {', '.join(signs)}."
            return Column(self.name, self.cell, note=note, is_mixed=True)
        point = file.options.get("decimal_separator") or self.habit
        if point or not unclear:
            return self._as_numbers("," if point == "," else ".", "")
        points = shown & {".", ","}
        if len(points) != 1 and ("," in points or self.grid.delimiter == ";"):
            choice = file.read_with("decimal_separator=','")
            note = (
                f"{quoted(self.name)} is ambiguous: the mark in {unclear} may group thousands or"
                f" start decimals. Choose with {choice} or '.'."
            )
            return Column(self.name, self.cell, note=note, is_ambiguous=True)
        point, other = (",", ".") if "," in points else (".", ",")
        choice = file.read_with(f"decimal_separator='{other}'")
        note = f"the mark in 1{other}234 is taken to group thousands. If not, use {choice}."
        return self._as_numbers(point, note if other in unclear else "")

    def _as_numbers(self, point: str, note: str) -> Column:
        fits = matches(self.text, values.NUMBERS[point])
        digits = f"CASE WHEN {fits} THEN {values.digits_of(self.text, point)} END"
        [(odd, whole, scale, has_power, percent, scaled)] = self.grid.db.execute(
            f"SELECT count(*) - count(d), {', '.join(_sizes('d'))},"
            " bool_or(contains(lower(d), 'e')), first(t) FILTER (contains(t, '%')),"
            f" first(t) FILTER (regexp_matches(t, {literal(values.SCALED)}) AND d IS NOT NULL)"
            f" FROM (SELECT {digits} AS d, {self.text} AS t {self.rows})"
        ).fetchall()
        value = values.number_of(self.text, point, is_scaled=bool(scaled))
        number = f"CASE WHEN {fits} THEN {value} END"
        if odd:
            return self._mixed(number, "DOUBLE")
        if scaled:
            whole += max(values.SCALES.values())
            note += f" {quoted(self.name)} holds amounts such as {scaled} as full numbers."
        if percent:
            scale += 2
            note += f" {quoted(self.name)} holds percentages as fractions: 5% is 0.05."
        sql = f"TRY_CAST({number} AS DOUBLE)" if has_power else _cast(number, whole, scale)
        return Column(self.name, sql, "number", note.strip())

    def _dates(self, shown: set[str]) -> Column:
        text, file = self.text, self.grid.file
        if given := file.options.get("dateformat"):
            moment = f"try_strptime({text}, {literal(given)})"
            if not self._count(f"{moment} IS NULL")[0]:
                return self._as_dates(moment)
            self.habit = DAY_FIRST if given.find("d") < given.find("m") else MONTH_FIRST
        orders = {self.habit} - {""} or shown & {DAY_FIRST, MONTH_FIRST}
        if len(orders) != 1:
            one, other = (values.moment_of(text, order) for order in (DAY_FIRST, MONTH_FIRST))
            # Nobody puts the month first between dots.
            differs = f"{matches(text, '[0-9]{1,2}[-/].*')} AND {one} <> {other}"
            if unclear := self._ask(f"first({text}) FILTER ({differs})")[0]:
                choice = file.read_with("dateformat='%d/%m/%Y'")
                note = (
                    f"{quoted(self.name)} is ambiguous: {unclear} may have the day or the month"
                    f" first. Find out which, then use {choice} or '%m/%d/%Y'."
                )
                return Column(self.name, self.cell, note=note, is_ambiguous=True)
        zoned = matches(text, ".*:.*(Z|UTC|GMT|[-+][0-9:]+)")
        has_zones, bare = self._ask(f"bool_or({zoned})", f"min({text}) FILTER (NOT {zoned})")
        order = MONTH_FIRST if orders == {MONTH_FIRST} else DAY_FIRST
        moment = values.moment_of(text, order, "TIMESTAMPTZ" if has_zones else "TIMESTAMP")
        note = f"{quoted(self.name)} is in UTC."
        if bare:
            note += (
                f" Times with no offset, such as {bare}, are taken as UTC too."
                " If they are local times, add their offset in the file."
            )
        return self._as_dates(moment, note if has_zones else "")

    def _as_dates(self, moment: str, note: str = "") -> Column:
        [(odd, has_times)] = self.grid.db.execute(
            f"SELECT count(*) - count(m), bool_or(m <> m::DATE)"
            f" FROM (SELECT {moment} AS m {self.rows})"
        ).fetchall()
        moment = moment if has_times else f"({moment})::DATE"
        return self._mixed(moment, "DATE") if odd else Column(self.name, moment, "date", note)

    def _mixed(self, value: str, sql_type: str) -> Column:
        """The cells that do fit are written plainly, so that a cast misses none of them."""
        name = quoted(self.name)
        odd, has_suffix = self._ask(
            f"min(DISTINCT {self.cell}[:40], 3) FILTER (({value}) IS NULL)",
            f"bool_or({matches(self.text, units.LABEL)}) FILTER (({value}) IS NULL)",
        )
        cure = f"TRY_CAST({name} AS {sql_type}) leaves those out."
        if has_suffix and self.kind == "number":
            cure = units.how_to_compute(self.name)
        note = f"{name} is text, as some cells hold no plain {self.kind}, such as {odd}. {cure}"
        kept = f"CASE WHEN NOT {matches(self.text, values.MISSING)} THEN {self.cell} END"
        return Column(self.name, f"coalesce(({value})::VARCHAR, {kept})", note=note, is_mixed=True)


def _sizes(digits: str) -> tuple[str, str]:
    """The most characters before the point, and after it."""
    point = f"coalesce(nullif(strpos({digits}, '.'), 0), strlen({digits}) + 1)"
    return f"max({point} - 1)", f"greatest(max(strlen({digits}) - {point}), 0)"


def _cast(number: str, whole: int, scale: int) -> str:
    size = whole + scale
    if not scale and size <= 38:
        return f"TRY_CAST({number} AS {'BIGINT' if size <= 18 else 'HUGEINT'})"
    # So many decimals are a program's binary fractions, and their products would overflow.
    if size > 38 or (12 < scale < 18):
        return f"TRY_CAST({number} AS DOUBLE)"
    # The narrow type is much quicker to read, and the wide one has room for products.
    return (
        f"TRY_CAST({number} AS DECIMAL({18 if size <= 18 else 38}, {scale}))::DECIMAL(38, {scale})"
    )
