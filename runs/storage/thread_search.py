"""Choosing threads in SQL, by the labels that index their metadata."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from stepwell.runs.access.filters import Condition, Fact, Sql
from stepwell.runs.access.gate import Permit
from stepwell.runs.errors import Invalid
from stepwell.runs.storage.database import Reader
from stepwell.runs.storage.thread_rows import fact_label, labels

Key = TypeVar("Key")

# With fewer threads than this under a label, it is quicker to fetch them all and sort them than to
# walk the sorted threads and test each.
_RARE_LABEL = 1000
_RARE_FILTER = 5000
# Together they stay under the 32,766 values that SQLite takes in one query.
MAX_IDS = 10_000
MAX_FILTER_KEYS = 20
_HAS_LABEL = "EXISTS (SELECT 1 FROM labels WHERE label = ? AND thread = id)"
# A page is full after a few threads have been tested. A count is quicker from the labels' side.
_HAS_ANY_LABEL = "EXISTS (SELECT 1 FROM labels WHERE label IN ? AND thread = id)"
_AMONG_LABELLED = "id IN (SELECT thread FROM labels WHERE label IN ?)"


async def where(
    sql: Reader,
    permit: Permit,
    ids: Sequence[str] | None,
    status: str | None,
    *,
    needs_all: bool = False,
) -> Sql:
    """The test for threads that the permit covers, and that have the scalars of its metadata."""
    metadata = permit.metadata
    if len(ids or ()) > MAX_IDS or len(metadata) > MAX_FILTER_KEYS:
        raise Invalid(f"Search by at most {MAX_IDS} ids and {MAX_FILTER_KEYS} metadata keys.")
    has_any = _AMONG_LABELLED if needs_all else _HAS_ANY_LABEL
    tests = [permit.filter.sql(lambda wanted: (has_any, [[*map(fact_label, wanted)]]))]
    short_lists = [await candidates(permit.filter, partial(_labelled, sql, too_many=_RARE_FILTER))]
    for label in labels(permit.owner, metadata):
        short_lists.append(rare := await _labelled(sql, label, _RARE_LABEL))
        if rare is None:
            tests.append((_HAS_LABEL, [label]))
    listed = _in_all(short_lists)
    if listed is not None:
        tests.append(("id IN ?", [list(listed)]))
    if ids is not None:
        tests.append(("thread_id IN ?", [list(ids)]))
    if status:
        tests.append(("status = ?", [status]))
    # Written so that no index applies: a short list of ids beats walking the owner's threads.
    tests.append(("owner = ?" if listed is None else "owner || '' = ?", [permit.owner]))
    hidden = "hidden = 0" if listed is None and ids is None else "hidden + 0 = 0"
    clauses = [hidden, sql.project.sees, *(test for test, _ in tests)]
    return " AND ".join(clauses), [value for _, values in tests for value in values]


async def _labelled(sql: Reader, label: int, too_many: int) -> set[int] | None:
    rows = await sql.all("SELECT thread FROM labels WHERE label = ? LIMIT ?", label, too_many)
    return {row["thread"] for row in rows} if len(rows) < too_many else None


async def candidates(
    wanted: Condition | Fact, labelled: Callable[[int], Awaitable[set[Key] | None]]
) -> set[Key] | None:
    """A short list of rows outside which none passes, if there is one."""
    if isinstance(wanted, Fact):
        return await labelled(fact_label(wanted))
    if not wanted.is_choice:
        return _in_all([await candidates(part, labelled) for part in wanted.parts])
    found: set[Key] = set()
    for part in wanted.parts:
        some = await candidates(part, labelled)
        if some is None or len(found := found | some) >= _RARE_FILTER:
            return None
    return found


def _in_all(short_lists: list[set[Key] | None]) -> set[Key] | None:
    known = [each for each in short_lists if each is not None]
    return set.intersection(*known) if known else None
