"""Choosing rows in SQL by a table of their labels."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from stepwell.runs.access.filters import Condition, Fact, Sql
from stepwell.runs.storage.database import Reader, Row
from stepwell.runs.storage.search.leaves import Wanted
from stepwell.runs.storage.thread_rows import fact_label

Key = TypeVar("Key")

# With fewer rows than this under a label, it is quicker to fetch them all and sort them than to
# walk the sorted rows and test each.
RARE_LABEL = 1000
RARE_FILTER = 5000
ROWS_A_READ = 32
_MOST_ROWS = 2**62
# Or PostgreSQL may first gather all the rows under a label, however few a page needs.
_ROW_BY_ROW = " LIMIT 1 OFFSET 0"


@dataclass(frozen=True)
class LabelTable:
    """Its rows are a `label` and, in `column`, the `key` of a labelled row."""

    name: str
    column: str
    key: str = "id"

    def has_any(self, labels: Iterable[int], ending: str = "") -> Sql:
        row = f"{self.column} = {self.key}{ending}"
        return f"EXISTS (SELECT 1 FROM {self.name} WHERE label IN ? AND {row})", [list(labels)]

    async def rare(self, sql: Reader, *labels: int, too_many: int = RARE_LABEL) -> set[Any] | None:
        """The rows that have any of the labels, if they are few."""
        query = f"SELECT {self.column} AS found FROM {self.name} WHERE label IN ? LIMIT ?"
        rows = await sql.all(query, list(labels), too_many)
        return {row["found"] for row in rows} if len(rows) < too_many else None

    async def admitted(self, sql: Reader, wanted: Condition | Fact) -> set[Any] | None:
        """A short list of rows outside which none passes a handler's filter, if there is one."""
        if isinstance(wanted, Fact):
            return await self.rare(sql, fact_label(wanted), too_many=RARE_FILTER)
        if not wanted.is_choice:
            return in_all([await self.admitted(sql, part) for part in wanted.parts])
        found: set[Any] = set()
        for part in wanted.parts:
            some = await self.admitted(sql, part)
            if some is None or len(found := found | some) >= RARE_FILTER:
                return None
        return found

    async def holding(self, sql: Reader, wanted: Wanted) -> set[Any] | None:
        """A short list of rows outside which none has what is wanted, if there is one."""
        if not wanted.labels:
            return None
        some = f"SELECT 1 FROM {self.name} WHERE label = ? LIMIT {RARE_LABEL}"
        counts = [
            f"(SELECT count(*) FROM ({some}) AS few) AS n{at}" for at in range(len(wanted.labels))
        ]
        [row] = await sql.all(f"SELECT {', '.join(counts)}", *wanted.labels)
        count, rarest = min((row[f"n{at}"], label) for at, label in enumerate(wanted.labels))
        return await self.rare(sql, rarest, *wanted.unknown) if count < RARE_LABEL else None

    def may_hold(self, wanted: Wanted) -> Sql:
        return all_of(self.has_any([each, *wanted.unknown], _ROW_BY_ROW) for each in wanted.labels)

    def is_unsure(self, wanted: Wanted) -> Sql:
        """Of the rows that may hold what is wanted, those that must be read to know."""
        return self.has_any(wanted.unknown) if wanted.is_exact else ("1 = 1", [])


def all_of(tests: Iterable[Sql]) -> Sql:
    listed = list(tests)
    joined = " AND ".join(test for test, _ in listed) or "1 = 1"
    return joined, [value for _, values in listed for value in values]


def in_all(short_lists: list[set[Key] | None]) -> set[Key] | None:
    known = [each for each in short_lists if each is not None]
    return set.intersection(*known) if known else None


async def count_sure(
    sql: Reader, table: str, key: str, where: Sql, unsure: Sql
) -> tuple[int, list[Any]]:
    """How many rows surely match, and the keys of those that may."""
    rows = await sql.all(
        f"SELECT CASE WHEN {unsure[0]} THEN {key} END AS unsure, count(*) AS total"
        f" FROM {table} WHERE {where[0]} GROUP BY 1",
        *(*unsure[1], *where[1]),
    )
    sure = sum(row["total"] for row in rows if row["unsure"] is None)
    return sure, [row["unsure"] for row in rows if row["unsure"] is not None]


async def widening(
    first: Callable[[int], Awaitable[list[Row]]], size: int
) -> AsyncGenerator[list[Row]]:
    """The rows of a query, a few at a time, each with its key in `found`.

    It asks for ever more of the first rows. An offset would skip some when others drop out.
    """
    seen, size = set[object](), max(1, min(size, _MOST_ROWS))
    while True:
        rows = await first(size)
        new = [row for row in rows if row["found"] not in seen]
        seen.update(row["found"] for row in new)
        for start in range(0, len(new), ROWS_A_READ):
            yield new[start : start + ROWS_A_READ]
        if len(rows) < size:
            return
        size *= 4
