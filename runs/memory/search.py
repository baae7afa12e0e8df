"""Bringing the index up to date, and finding passages in it."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from stepwell.runs.access.gate import Permit
from stepwell.runs.errors import Unavailable
from stepwell.runs.memory import spans
from stepwell.runs.memory.segments import LAYOUT, Overtaken, Segment, read_blocks, segments_of
from stepwell.runs.storage import thread_search
from stepwell.runs.storage.database import Database, Reader, Row
from stepwell.runs.storage.memory_rows import NOBODY
from stepwell.runs.storage.thread_rows import is_permitted
from stepwell.tools.memory import ranking
from stepwell.tools.memory.passages import Passage
from stepwell.tools.memory.ranking import Numbers, Scores

MOST_TRIES = 8


class FoundPassage(NamedTuple):
    thread: Row
    passage: Passage


class Asker(NamedTuple):
    """A running thread with its own passages, and the user whose other threads it may reach."""

    thread: int
    passages: Sequence[Passage] | None
    user_key: str
    permit: Permit


@dataclass(frozen=True)
class Scored:
    """A score for each passage, in the order of the threads and of the passages in each."""

    scores: Scores
    threads: Numbers
    span_ids: Numbers
    span_starts: Numbers


async def for_run(database: Database, asker: Asker, query: str, limit: int) -> list[Passage]:
    def may_see(thread: Row) -> bool:
        is_theirs = thread["user_key"] == asker.user_key != NOBODY
        return thread["id"] == asker.thread or (is_theirs and is_permitted(asker.permit, thread))

    terms = ranking.query_terms(query)
    found = await _retrying(partial(_best_passages, database, asker, terms, limit))
    return [passage for thread, passage in found if may_see(thread)]


async def by_thread(
    database: Database, permit: Permit, terms: Sequence[str], limit: int
) -> list[FoundPassage]:
    """The best passage of each of the best threads that the permit covers."""
    found = await _retrying(partial(_best_threads, database, permit, terms, limit))
    return [each for each in found if is_permitted(permit, each.thread)]


async def _retrying(search: Callable[[], Awaitable[list[FoundPassage]]]) -> list[FoundPassage]:
    for _ in range(MOST_TRIES):
        with suppress(Overtaken):
            return await search()
    raise Unavailable("The index of messages keeps changing: try again.")


async def _best_passages(
    database: Database, asker: Asker, terms: Sequence[str], limit: int
) -> list[FoundPassage]:
    sql, key = database.reader, asker.thread
    if (thread := await sql.one("SELECT * FROM threads WHERE id = ?", key)) is None:
        return []
    if asker.passages is None:
        await _follow(spans.follow_stored(database, ("id = ?", [key])))
    else:
        await _follow(spans.follow_running(database, thread, asker.passages))
    whole: list[Segment] = []
    if asker.user_key != NOBODY:
        theirs = f"owner = ? AND user_key = ? AND {sql.project.sees}"
        whose: list[object] = [asker.permit.owner, asker.user_key]
        # Spelt out, so that the database uses its index of users' changed threads.
        others = f"{theirs} AND user_key <> '' AND id <> ?", [*whose, key]
        await _follow(spans.follow_stored(database, others))
        whole = await segments_of(database, (theirs, whose), (theirs, whose))
    shared: list[Segment] = []
    if not thread["user_key"] == asker.user_key != NOBODY:
        holding = "id IN (SELECT segment FROM spans WHERE thread = ?)"
        shared = await segments_of(database, ("thread = ?", [key]), (holding, [key]))
    if not (scored := await _score(sql, terms, whole, shared, [key])):
        return []
    places = ranking.best_in_context(scored.scores, scored.threads, limit)
    return await _fetch(sql, scored, places)


async def _best_threads(
    database: Database, permit: Permit, terms: Sequence[str], limit: int
) -> list[FoundPassage]:
    sql = database.reader
    test, values = await thread_search.where(sql, permit, None, None, needs_all=True)
    await _follow(spans.follow_stored(database, (test, values)))
    users = f"user_key IN (SELECT user_key FROM threads WHERE {test})"
    reach = f"owner = ? AND {sql.project.sees} AND {users}", [permit.owner, *values]
    segments = await segments_of(database, reach, reach)
    threads = await database.scanner.all(f"SELECT id FROM threads WHERE {test}", *values)
    if not (scored := await _score(sql, terms, [], segments, [row["id"] for row in threads])):
        return []
    places = ranking.best(scored.scores, len(scored.scores))
    firsts = np.unique(scored.threads[places], return_index=True)[1]
    return await _fetch(sql, scored, places[np.sort(firsts)[:limit]])


async def _follow(work: Awaitable[bool]) -> None:
    if not await work:
        raise Overtaken


async def _score(
    sql: Reader,
    terms: Sequence[str],
    whole: list[Segment],
    shared: list[Segment],
    threads: list[int],
) -> Scored | None:
    """Of the `shared` segments, only the passages of `threads` count."""
    segments = whole + shared
    layout = np.frombuffer(b"".join(segment.layout for segment in segments), LAYOUT)
    counts = layout["count"].astype(np.intp)
    counted = np.isin(layout["thread"], threads)
    counted[: sum(len(segment.layout) for segment in whole) // LAYOUT.itemsize] = True
    order = np.lexsort((layout["start"], layout["thread"]))
    if not len(order := order[counted[order]]):
        return None
    old_starts, counts = (np.cumsum(counts) - counts)[order], counts[order]
    starts = np.cumsum(counts) - counts
    chosen = np.repeat(old_starts - starts, counts) + np.arange(counts.sum())
    scores = ranking.score(terms, await read_blocks(sql, segments, terms), chosen)
    return Scored(scores, np.repeat(layout["thread"][order], counts), layout["id"][order], starts)


async def _fetch(sql: Reader, scored: Scored, places: Numbers) -> list[FoundPassage]:
    """With each thread's row as it is now. What has been deleted meanwhile is left out."""
    if not len(places):
        return []
    holders = np.searchsorted(scored.span_starts, places, "right") - 1
    ids, offsets = scored.span_ids[holders].tolist(), places - scored.span_starts[holders]
    query = "SELECT id, thread, data FROM spans WHERE id IN ?"
    held = {row["id"]: row for row in await sql.all(query, list(set(ids)))}
    query = "SELECT id, thread_id, user_key, metadata FROM threads WHERE id IN ?"
    keys = np.unique(scored.threads[places]).tolist()
    threads = {row["id"]: row for row in await sql.all(f"{query} AND {sql.project.sees}", keys)}
    texts = {key: spans.unpack_span(row["data"]) for key, row in held.items()}
    return [
        FoundPassage(threads[held[key]["thread"]], Passage(*texts[key][offset]))
        for key, offset in zip(ids, offsets, strict=True)
        if key in held and held[key]["thread"] in threads
    ]
