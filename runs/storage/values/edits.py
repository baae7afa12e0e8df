"""A text as changes to an earlier one, for a message that is sent again whenever it grows."""

from bisect import bisect_left
from collections.abc import Sequence

Edit = bytes | Sequence[int]
"""New bytes, or the start and end of a stretch of the earlier text."""

_MAX_PLACES = 8
_SKIP, _ANCHOR = 8, 24


def edits_between(old: bytes, new: bytes) -> list[Edit]:
    """Short if the text has only grown, in a few places. Always exact."""
    edits: list[Edit] = []
    source = target = 0
    for _ in range(_MAX_PLACES):
        same = _shared_length(memoryview(old)[source:], new, target)
        edits.append((source, source + same))
        source, target = source + same + _SKIP, target + same
        anchor = old[source : source + _ANCHOR]
        if not anchor or (found := new.find(anchor, target)) < 0:
            source += _ANCHOR
            anchor = old[source : source + _ANCHOR]
            if not anchor or (found := new.find(anchor, target)) < 0:
                break
        edits.append(new[target:found])
        target = found
    return [*edits, new[target:]]


def _shared_length(old: memoryview, new: bytes, start: int) -> int:
    return bisect_left(range(len(old)), True, key=lambda n: not new.startswith(old[: n + 1], start))


def apply_edits(old: bytes, edits: Sequence[Edit]) -> bytes:
    return b"".join(edit if isinstance(edit, bytes) else old[edit[0] : edit[1]] for edit in edits)
