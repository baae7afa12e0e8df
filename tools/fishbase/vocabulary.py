"""Names that are near one which matched nothing."""

import threading
from collections import defaultdict
from collections.abc import Iterable

from rapidfuzz import process
from rapidfuzz.distance import OSA

from stepwell.tools.fishbase.index import Index
from stepwell.tools.fishbase.spelling import HAN

MOST_KEYS = 30

_lock = threading.Lock()
_latest: dict[str, "Vocabulary"] = {}


class Vocabulary:
    """Search keys, best-known first."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._ranks = {key: rank for rank, key in enumerate(dict.fromkeys(keys))}
        self._lines = "".join(f"\n {key} " for key in self._ranks) + "\n"
        self._shelves = defaultdict(list)
        for key in self._ranks:
            for anchor in _anchors(key, len(key)):
                self._shelves[len(key), anchor].append(key)

    def near(self, key: str) -> list[str]:
        """Keys that contain this one, then those that it may be a misspelling of."""
        return [*self._containing(key), *self._resembling(key)] if key else []

    def _containing(self, key: str) -> list[str]:
        # Chinese has no spaces. Elsewhere only whole words count: "eel" is not in "steelhead".
        part = key if HAN.search(key) else f" {key} "
        lines, end = self._lines, 0
        found: list[str] = []
        while len(found) < MOST_KEYS and (hit := lines.find(part, end)) >= 0:
            end = lines.find("\n", hit)
            found.append(lines[lines.rfind("\n", 0, hit) : end].strip())
        return found

    def _resembling(self, key: str) -> list[str]:
        edits = sum(len(key) >= length for length in (3, 7, 14))
        hits = {
            (distance, self._ranks[other], other)
            for length in range(len(key) - edits, len(key) + edits + 1)
            for anchor in _anchors(key, length)
            for other, distance, _ in process.extract(
                key,
                self._shelves.get((length, anchor), []),
                scorer=OSA.distance,
                score_cutoff=edits,
                limit=MOST_KEYS,
            )
        }
        return [other for _, _, other in sorted(hits)[:MOST_KEYS]]


def _anchors(key: str, length: int) -> tuple[str, ...]:
    """The pieces of which a misspelling keeps one, so that most long keys need no comparing."""
    if length < 10:
        return ("",)
    return f"^{key[:3]}", f"{key[-3:]}$", key.rpartition(" ")[2][:3]


def species_vocabulary(index: Index) -> Vocabulary:
    """Loaded at the first miss, and again after a sync."""
    with _lock:
        if index.about.build not in _latest:
            _latest.clear()
            keys = index.column("SELECT key FROM names ORDER BY rowid")
            _latest[index.about.build] = Vocabulary(keys)
        return _latest[index.about.build]
