"""A file's text, with the places in it that an answer can cite."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field

from stepwell.errors import ToolError
from stepwell.text import storable

MAX_FILE_BYTES = 100 * 2**20
MAX_UNPACKED_BYTES = 300 * 2**20
MAX_CHARS = 50_000_000
MAX_CELLS = 20_000_000
MAX_MEMORY_BYTES = 2**30
MAX_SECONDS = 20

LEFT, ABOVE = "←", "↑"
MERGED_NOTE = f"{LEFT} and {ABOVE} mark a cell that is merged with its neighbour, ¶ a line break."


class Unreadable(ToolError):
    """Its words follow the file's name."""


def damaged(kind: str) -> Unreadable:
    return Unreadable(f"is damaged or incomplete: it cannot be opened as {kind}.")


def encrypted() -> Unreadable:
    return Unreadable("is encrypted: ask for a copy that is saved without a password.")


@dataclass(frozen=True)
class Document:
    text: str
    kind: str = "text"
    places: Sequence[tuple[int, str]] = ()
    """Where each page, sheet, slide or section starts, and its name."""
    note: str = ""
    """What a reader should know before trusting the text."""
    gaps: str = ""
    """Which parts could not be read."""
    sheets: Sequence[tuple[str, int, int, int]] = ()
    """Each sheet's name, rows, columns and offset."""

    def place_at(self, offset: int) -> str:
        index = bisect.bisect(self.places, offset, key=lambda place: place[0])
        return self.places[index - 1][1] if index else ""


@dataclass
class Draft:
    """A document's text as it grows, which stops at the limit."""

    lines: list[str] = field(default_factory=list)
    places: list[tuple[int, str]] = field(default_factory=list)
    chars: int = 0

    def add(self, line: str) -> None:
        self.lines.append(line)
        self.chars += len(line) + 1
        if self.chars > MAX_CHARS:
            raise Unreadable(f"expands past the limit of {MAX_CHARS:,} characters.")

    def begin(self, place: str) -> None:
        self.places.append((self.chars, place))

    def mark(self, place: str) -> None:
        self.begin(place)
        self.add(mark_of(place))

    @property
    def text(self) -> str:
        return storable("\n".join(self.lines))


def mark_of(place: str) -> str:
    return f"[{place}]"


def cell_of(text: str) -> str:
    """On one line, where a space alone would make 12 and 345 one figure."""
    return " ¶ ".join(filter(None, map(str.strip, text.splitlines()))).replace("|", "\\|")


def continued(value: str) -> str:
    """What stands in a cell that is merged with the one above, so that its row reads alone."""
    return f"{ABOVE} {value[:40]}{'…' * (len(value) > 40)}" if value else ""


def ranges_of(numbers: Sequence[int]) -> str:
    """Such as "2-4, 7"."""
    known = set(numbers)
    firsts = [n for n in numbers if n - 1 not in known]
    lasts = [n for n in numbers if n + 1 not in known]
    spans = [str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True)]
    return ", ".join(spans[:30]) + (f" and others, {len(numbers)} in all" if spans[30:] else "")
