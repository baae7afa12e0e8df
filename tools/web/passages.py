"""The passages of a long text that bear on a query, each with what it needs to be understood."""

import heapq
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stepwell.tools.bm25 import Bm25, gain, rarity
from stepwell.tools.shapes import size_of
from stepwell.words import terms

PASSAGE_SIZE = 450
LONGEST_LABEL = 400
MOST_RANKED = 100
WEAKEST_SHARE = 0.22
"""A passage that adds less than this share of the best is left out, though there is room."""
REPEAT_SHARE = 0.8
"""What a word is still worth once a chosen passage has it, so that each word gets its turn."""
APART_SHARE = 0.7
"""What a word is worth outside the sentence that has the most of the query's words."""
BM25 = Bm25(saturation=0.5, length_weight=0.3)
"""The saturation is low, as one more of the query's words says more than the same word again."""

Span = tuple[int, int]

_HEADING = re.compile(r"\[?(#{1,6}) |\[[Pp]age \d+\]$")
_RULE = re.compile(r"[|\s:-]*")
_FIGURE = re.compile(r"\W*+\d[\d\W]*+")
_TARGET = re.compile(r"\]\(https?://\S{0,4000}\)")
# Half of an address would lead somewhere else, and half of a figure is another figure.
_PIECE = re.compile(
    r"\[[^\[\]\n]{0,300}\]\(https?://[^\s\[\]]{0,4000}\)|https?://[!-~]{1,4000}|[\w.,%-]{1,40}|\s+|.",
    re.A,
)
_SENTENCE_END = re.compile(r"(?:(?:[.!?][\"”)]?|</sup>)\s+(?=[A-Z“\"])|[。！？；][”」）]?)")


@dataclass(frozen=True)
class Excerpt:
    start: int
    end: int
    headings: tuple[Span, ...]
    header: Span | None
    """Of the table that it is part of."""

    @property
    def labels(self) -> tuple[Span, ...]:
        return (*self.headings, self.header) if self.header else self.headings


def weight_of(text: str) -> int:
    """Its size in a result, where a Chinese character costs as much as two letters."""
    return size_of(text) + (len(text.encode(errors="replace")) - len(text)) // 2


