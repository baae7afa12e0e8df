"""Choosing threads in SQL, by the labels that index their metadata and their values."""

from collections.abc import Sequence

from stepwell.runs.access.filters import Sql
from stepwell.runs.access.gate import Permit
from stepwell.runs.errors import Invalid
from stepwell.runs.storage.database import Reader
from stepwell.runs.storage.search import states
from stepwell.runs.storage.search.labels import LabelTable, all_of, in_all
from stepwell.runs.storage.search.leaves import Wanted
from stepwell.runs.storage.thread_rows import fact_label, labels

# Together they stay under the 32,766 values that SQLite takes in one query.
MAX_IDS = 10_000
MAX_FILTER_KEYS = 20
_METADATA = LabelTable("labels", "thread")
# A page is full after a few threads have been tested. A count is quicker from the labels' side.
_AMONG_LABELLED = "id IN (SELECT thread FROM labels WHERE label IN ?)"


async def where(
    sql: Reader,
    permit: Permit,
    ids: Sequence[str] | None,
    status: str | None,
    *,
    values: Wanted | None = None,
    needs_all: bool = False,
) -> Sql:
    """The test for threads that the permit covers, and that have the scalars of its metadata."""
    metadata = permit.metadata
    if len(ids or ()) > MAX_IDS or len(metadata) > MAX_FILTER_KEYS:
        raise Invalid(f"Search by at most {MAX_IDS} ids and {MAX_FILTER_KEYS} metadata keys.")

    def has_any(wanted: list[int]) -> Sql:
        return (_AMONG_LABELLED, [wanted]) if needs_all else _METADATA.has_any(wanted)

    tests = [permit.filter.sql(lambda facts: has_any([*map(fact_label, facts)]))]
    short_lists = [await _METADATA.admitted(sql, permit.filter)]
    for label in labels(permit.owner, metadata):
        short_lists.append(rare := await _METADATA.rare(sql, label))
        if rare is None:
            tests.append(_METADATA.has_any([label]))
    if values:
        test, rare = await states.holding(sql, permit.owner, values)
        tests.append(test)
        short_lists.append(rare)
    listed = in_all(short_lists)
    if listed is not None:
        tests.append(("id IN ?", [list(listed)]))
    if ids is not None:
        tests.append(("thread_id IN ?", [list(ids)]))
    if status:
        tests.append(("status = ?", [status]))
    # Written so that no index applies: a short list of ids beats walking the owner's threads.
    tests.append(("owner = ?" if listed is None else "owner || '' = ?", [permit.owner]))
    hidden = "hidden = 0" if listed is None and ids is None else "hidden + 0 = 0"
    return all_of([(hidden, []), (sql.project.sees, []), *tests])
