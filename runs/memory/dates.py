"""When a passage was said. A message has no time, but each checkpoint's id has one."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from stepwell.runs.errors import NotFound
from stepwell.runs.records import stored_time
from stepwell.runs.storage.checkpointer import Checkpointer
from stepwell.runs.storage.database import Reader, Row
from stepwell.tools.memory.passages import Passage, passages_of

MOST_READ_PASSAGES = 200_000
"""Each checkpoint that is looked at holds the whole thread. Past this, fewer are looked at."""

_UUID_EPOCH = datetime(1582, 10, 15, tzinfo=UTC)
_HOUR, _DAY = len("2000-01-01T00"), len("2000-01-01")


def passages_in(state: object) -> list[Passage]:
    messages = state.get("messages") if isinstance(state, dict) else None
    return passages_of(messages) if isinstance(messages, list | tuple) else []


async def dated(
    sql: Reader, thread: Row, passages: Sequence[Passage], start: int, since: str
) -> list[Passage]:
    """The passages from `start` on, each with the time of the first hour's end that had it.

    None of them was said before `since`.
    """
    marks = await _marks(sql, thread["id"], since, max(MOST_READ_PASSAGES // len(passages), 4))
    found: list[Passage] = []
    for time, checkpoint_id in marks[:-1]:
        held = await _passages_at(sql, thread["id"], checkpoint_id)
        # Said again, a passage is not the same one, so its place counts for more than its text.
        end, known = min(len(held), len(passages)), set(held[start:])
        while end > start and passages[end - 1] not in known:
            end -= 1
        found += [each._replace(said_at=time) for each in passages[start + len(found) : end]]
    time = marks[-1][0] if marks else thread["state_updated_at"]
    return found + [each._replace(said_at=time) for each in passages[start + len(found) :]]


async def _marks(sql: Reader, thread: int, since: str, most: int) -> list[tuple[str, str]]:
    """The time and the id of the last checkpoint of each hour, or of each day."""
    query = (
        "SELECT checkpoint_id FROM checkpoints"
        " WHERE thread = ? AND ns = '' AND checkpoint_id >= ? ORDER BY checkpoint_id"
    )
    ids = [row["checkpoint_id"] for row in await sql.all(query, thread, _first_id_at(since))]
    marks = [(time, each) for each in ids if (time := _time_of(each))]
    for chars in (_HOUR, _DAY):
        marks = list({time[:chars]: (time, each) for time, each in marks}.values())
        if len(marks) <= most:
            return marks
    return marks[:: -(len(marks) // most + 1)][::-1]


def _time_of(checkpoint_id: str) -> str:
    """LangGraph's ids are UUIDs of version 6, which begin with a count of 100 nanoseconds."""
    with suppress(ValueError):
        if (made := uuid.UUID(checkpoint_id)).version == 6:
            ticks = made.int >> 80 << 12 | made.int >> 64 & 0xFFF
            return stored_time(_UUID_EPOCH + timedelta(microseconds=ticks // 10))
    return ""


def _first_id_at(time: str) -> str:
    if not time:
        return ""
    ticks = (datetime.fromisoformat(time) - _UUID_EPOCH) // timedelta(microseconds=1) * 10
    return str(uuid.UUID(int=ticks >> 12 << 80))


async def _passages_at(sql: Reader, thread: int, checkpoint_id: str) -> list[Passage]:
    with suppress(NotFound):
        where = {"thread_id": "", "checkpoint_id": checkpoint_id}
        if saved := await Checkpointer(sql, thread).aget_tuple({"configurable": where}):
            return passages_in(saved.checkpoint["channel_values"])
    return []
