"""The stored form of a run's events. An entry of a row is one of:

    [name, JSON]
    [name, None, packed text]                   a large event
    [name, None, first, previous, edits]        one of a series, as changes to the previous one

`first` and `previous` are the numbers of events. The first of a series has no previous one: 0.
"""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import ormsgpack

from stepwell.runs.errors import NotFound
from stepwell.runs.storage.database import Reader
from stepwell.runs.storage.values.edits import apply_edits, edits_between
from stepwell.runs.storage.values.texts import LARGE_BYTES, Mentions, TextPacker, unpack_text

ROW_BYTES = 64 * 1024
PAGE_BYTES = 256 * 1024
"""A reader is given this much at a time, or one event if that is larger."""

_PAGE_ROWS = 16
_SERIES_BYTES = 4 * 2**20

Entry = tuple[str, bytes]
"""An event's name and JSON."""

K = TypeVar("K", bound=Hashable)


class Entries(NamedTuple):
    """Events that follow each other in a run's log. `last` numbers the last of them."""

    last: int
    entries: list[Entry]


class _Latest(NamedTuple):
    first: int
    number: int
    text: bytes


class _Series(Generic[K]):
    """The latest event of each series. Those that have rested longest make room."""

    def __init__(self) -> None:
        self._latest: dict[K, _Latest] = {}
        self._size = 0

    def pop(self, key: K, first: int) -> _Latest:
        latest = self._latest.pop(key, None) or _Latest(first, 0, b"")
        self._size -= len(latest.text)
        return latest

    def put(self, key: K, latest: _Latest) -> None:
        while self._size > _SERIES_BYTES:
            self.pop(next(iter(self._latest)), 0)
        self._latest[key] = latest
        self._size += len(latest.text)


def pack_plainly(name: str, data: bytes) -> bytes:
    return ormsgpack.packb((name, data))


class EventPacker:
    def __init__(self) -> None:
        self._texts: TextPacker | None = None
        self._series: _Series[Hashable] = _Series()
        self._packed_bytes = 0

    @property
    def waiting_bytes(self) -> int:
        """The size of all that was packed since the last `take`."""
        return self._packed_bytes + (self._texts.mentioned_bytes if self._texts else 0)

    def take(self) -> Mentions | None:
        self._packed_bytes = 0
        return self._texts.take() if self._texts else None

    def pack(self, number: int, name: str, data: bytes, series: Hashable = None) -> bytes:
        if series is not None:
            first, previous, text = self._series.pop(series, number)
            self._series.put(series, _Latest(first, number, data))
            entry = ormsgpack.packb((name, None, first, previous, edits_between(text, data)))
        elif len(data) <= LARGE_BYTES:
            entry = pack_plainly(name, data)
        else:
            self._texts = self._texts or TextPacker()
            entry = ormsgpack.packb((name, None, self._texts.pack(data)))
        self._packed_bytes += len(entry)
        return entry


def rows_of(entries: Sequence[bytes], last: int) -> Iterator[tuple[int, bytes]]:
    """Packed entries as rows of a bounded size, each with the number of its last event."""
    start = size = 0
    for end, entry in enumerate(entries, 1):
        size += len(entry)
        if size >= ROW_BYTES or end == len(entries):
            row = ormsgpack.packb([ormsgpack.Fragment(each) for each in entries[start:end]])
            yield last - len(entries) + end, row
            start, size = end, 0


class _StoredEntries:
    """Walks a log's entries as they are stored."""

    def __init__(self, sql: Reader, run: int, after: int) -> None:
        self.after = after
        self._sql = sql
        self._run = run
        self._ahead: deque[tuple[int, list[Any]]] = deque()
        self._has_more = True

    async def next(self) -> tuple[int, list[Any]] | None:
        if not self._ahead and self._has_more:
            await self._read()
        if not self._ahead:
            return None
        self.after, entry = self._ahead.popleft()
        return self.after, entry

    async def _read(self) -> None:
        # Format 1 put no bound on a row, so a large one is read by itself.
        rows = await self._sql.all(
            "SELECT last, CASE WHEN length(data) <= ? THEN data END AS data FROM events"
            " WHERE run = ? AND last > ? ORDER BY last LIMIT ?",
            *(2 * ROW_BYTES, self._run, self.after, _PAGE_ROWS),
        )
        self._has_more = len(rows) == _PAGE_ROWS
        for row in rows:
            if row["data"] is None and self._ahead:
                self._has_more = True
                return
            query = "SELECT data AS value FROM events WHERE run = ? AND last = ?"
            data = row["data"] or await self._sql.value(query, self._run, row["last"])
            entries = ormsgpack.unpackb(data) if data else []
            numbered = enumerate(entries, row["last"] - len(entries) + 1)
            self._ahead.extend(each for each in numbered if each[0] > self.after)


class LogReader:
    """Reads a run's log, a page at a time."""

    def __init__(self, sql: Reader, run: int) -> None:
        self._sql = sql
        self._run = run
        self._thread: int | None = None
        self._series: _Series[int] = _Series()
        self._walk: _StoredEntries | None = None

    def is_under_way(self, after: int) -> bool:
        """Whether the last page ended here, before the end of the log."""
        return self._walk is not None and self._walk.after == after

    async def page(self, after: int) -> Entries:
        """The next events. They stop short of any that has expired meanwhile."""
        if self._walk is None or not self.is_under_way(after):
            self._walk = _StoredEntries(self._sql, self._run, after)
        entries: list[Entry] = []
        size = 0
        while size < PAGE_BYTES:
            found = await self._walk.next()
            data = await self._text(*found) if found and found[0] == after + 1 else None
            if found is None or data is None:
                self._walk = None
                break
            entries.append((found[1][0], data))
            after, size = after + 1, size + len(data)
        return Entries(after, entries)

    async def _text(self, number: int, entry: list[Any]) -> bytes | None:
        match entry:
            case [_, None, packed]:
                return await self._unpack(packed)
            case [_, None, first, previous, edits]:
                latest = await self._reach(self._series.pop(first, first), previous)
                if latest.number != previous:
                    return None
                text = apply_edits(latest.text, edits)
                self._series.put(first, _Latest(first, number, text))
                return text
        data: bytes = entry[1]
        return data

    async def _unpack(self, packed: bytes) -> bytes | None:
        query = "SELECT thread AS value FROM runs WHERE id = ?"
        self._thread = self._thread or await self._sql.value(query, self._run)
        try:
            return await unpack_text(self._sql, self._thread or 0, packed)
        except NotFound:
            return None

    async def _reach(self, latest: _Latest, wanted: int) -> _Latest:
        """Bring a series up to an event, for a reader that joins it half-way."""
        walk = _StoredEntries(self._sql, self._run, max(latest.number, latest.first - 1))
        while latest.number < wanted and (found := await walk.next()):
            number, entry = found
            if entry[2:4] == [latest.first, latest.number]:
                latest = _Latest(latest.first, number, apply_edits(latest.text, entry[4]))
        return latest
