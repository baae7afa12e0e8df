"""The passages of a long text that bear on a query, each with what it needs to be understood."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stepwell.tools.shapes import size_of
from stepwell.words import terms

PASSAGE_SIZE = 500
LONGEST_LABEL = 300
MOST_RANKED = 200
WEAKEST_SHARE = 0.3
"""A passage that scores less than this share of the best is left out, though there is room."""

_HEADING = re.compile(r"(#{1,6}) |\[?(#{1,6}) |\[[Pp]age \d+\]$")
_RULE = re.compile(r"[|\s:-]+")
_TARGET = re.compile(r"\]\(https?://\S*\)")
# A link is one piece, since half of an address would lead somewhere else.
_PIECE = re.compile(
    r"\[[^\[\]\n]{0,300}\]\(https?://\S*\)|https?://[!-~]{1,2000}|[\w.,%-]{1,40}|\s+|.", re.A
)
_SENTENCE_END = re.compile(r"(?:[.!?;]\s+|[。！？；][”」）]?)\Z")


@dataclass(frozen=True)
class Passage:
    start: int
    end: int
    labels: tuple[tuple[int, int], ...]
    """Where the headings above it stand, and the header of its table."""


def weight_of(text: str) -> int:
    """Its size in a result, where a Chinese character costs as much as two letters."""
    return size_of(text) + (len(text.encode(errors="replace")) - len(text)) // 2


def passages_on(text: str, query: str, room: int, offset: int = 0) -> str:
    """The best that fit, in the text's order, each after its offset. Empty if none matches."""
    passages = [each for each in _split(text, min(PASSAGE_SIZE, room // 2)) if each.end > offset]
    scores = _scores(text, passages, query)
    floor = max(scores, default=0) * WEAKEST_SHARE
    ranked = sorted(
        (at for at, score in enumerate(scores) if score > floor), key=lambda at: -scores[at]
    )
    # What follows the best passage often holds the answer, without repeating the question's words.
    beside = [at for best in ranked[:1] for at in (best + 1, best - 1) if 0 <= at < len(passages)]
    chosen: list[Passage] = []
    for at in dict.fromkeys([*ranked[:3], *beside[:1], *ranked[3:MOST_RANKED], *beside]):
        if weight_of(_written(text, [*chosen, passages[at]])) <= room or not chosen:
            chosen.append(passages[at])
    return _written(text, chosen)


def _scores(text: str, passages: Sequence[Passage], query: str) -> list[float]:
    """BM25. The words of a passage's headings count too, for less than its own."""
    wanted = set(terms(query))
    labels = {span for passage in passages for span in passage.labels}
    in_label = {span: wanted.intersection(_terms_at(text, *span)) for span in labels}
    counts: list[tuple[Counter[str], set[str], int]] = []
    for passage in passages:
        own = _terms_at(text, passage.start, passage.end)
        above = set[str]().union(*(in_label[span] for span in passage.labels))
        counts.append((Counter(filter(wanted.__contains__, own)), above, len(own)))
    spread = Counter(term for own, above, _ in counts for term in {*own, *above})
    rarity = {t: math.log(1 + (len(counts) - n + 0.5) / (n + 0.5)) for t, n in spread.items()}
    usual = max(sum(length for _, _, length in counts) / max(len(counts), 1), 1)

    def score(own: Counter[str], above: set[str], length: int) -> float:
        found = {term: own[term] + 0.7 * (term in above) for term in {*own, *above}}
        damping = 0.9 * (0.6 + 0.4 * length / usual)
        return sum(rarity[term] * n / (n + damping) for term, n in sorted(found.items()))

    return [score(*each) for each in counts]


def _terms_at(text: str, start: int, end: int) -> list[str]:
    return terms(_TARGET.sub(" ", text[start:end]))


def _split(text: str, size: int) -> Iterator[Passage]:
    """Lines are joined up to `size`, but never across a heading or the edge of a table."""
    held: Passage | None = None
    used = 0
    for line in _lines(text):
        for start, end in _sentences(text, line.start, line.end, size):
            weight = weight_of(text[start:end])
            if held and held.labels == line.labels and used + weight <= size:
                held, used = Passage(held.start, end, held.labels), used + weight
                continue
            if held:
                yield held
            held, used = Passage(start, end, line.labels), weight
    if held:
        yield held


def _lines(text: str) -> Iterator[Passage]:
    headings: dict[int, tuple[int, int]] = {}
    header: tuple[tuple[int, int], ...] = ()
    for line in re.finditer(r"\S[^\n]*", text):
        is_row, is_short = line[0].count("|") > 1, len(line[0]) <= LONGEST_LABEL
        if not is_row:
            header = ()
        elif not header:
            header = (line.span() if is_short else (line.start(), line.start()),)
        if is_short and (heading := _HEADING.match(line[0])):
            level = len(heading[1] or heading[2] or "")
            headings = {n: span for n, span in headings.items() if n < level} | {level: line.span()}
        if not (is_row and _RULE.fullmatch(line[0])):
            yield Passage(*line.span(), (*list(headings.values())[-2:], *header))


def _sentences(text: str, start: int, end: int, size: int) -> Iterator[tuple[int, int]]:
    """A long line in sentences, and a long sentence in words. A row of a table may be longer."""
    if weight_of(text[start:end]) <= size * (2 if text[start] == "|" else 1):
        yield start, end
        return
    used = 0
    for piece in _PIECE.finditer(text, start, end):
        used += len(piece[0]) if piece[0].isascii() else 2
        if used >= size or _SENTENCE_END.search(text, max(piece.end() - 3, start), piece.end()):
            yield start, piece.end()
            start, used = piece.end(), 0
    if start < end:
        yield start, end


def _written(text: str, passages: Sequence[Passage]) -> str:
    parts: list[str] = []
    shown: set[tuple[int, int]] = set()
    end = -1
    for passage in sorted(passages, key=lambda each: each.start):
        if end >= 0 and _RULE.fullmatch(f"{text[end : min(passage.start, end + 200)]} "):
            parts.append(text[end : passage.end])
        else:
            above = (span for span in passage.labels if span[1] <= passage.start)
            labels = "".join(f"{text[a:b]}\n" for a, b in above if a < b and (a, b) not in shown)
            parts.append(
                f"\n\n[offset {passage.start}]\n{labels}{text[passage.start : passage.end]}"
            )
        shown, end = set(passage.labels), passage.end
    return "".join(parts).strip()
