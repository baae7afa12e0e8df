"""A cron's row. Its record is the truth; the other columns and the labels only serve searches."""

import json

from stepwell.runs.access.filters import Fact, Sql
from stepwell.runs.access.gate import Permit
from stepwell.runs.records import Cron, Json
from stepwell.runs.storage.database import Reader, Transaction
from stepwell.runs.storage.thread_rows import all_labels, fact_label, labels
from stepwell.runs.storage.thread_search import candidates
from stepwell.runs.to_json import as_text

COPIED = ("thread_id", "created_at", "updated_at", "next_run_date", "end_time")
"""A missing value is stored as "", which both databases sort first."""

# With fewer crons than this under a label, they are fetched and sorted. With more, a walk along
# the sorted crons soon fills a page.
_RARE = 200
_HAS_LABEL = "EXISTS (SELECT 1 FROM cron_labels WHERE label IN ? AND cron = cron_id)"


def _field_labels(owner: str, fields: Json) -> set[int]:
    # No owner's name has a space, so no metadata can have one of these labels.
    named = {name: fields.get(name) for name in ("assistant_id", "thread_id", "enabled")}
    return labels(f"{owner} cron", {k: v for k, v in named.items() if v is not None})


async def save_cron(sql: Transaction, owner: str, cron: Cron) -> None:
    """Store the record in its row, which is there already."""
    fields: Json = dict(cron)
    changes = ", ".join(f"{name} = ?" for name in ("record", *COPIED))
    await sql.run(
        f"UPDATE crons SET {changes} WHERE owner = ? AND cron_id = ?",
        *(as_text(cron), *(fields[name] or "" for name in COPIED), owner, cron["cron_id"]),
    )


async def label_cron(sql: Transaction, owner: str, cron: Cron) -> None:
    key = (owner, cron["cron_id"])
    await sql.run("DELETE FROM cron_labels WHERE cron_owner = ? AND cron = ?", *key)
    marks = _field_labels(owner, dict(cron)) | all_labels(owner, cron["metadata"])
    await sql.insert("cron_labels (label, cron_owner, cron)", [(mark, *key) for mark in marks])


async def index_crons(sql: Transaction) -> None:
    """For the crons of format 1."""
    for row in await sql.all("SELECT owner, record FROM crons"):
        cron = json.loads(row["record"])
        await save_cron(sql, row["owner"], cron)
        await label_cron(sql, row["owner"], cron)


async def crons_where(sql: Reader, permit: Permit, fields: Json) -> Sql:
    """The test for the permit's crons that have these fields, and the scalars of its metadata."""

    async def labelled(label: int) -> set[str] | None:
        rows = await sql.all("SELECT cron FROM cron_labels WHERE label = ? LIMIT ?", label, _RARE)
        return {row["cron"] for row in rows} if len(rows) < _RARE else None

    def any_of(facts: list[Fact]) -> Sql:
        return _HAS_LABEL, [list(map(fact_label, facts))]

    wanted = _field_labels(permit.owner, fields) | labels(permit.owner, permit.metadata)
    tests: list[Sql] = [permit.filter.sql(any_of), (sql.project.sees, [])]
    lists = [await candidates(permit.filter, labelled)]
    for label in wanted:
        lists.append(rare := await labelled(label))
        if rare is None:
            tests.append((_HAS_LABEL, [[label]]))
    if short := [each for each in lists if each is not None]:
        tests.append(("cron_id IN ?", [["", *set.intersection(*short)]]))
    # Written so that no index applies: a short list of ids beats walking the owner's crons.
    tests.append(("owner || '' = ?" if short else "owner = ?", [permit.owner]))
    return " AND ".join(test for test, _ in tests), [v for _, values in tests for v in values]
