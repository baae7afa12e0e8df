"""The columns and labels by which crons are searched."""

import json
from collections.abc import AsyncGenerator

from stepwell.runs.records import Cron, Json, Page
from stepwell.runs.storage.database import Transaction
from stepwell.runs.storage.search.labels import LabelTable
from stepwell.runs.storage.search.leaves import labels_of
from stepwell.runs.storage.search.records import RecordSearch
from stepwell.runs.storage.thread_rows import filter_labels
from stepwell.runs.to_json import as_text, jsonable

COPIED = ("thread_id", "created_at", "updated_at", "next_run_date", "end_time")
"""A missing value is stored as "", which both databases sort first."""

LABELLED = ("assistant_id", "thread_id", "enabled", "metadata")


class CronQuery(RecordSearch):
    table = "crons"
    labels = LabelTable("cron_labels", "cron", "cron_id")

    async def find(self, page: Page) -> tuple[int, AsyncGenerator[Cron]]:
        rows = await self.first(page.offset + page.limit, page, page.sort_by, "cron_id")
        keys = [row["found"] for row in rows[page.offset :]]
        return len(keys), (cron async for _, cron in self.read(keys[: page.limit - page.spare]))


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
    fields = jsonable({name: value for name, value in cron.items() if name in LABELLED})
    marks = labels_of(owner, fields) | filter_labels(owner, fields["metadata"])
    await sql.insert("cron_labels (label, cron_owner, cron)", [(mark, *key) for mark in marks])


async def index_crons(sql: Transaction) -> None:
    """For the crons of format 1."""
    for row in await sql.all("SELECT owner, cron_id FROM crons"):
        query = "SELECT record AS value FROM crons WHERE owner = ? AND cron_id = ?"
        cron = json.loads(await sql.value(query, row["owner"], row["cron_id"]))
        await save_cron(sql, row["owner"], cron)
        await label_cron(sql, row["owner"], cron)
