"""Marks an answer's citations and unsupported figures where they stand."""

import re
from collections.abc import Iterator, Sequence, Set
from itertools import groupby

from stepwell.api.console.nodes import Element, Piece, element
from stepwell.grounding.figures import figures_in, plain
from stepwell.grounding.marks import marks_in

_FIGURE_CHARS = 40
# A dash after a space is a sign. Elsewhere it may join the ends of a range.
_FIGURE_START = re.compile(
    r"(?:(?<![\d.,A-Za-z_])|(?<=\D[.,])|(?<=RMB|USD|CNY|EUR))\d"
    r"|(?<!\S)[-−–]\d|[-−–](?=\d)|零下|minus "
)


def add_marks(parent: Element, unsupported: Set[str], is_prose: bool = True) -> None:
    """In code, formulas and links, a number in brackets is no citation."""
    tag, attributes = parent["tag"], parent["attributes"]
    if tag in ("a", "mn") and unsupported & {attributes.get("href"), *_texts(parent["children"])}:
        attributes["unsupported"] = ""
        return
    is_prose = is_prose and tag not in ("a", "code", "pre", "math")
    children: list[Piece] = []
    for is_text, pieces in groupby(parent["children"], lambda piece: isinstance(piece, str)):
        if is_text:
            text = "".join(_texts(list(pieces)))
            children += _cited(text, unsupported) if is_prose else _doubted(text, unsupported)
            continue
        for piece in pieces:
            if not isinstance(piece, str) and piece["tag"] != "img":
                add_marks(piece, unsupported, is_prose)
            children.append(piece)
    parent["children"] = [child for child in children if child]


def _texts(pieces: Sequence[Piece]) -> Iterator[str]:
    return (piece for piece in pieces if isinstance(piece, str))


def _cited(text: str, unsupported: Set[str]) -> Iterator[Piece]:
    end = 0
    for mark in marks_in(text):
        yield from _doubted(text[end : mark.start], unsupported)
        yield element("cite", mark.text, numbers=" ".join(map(str, mark.numbers)))
        end = mark.end
    yield from _doubted(text[end:], unsupported)


def _doubted(text: str, unsupported: Set[str]) -> Iterator[Piece]:
    """Figures are read as the check read them, so that 12 is not found in 2012 or in 12.5%."""
    end = 0
    for start in (match.start() for match in _FIGURE_START.finditer(plain(text)) if unsupported):
        ahead = text[start : start + _FIGURE_CHARS]
        starts = (each[:n] for each in (ahead, plain(ahead)) for n in range(1, len(ahead) + 1))
        if start < end or unsupported.isdisjoint(starts):
            continue
        # What stands before it decides that $20m is millions, and 以3-1 a score.
        lead = "= " + text[start - 1 : start] * text.endswith(("$", "€", "£", "¥", "以"), 0, start)
        figure = next(figures_in(lead + ahead), None)
        written = ahead[: len(figure.text)] if figure and figure.start == len(lead) else ""
        if written and unsupported & {written, plain(written)}:
            yield text[end:start]
            end = start + len(written)
            yield element("mark", written)
    yield text[end:]
