"""A thread's row, and the labels that index its metadata."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import TypedDict

import orjson

from stepwell.runs.access.filters import Fact, facts
from stepwell.runs.access.gate import USERS, Permit
from stepwell.runs.errors import Conflict, NotFound
from stepwell.runs.matching import check_name
from stepwell.runs.records import Json, ThreadStatus, TtlStrategy, expiry, timestamp
from stepwell.runs.storage.database import Reader, Transaction
from stepwell.runs.storage.history import keep_latest
from stepwell.runs.storage.memory_rows import unindex
from stepwell.runs.streaming.signals import STOP, run_topic, thread_topic
from stepwell.runs.to_json import as_text, dumps


class ThreadRow(TypedDict):
    id: int
    project: int
    owner: str
    thread_id: str
    hidden: int
    status: ThreadStatus
    end_status: ThreadStatus  # The status whenever no run is under way.
    revision: int
    claim: str | None
    created_at: str
    updated_at: str
    state_updated_at: str
    ttl_minutes: float | None
    ttl_strategy: TtlStrategy
    expires_at: str | None
    metadata: str
    config: str
    interrupts: str
    error: str | None
    output: bytes | None
    user_key: str
    indexed_at: str  # The `state_updated_at` that the index of words has.
    labelled_at: str  # The same for the labels of its values.


def labels(owner: str, metadata: Mapping[str, object]) -> set[int]:
    """A 64-bit digest of each pair that has a scalar value."""
    pairs = (
        (key, int(value) if isinstance(value, float) and value.is_integer() else value)
        for key, value in metadata.items()
        if not isinstance(value, dict | list)
    )
    return {_digest(owner, *pair) for pair in pairs}


def fact_label(fact: Fact) -> int:
    """The label that a user's thread has if the fact is true of its metadata."""
    return _digest(USERS, fact.key, orjson.Fragment(fact.value), *["member"] * fact.is_member)


def _digest(*parts: object) -> int:
    return int.from_bytes(sha256(dumps(parts)).digest()[:8], signed=True)


def filter_labels(owner: str, metadata: Json) -> set[int]:
    return set(map(fact_label, facts(metadata))) if owner == USERS else set()


def _all_labels(owner: str, metadata: Json) -> set[int]:
    return labels(owner, metadata) | filter_labels(owner, metadata)


async def find_thread(
    sql: Reader, owner: str, thread_id: str, *, lock: bool = False
) -> ThreadRow | None:
    query = (
        "SELECT * FROM threads WHERE owner = ? AND thread_id = ? AND hidden = 0"
        f" AND {sql.project.sees}{sql.project.own_first}"
    )
    if lock and isinstance(sql, Transaction):
        return await _adopted(sql, await sql.one(f"{query} FOR UPDATE", owner, thread_id))
    return await sql.one(query, owner, thread_id)


async def _adopted(sql: Transaction, thread: ThreadRow | None) -> ThreadRow | None:
    """A thread of format 1 goes, with its runs and crons, to the first project that locks it."""
    key = sql.project.key
    if thread is None or thread["project"] not in sql.project.inherited:
        return thread
    query = "SELECT 1 FROM threads WHERE owner = ? AND thread_id = ? AND project = ?"
    if await sql.one(query, thread["owner"], thread["thread_id"], key):
        return thread
    await sql.update("threads", thread["id"], project=key)
    for table in ("runs", "crons"):
        await sql.run(f"UPDATE {table} SET project = ? WHERE thread = ?", key, thread["id"])
    return {**thread, "project": key}


async def get_thread(sql: Reader, owner: str, thread_id: str, *, lock: bool = False) -> ThreadRow:
    thread = await find_thread(sql, owner, thread_id, lock=lock)
    if thread is None:
        raise NotFound(f"There is no thread {thread_id!r}.")
    return thread


def is_permitted(permit: Permit, thread: ThreadRow) -> bool:
    return permit.user is None or permit.filter.admits(json.loads(thread["metadata"]))


async def permitted_thread(
    sql: Reader, permit: Permit, thread_id: str, *, lock: bool = False
) -> ThreadRow:
    """A thread that the permit does not cover is as good as missing.

    Whoever changes a thread asks with `lock`, so that its metadata cannot change in between.
    """
    thread = await find_thread(sql, permit.owner, thread_id, lock=lock)
    if thread is None or not is_permitted(permit, thread):
        raise NotFound(f"There is no thread {thread_id!r}.")
    return thread


