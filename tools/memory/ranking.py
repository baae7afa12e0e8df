"""BM25 over blocks of passages. This loads numpy, so it is imported at the first search."""

import math
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwell.tools.memory.passages import Passage
from stepwell.words import terms

Numbers = NDArray[np.intp]
Scores = NDArray[np.float64]

BLOCK_PASSAGES = 2**16
MOST_TERMS = 100
START_LETTERS = 4
SATURATION, LENGTH_WEIGHT = 0.9, 0.4
SHARPNESS = 1.4
"""Above 1, one good match counts for more than several weak ones in a row."""

FROM_BEFORE, FROM_AFTER = (0.6, 0.4, 0.2, 0.1), (0.4, 0.3, 0.15, 0.1)
"""The share that a passage gains of the scores one, two, three and four places away."""

_POSTING = np.dtype([("place", "<u2"), ("count", "u1")])
_pack_posting = struct.Struct("<HB").pack


class IndexBlock(NamedTuple):
    """The index of at most `BLOCK_PASSAGES`, in the bytes that are stored."""

    lengths: bytes
    postings: Mapping[str, bytes]


def index_block(texts: Iterable[str]) -> IndexBlock:
    postings: defaultdict[str, list[bytes]] = defaultdict(list)
    lengths = []
    for place, text in enumerate(texts):
        found = _with_starts(terms(text))
        lengths.append(len(found))
        for term, count in Counter(found).items():
            postings[term].append(_pack_posting(place, min(count, 255)))
    joined = {term: b"".join(some) for term, some in postings.items()}
    return IndexBlock(np.array(lengths, "<u2").tobytes(), joined)


def query_terms(query: str) -> list[str]:
    return list(dict.fromkeys(_with_starts(terms(query))))[:MOST_TERMS]


def _with_starts(found: list[str]) -> list[str]:
    """A word's first letters join what its stem keeps apart, as in "allergy" and "allergic"."""
    words = (term for term in found if len(term) >= START_LETTERS and term.isalpha())
    return found + [f"{word[:START_LETTERS]}*" for word in words]


def score(wanted: Sequence[str], blocks: Sequence[IndexBlock], chosen: Numbers) -> Scores:
    """The scores of the chosen passages, numbered through the blocks. No other has any effect."""
    lengths = np.frombuffer(b"".join(block.lengths for block in blocks), "<u2")
    starts = np.cumsum([0, *(len(block.lengths) // 2 for block in blocks[:-1])])
    is_chosen = np.zeros(len(lengths), bool)
    is_chosen[chosen] = True
    usual = max(float(lengths[chosen].mean()), 1)
    damping = SATURATION * (1 - LENGTH_WEIGHT) + lengths * (SATURATION * LENGTH_WEIGHT / usual)
    scores = np.zeros(len(lengths))
    for term in wanted:
        parts = [block.postings.get(term, b"") for block in blocks]
        found = np.frombuffer(b"".join(parts), _POSTING)
        places = found["place"] + np.repeat(starts, [len(p) // _POSTING.itemsize for p in parts])
        holders = np.count_nonzero(is_chosen[places])
        rarity = math.log(1 + (len(chosen) - holders + 0.5) / (holders + 0.5))
        counts = found["count"].astype(float)
        scores[places] += rarity * counts / (counts + damping[places])
    return scores[chosen]


def spread(scores: Scores, threads: Numbers) -> Scores:
    """An answer seldom repeats its question's words, so a passage gains from its neighbours."""
    scores = scores**SHARPNESS
    total = scores.copy()
    for gap, (before, after) in enumerate(zip(FROM_BEFORE, FROM_AFTER, strict=True), 1):
        is_near = threads[gap:] == threads[:-gap]
        gain = np.zeros(len(scores))
        gain[gap:] = before * scores[:-gap] * is_near
        gain[:-gap] = np.maximum(gain[:-gap], after * scores[gap:] * is_near)
        total += gain
    return total


def best(scores: Scores, limit: int) -> Numbers:
    """The places of the highest scores above zero. Of two that are equal, the later is first."""
    places = np.flatnonzero(scores)
    if len(places) > limit:
        places = places[scores[places] >= np.partition(scores[places], -limit)[-limit]]
    return places[np.argsort(scores[places], kind="stable")[::-1][:limit]]


def search_among(passages: Sequence[Passage], query: str, limit: int) -> list[Passage]:
    """For one thread that has no stored index."""
    if not passages:
        return []
    texts = [passage.text for passage in passages]
    starts = range(0, len(texts), BLOCK_PASSAGES)
    blocks = [index_block(texts[start : start + BLOCK_PASSAGES]) for start in starts]
    everything = np.arange(len(texts))
    scores = spread(score(query_terms(query), blocks, everything), np.zeros_like(everything))
    return [passages[place] for place in best(scores, limit)]
