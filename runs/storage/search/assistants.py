"""The columns and labels by which assistants are searched."""

import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from itertools import groupby
from typing import Any

from stepwell.runs.access.gate import Permit
from stepwell.runs.matching import MAX_NAME_BYTES
from stepwell.runs.records import Assistant, Json, Page
from stepwell.runs.storage.database import Database, Row, Transaction
from stepwell.runs.storage.search.labels import LabelTable
from stepwell.runs.storage.search.leaves import MOST_A_KEY, UNKNOWN, Wanted, labels_of, wanted_of
from stepwell.runs.storage.search.records import RecordSearch
from stepwell.runs.storage.thread_rows import filter_labels
from stepwell.runs.to_json import as_text

# A name is labelled with each run of up to so many of its characters, so any part can be found.
_RUN = 3


class AssistantQuery(RecordSearch):
    table = "assistants"
    labels = LabelTable("assistant_labels", "assistant")

    def __init__(
        self, database: Database, permit: Permit, graph_id: str | None, name: str | None
    ) -> None:
        self._name = (name or "").casefold()
        super().__init__(database, permit, {"graph_id": graph_id})

    def wanted(self, owner: str, fields: Json) -> Wanted:
        if not (name := self._name):
            return wanted_of(owner, fields)
        starts = [*range(0, len(name) - _RUN, _RUN), max(0, len(name) - _RUN)]
        wanted = wanted_of(owner, fields | {"name": [name[at : at + _RUN] for at in starts]})
        return replace(wanted, is_exact=wanted.is_exact and len(name) <= _RUN)

    def passes(self, record: Any) -> bool:
        return self._name in record["name"].casefold() and super().passes(record)

    async def find(
        self, page: Page, shared: Sequence[Assistant]
    ) -> tuple[int, AsyncGenerator[Assistant]]:
        """The stored assistants, in one order with the shared ones, which have no row."""
        end, order = page.offset + page.limit, (page.sort_by, "assistant_id")
        rows = await self.first(end, page, *order)
        rows += [_columns(each) | {"found": each} for each in shared if self.passes(each)]
        rows.sort(key=lambda row: [row[name] for name in order], reverse=page.sort_order == "desc")
        rows = rows[page.offset : end]
        return len(rows), self._records(rows[: page.limit - page.spare])

    async def _records(self, rows: list[Row]) -> AsyncGenerator[Assistant]:
        for is_stored, some in groupby((row["found"] for row in rows), lambda k: type(k) is int):
            if is_stored:
                async with aclosing(self.read(list(some))) as found:
                    async for _, assistant in found:
                        yield assistant
            else:
                for shared in some:
                    yield shared.copy()


def _columns(assistant: Assistant) -> Json:
    return {
        "assistant_id": assistant["assistant_id"],
        "graph_id": assistant["graph_id"],
        # As bytes, since a name may hold a NUL.
        "name": assistant["name"].encode(errors="replace")[:MAX_NAME_BYTES],
        "created_at": assistant["created_at"],
        "updated_at": assistant["updated_at"],
    }


def _runs_in(name: str) -> object:
    if len(name) * _RUN > MOST_A_KEY:
        return UNKNOWN
    return [name[at : at + size] for size in range(1, _RUN + 1) for at in range(len(name))]


async def save_assistant(sql: Transaction, key: int, owner: str, assistant: Assistant) -> None:
    """Store the record in its row, which is there already."""
    stored = json.loads(record := as_text(assistant))
    await sql.update("assistants", key, record=record, **_columns(stored))
    fields = {"graph_id": stored["graph_id"], "metadata": stored["metadata"]}
    marks = labels_of(owner, fields | {"name": _runs_in(stored["name"].casefold())})
    marks |= filter_labels(owner, stored["metadata"])
    await sql.run("DELETE FROM assistant_labels WHERE assistant = ?", key)
    await sql.insert("assistant_labels (label, assistant)", [(mark, key) for mark in marks])


async def index_assistants(sql: Transaction) -> None:
    """For the assistants of format 1."""
    for row in await sql.all("SELECT id, owner FROM assistants"):
        record = await sql.value("SELECT record AS value FROM assistants WHERE id = ?", row["id"])
        await save_assistant(sql, row["id"], row["owner"], json.loads(record))