async def lock_thread(sql: Transaction, thread: int) -> ThreadRow | None:
    """Whoever changes a thread's runs takes this lock first."""
    query = "SELECT * FROM threads WHERE id = ? FOR UPDATE"
    return await _adopted(sql, await sql.one(query, thread))


def check_not_busy(thread: ThreadRow) -> None:
    if thread["status"] == "busy":
        raise Conflict(f"Thread {thread['thread_id']} has a run under way: wait, or cancel it.")


async def add_thread(
    sql: Transaction,
    owner: str,
    thread_id: str,
    metadata: Json,
    ttl_minutes: float | None = None,
    ttl_strategy: TtlStrategy = "delete",
    *,
    hidden: bool = False,
) -> ThreadRow | None:
    """Return the new row, or None if the id is taken. A hidden thread serves one stateless run."""
    check_name("thread id", thread_id)
    if sql.project.inherited and not hidden and await find_thread(sql, owner, thread_id):
        return None
    if ttl_minutes is None and not hidden:
        ttl_minutes, ttl_strategy = sql.project.thread_ttl
    now = timestamp()
    thread = await sql.one(
        "INSERT INTO threads (project, owner, thread_id, hidden, status, end_status, revision,"
        " created_at, updated_at, state_updated_at, ttl_minutes, expires_at, metadata, config,"
        " interrupts, ttl_strategy)"
        " VALUES (?, ?, ?, ?, 'idle', 'idle', 0, ?, ?, ?, ?, ?, ?, '{}', '{}', ?)"
        " ON CONFLICT DO NOTHING RETURNING *",
        *(sql.project.key, owner, thread_id, int(hidden), now, now, now),
        *(ttl_minutes, expiry(ttl_minutes), as_text(metadata), ttl_strategy),
    )
    if thread is not None and not hidden:
        await _relabel(sql, thread, {}, metadata)
    return thread


async def merge_metadata(sql: Transaction, thread: ThreadRow, changes: Json) -> str:
    """Update the labels, and return the text that the caller must store as the metadata."""
    old = json.loads(thread["metadata"])
    if not thread["hidden"]:
        await _relabel(sql, thread, {key: old[key] for key in changes.keys() & old}, changes)
    return as_text(old | changes)


async def _relabel(sql: Transaction, thread: ThreadRow, old: Json, new: Json) -> None:
    before, after = _all_labels(thread["owner"], old), _all_labels(thread["owner"], new)
    for label in before - after:
        await sql.run("DELETE FROM labels WHERE label = ? AND thread = ?", label, thread["id"])
    rows = [(label, thread["id"]) for label in after - before]
    await sql.insert("labels (label, thread)", rows, "DO NOTHING")


async def prune_thread(sql: Transaction, thread: ThreadRow) -> None:
    """Delete all but the latest checkpoints of a locked thread that has no run under way."""
    # An earlier run's result is history too; joining it now gives the latest values.
    query = "UPDATE runs SET output = ? WHERE thread = ? AND output IS NOT NULL"
    await sql.run(query, thread["output"], thread["id"])
    await sql.update("threads", thread["id"], claim=None)
    await keep_latest(sql, thread["id"], [*filter(None, [thread["output"]])])


async def remove_thread(sql: Transaction, thread: ThreadRow) -> None:
    """Delete a locked thread, and leave its bulk to `finish_deletions`. Its run stops."""
    key = thread["id"]
    for run in await sql.all(
        "UPDATE runs SET stage = NULL, status = 'interrupted', worker = NULL, user_record = NULL"
        " WHERE thread = ? AND stage IS NOT NULL RETURNING id",
        key,
    ):
        sql.signal(run_topic(run["id"]))
        sql.signal(STOP)
    await sql.run("DELETE FROM crons WHERE thread = ?", key)
    await sql.insert("deletions (thread)", [(key,)], "DO NOTHING")
    await _relabel(sql, thread, json.loads(thread["metadata"]), {})
    await unindex(sql, thread)
    await sql.run("DELETE FROM threads WHERE id = ?", key)
    sql.signal(thread_topic(key))
