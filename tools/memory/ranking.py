"""BM25 over blocks of passages. This loads numpy, so it is imported at the first search."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwell.tools.bm25 import Bm25, gain, rarity
from stepwell.tools.memory.passages import Passage
from stepwell.words import terms

Numbers = NDArray[np.intp]
Scores = NDArray[np.float32]

BLOCK_PASSAGES = 2**16
MOST_TERMS = 100
MOST_CANDIDATES = 500
START_LETTERS = 4
BM25 = Bm25(saturation=0.9, length_weight=0.4)
SHARPNESS = 1.4
"""Above 1, one good match counts for more than several weak ones in a row."""

FROM_BEFORE, FROM_AFTER = (0.6, 0.4, 0.2, 0.1), (0.4, 0.3, 0.15, 0.1)
"""The share that a passage gains of the scores one, two, three and four places away."""

_POSTING = np.dtype([("place", "<u2"), ("count", "u1")])


class IndexBlock(NamedTuple):
    """The index of at most `BLOCK_PASSAGES`, in the bytes that are stored."""

    lengths: bytes
    postings: Mapping[str, bytes]


def index_block(texts: Iterable[str]) -> IndexBlock:
    numbers: defaultdict[str, int] = defaultdict(itertools.count().__next__)
    found = [list(map(numbers.__getitem__, terms(text))) for text in texts]
    lengths = np.array([len(some) for some in found], "<u2")
    words = np.fromiter(itertools.chain.from_iterable(found), np.int64)
    places = np.repeat(np.arange(len(found)), lengths)
    start_of = [numbers[start] if (start := _start(term)) else -1 for term in list(numbers)]
    starts = np.array(start_of, np.int64)[words]
    pairs = np.concatenate([words, starts]) * BLOCK_PASSAGES + np.tile(places, 2)
    pairs, counts = np.unique(pairs[pairs >= 0], return_counts=True)
    postings = np.empty(len(pairs), _POSTING)
    postings["place"], postings["count"] = pairs % BLOCK_PASSAGES, np.minimum(counts, 255)
    edges = np.searchsorted(pairs, np.arange(len(numbers) + 1) * BLOCK_PASSAGES) * _POSTING.itemsize
    data, spans = postings.tobytes(), itertools.pairwise(edges.tolist())
    by_term = {term: data[a:b] for term, (a, b) in zip(numbers, spans, strict=True)}
    return IndexBlock(lengths.tobytes(), by_term)


def query_terms(query: str) -> list[str]:
    found = terms(query)
    return list(dict.fromkeys([*found, *filter(None, map(_start, found))]))[:MOST_TERMS]


def _start(term: str) -> str:
    """A word's first letters join what its stem keeps apart, as in "allergy" and "allergic"."""
    return f"{term[:START_LETTERS]}*" if len(term) >= START_LETTERS and term.isalpha() else ""


def score(wanted: Sequence[str], blocks: Sequence[IndexBlock], chosen: Numbers) -> Scores:
    """The scores of the chosen passages, numbered through the blocks. No other has any effect."""
    lengths = np.frombuffer(b"".join(block.lengths for block in blocks), "<u2")
    starts = np.cumsum([0, *(len(block.lengths) // 2 for block in blocks[:-1])])
    is_chosen = np.zeros(len(lengths), bool)
    is_chosen[chosen] = True
    is_all = len(chosen) == len(lengths)
    usual = max(float(lengths.take(chosen).mean()), 1)
    damping = BM25.damping(lengths.astype(np.float32), usual)
    scores = np.zeros(len(lengths), np.float32)
    for term in wanted:
        parts = [block.postings.get(term, b"") for block in blocks]
        found = np.frombuffer(b"".join(parts), _POSTING)
        places = np.repeat(starts, [len(part) // _POSTING.itemsize for part in parts])
        places += found["place"]
        holders = len(places) if is_all else np.count_nonzero(is_chosen.take(places))
        most, counts = rarity(int(holders), len(chosen)), found["count"].astype(np.float32)
        np.add.at(scores, places, gain(most, counts, damping.take(places)))
    return scores.take(chosen)


def best_in_context(scores: Scores, threads: Numbers, limit: int) -> Numbers:
    """An answer seldom repeats its question's words, so a passage gains from its neighbours."""
    reach, last = len(FROM_BEFORE), len(scores) - 1
    near = best(scores, MOST_CANDIDATES)[:, None] + np.arange(-reach, reach + 1)
    places = np.unique(near.clip(0, last))

    def score_at(gap: int) -> Scores:
        other = (places + gap).clip(0, last)
        is_near = (other == places + gap) & (threads[other] == threads[places])
        sharp: Scores = scores[other] ** SHARPNESS * is_near
        return sharp

    total = score_at(0)
    for gap, (before, after) in enumerate(zip(FROM_BEFORE, FROM_AFTER, strict=True), 1):
        total += np.maximum(before * score_at(-gap), after * score_at(gap))
    return places[best(total, limit)]


def best(scores: Scores, limit: int) -> Numbers:
    """The places of the highest scores above zero. Of two that are equal, the later is first."""
    least = np.partition(scores, -limit)[-limit] if len(scores) > limit else 0
    places = np.flatnonzero(scores >= least if least else scores > 0)
    return places[np.argsort(scores[places], kind="stable")[::-1][:limit]]


def search_among(passages: Sequence[Passage], query: str, limit: int) -> list[Passage]:
    """For one thread that has no stored index."""
    if not passages:
        return []
    texts = [passage.text for passage in passages]
    starts = range(0, len(texts), BLOCK_PASSAGES)
    blocks = [index_block(texts[start : start + BLOCK_PASSAGES]) for start in starts]
    everything = np.arange(len(texts))
    scores = score(query_terms(query), blocks, everything)
    return [passages[place] for place in best_in_context(scores, np.zeros_like(everything), limit)]