def passages_on(text: str, query: str, room: int, offset: int = 0) -> str:
    """The best that fit, in the text's order, each after its offset. Empty if none matches."""
    passages = [each for each in _split(text, min(PASSAGE_SIZE, room // 6)) if each.end > offset]
    chosen: list[Excerpt] = []
    for at in _best_first(_scores(text, passages, query)):
        # The answer often follows the passage that has the question's words.
        is_bare = (passages[at].start, passages[at].end) in passages[at].headings
        ahead = 2 if is_bare or not (chosen or passages[at].header) else 1
        for passage in passages[at : at + ahead]:
            if passage not in chosen and weight_of(_written(text, [*chosen, passage])) <= room:
                chosen.append(passage)
    return _written(text, chosen)


def _best_first(scores: Sequence[dict[str, float]]) -> Iterator[int]:
    uses = Counter[str]()

    def worth(at: int) -> float:
        return sum(score * REPEAT_SHARE ** uses[term] for term, score in scores[at].items())

    waiting = heapq.nlargest(MOST_RANKED, range(len(scores)), key=worth)
    floor = worth(waiting[0]) * WEAKEST_SHARE if waiting else 0
    while waiting and worth(best := max(waiting, key=worth)) > floor:
        yield best
        waiting.remove(best)
        uses.update(scores[best].keys())


def _scores(text: str, passages: Sequence[Excerpt], query: str) -> list[dict[str, float]]:
    """BM25, by term. The words of a passage's labels count too, for less than its own."""
    wanted = set(terms(query))
    labels = {span for passage in passages for span in passage.labels}
    in_label = {span: wanted.intersection(_terms_at(text, *span)) for span in labels}
    counts: list[tuple[Counter[str], set[str], int, set[str]]] = []
    for passage in passages:
        lines = _TARGET.sub(" ", text[passage.start : passage.end]).split("\n")
        sentences = [terms(each) for line in lines for each in _SENTENCE_END.split(line)]
        own = [term for sentence in sentences for term in sentence]
        together = max(map(wanted.intersection, sentences), key=len)
        above = set[str]().union(*(in_label[span] for span in passage.labels))
        counts.append((Counter(filter(wanted.__contains__, own)), above, len(own), together))
    spread = Counter(term for own, above, *_ in counts for term in {*own, *above})
    most = {term: rarity(holders, len(counts)) for term, holders in spread.items()}
    usual = max(sum(length for _, _, length, _ in counts) / max(len(counts), 1), 1)

    def score(own: Counter[str], above: set[str], length: int, near: set[str]) -> dict[str, float]:
        found = {term: own[term] + 0.7 * (term in above) for term in sorted({*own, *above})}
        damping = BM25.damping(length, usual)
        shares = dict.fromkeys(own.keys() - near - above, APART_SHARE)
        return {t: gain(shares.get(t, 1) * most[t], n, damping) for t, n in found.items()}

    return [score(*each) for each in counts]


def _terms_at(text: str, start: int, end: int) -> list[str]:
    return terms(_TARGET.sub(" ", text[start:end]))


def _split(text: str, size: int) -> Iterator[Excerpt]:
    """Sentences and rows are joined up to `size`, but never across a heading or a table's edge."""
    start = end = used = 0
    labels: tuple[tuple[Span, ...], Span | None] = ((), None)
    for line in _lines(text):
        for first, last, weight in _sentences(text, line, size):
            if used and (used + weight > size or labels != (line.headings, line.header)):
                yield Excerpt(start, end, *labels)
                used = 0
            start, end, used = start if used else first, last, used + weight
            labels = line.headings, line.header
    if used:
        yield Excerpt(start, end, *labels)


def _lines(text: str) -> Iterator[Excerpt]:
    levels: dict[int, Span] = {}
    is_code = False
    for (start, end), header in _rows(text):
        is_code ^= text.count("```", start, end) == 1
        may_head = end - start <= LONGEST_LABEL and not is_code
        if may_head and (heading := _HEADING.match(text, start, end)):
            level = len(heading[1] or "")
            levels = {n: span for n, span in levels.items() if n < level} | {level: (start, end)}
        yield Excerpt(start, end, tuple(levels.values())[-2:], header)


def _rows(text: str) -> Iterator[tuple[Span, Span | None]]:
    """Each line, with its table's header if it is a row."""
    header: Span | None = None
    is_named = False
    above = deque[Span](maxlen=2)
    for line in re.finditer(r"\S[^\n]*", text):
        start, end = line.span()
        if line[0].count("|") < 2:
            if not _is_figures(line[0]):
                header, is_named = None, False
            elif not header and above and above[-1][1] - above[0][0] <= LONGEST_LABEL:
                header = above[0][0], above[-1][1]
        elif not is_named:
            # A row of one cell is a caption, and the columns' names follow it.
            first = header[0] if header else start
            is_long = end - first > LONGEST_LABEL
            header = (header or (start, start)) if is_long else (first, end)
            is_named = is_long or sum(not _RULE.fullmatch(c) for c in line[0].split("|")) > 1
        above.append((start, end))
        yield (start, end), header


def _is_figures(line: str) -> bool:
    """Only its figures mark a row in a PDF. The lines above the first such row name the columns."""
    cells = line.split() if len(line) <= LONGEST_LABEL else []
    figures = sum(bool(_FIGURE.fullmatch(cell)) for cell in cells)
    return figures >= max(2, len(cells) / 2)


def _sentences(text: str, line: Excerpt, size: int) -> Iterator[tuple[int, int, int]]:
    """With their weights. A row or a sentence is cut only where it is far too long."""
    start, end = line.start, line.end
    if (weight := weight_of(text[start:end])) <= size * (3 if line.header else 1):
        yield start, end, weight
        return
    stops = {stop.end() for stop in _SENTENCE_END.finditer(text, start, end)}
    used = 0
    for piece in _PIECE.finditer(text, start, end):
        used += len(piece[0]) if piece[0].isascii() else 2 * len(piece[0])
        if used >= 2 * size or piece.end() in stops or piece.end() == end:
            yield start, piece.end(), used
            start, used = piece.end(), 0


def _written(text: str, passages: Sequence[Excerpt]) -> str:
    parts: list[str] = []
    last: Excerpt | None = None
    for passage in sorted(passages, key=lambda each: each.start):
        if last and passage.start - last.end <= 4 and not text[last.end : passage.start].strip():
            parts.append(text[last.end : passage.end])
        else:
            new = (span for span in passage.labels if not last or span not in last.labels)
            above = (text[a : min(b, passage.start)].strip() for a, b in new)
            parts += [f"\n\n[offset {passage.start}]\n", *(f"{each}\n" for each in above if each)]
            parts.append(text[passage.start : passage.end])
        last = passage
    return "".join(parts).strip()
