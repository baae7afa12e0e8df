"""Names that are near one which matched nothing."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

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
        self._by_length = defaultdict(list)
        for key in self._ranks:
            self._by_length[len(key)].append(key)

    def near(self, key: str) -> list[str]:
        """Keys that contain this one, then those that it may be a misspelling of."""
        return [*self._containing(key), *self._resembling(key)] if key else []

    def _containing(self, key: str) -> list[str]:
        # Chinese has no spaces. Elsewhere only whole words count: "eel" is not in "steelhead".
        pattern = re.escape(key if HAN.search(key) else f" {key} ")
        lines = self._lines
        return [
            lines[lines.rfind("\n", 0, hit.start()) : lines.find("\n", hit.end())].strip()
            for hit in islice(re.finditer(pattern, lines), MOST_KEYS)
        ]

    def _resembling(self, key: str) -> list[str]:
        edits = sum(len(key) >= length for length in (3, 7, 14))
        hits = [
            (distance, self._ranks[other], other)
            for length in range(len(key) - edits, len(key) + edits + 1)
            for other, distance, _ in process.extract(
                key,
                self._by_length.get(length, []),
                scorer=OSA.distance,
                score_cutoff=edits,
                limit=MOST_KEYS,
            )
        ]
        return [other for _, _, other in sorted(hits)[:MOST_KEYS]]


def species_vocabulary(index: Index) -> Vocabulary:
    """Loaded at the first miss, and again after a sync."""
    with _lock:
        if index.about.build not in _latest:
            _latest.clear()
            keys = index.rows("SELECT key FROM names ORDER BY rowid")
            _latest[index.about.build] = Vocabulary(key for (key,) in keys)
        return _latest[index.about.build]
