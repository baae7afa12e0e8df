"""Finding a phrase, whatever its letter case and width, and wherever a layout broke it."""

import bisect
import itertools
import re
import unicodedata
from collections.abc import Iterator

from stepwell.tools.workspace.documents.document import Document, mark_of

MAX_QUERY_CHARS = 300
BLOCK_CHARS = 4000
# What we add to a document's text, what cannot be seen, and the commas of 1,234.
# Apart, since each then starts with one character, and is found many times faster.
UNSEEN = [r"\[\^[ec]?\d+\]", "~~", r"[\xad\u200b-\u200f\u2060\ufeff]", r",(?<=\d,)(?=\d{3})"]
PLAINER = {"‘": "'", "’": "'", "“": '"', "”": '"', "‐": "-", "–": "-", "−": "-", "¶": "\n"}
# Scripts that put no spaces between words, so that a space or a line's end there means nothing.
UNSPACED = re.compile("[\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]")


def fold(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold()
    for fancy, plain in PLAINER.items():
        text = text.replace(fancy, plain)
    for pattern in UNSEEN:
        text = re.sub(pattern, "", text)
    return text


def squeeze(text: str) -> bytes:
    """A text can hold a phrase only if its squeezed form holds the phrase's."""
    return fold(text).encode(errors="replace").translate(None, b" \t\n\r\f\v-|")


def searchable(document: Document) -> str:
    """The text with spaces for its marks, so that a phrase can run from one page to the next."""
    pieces, done = [], 0
    for offset, place in document.places:
        if document.text.startswith(mark := mark_of(place), offset):
            pieces += [document.text[done:offset], " " * len(mark)]
            done = offset + len(mark)
    return "".join([*pieces, document.text[done:]])


class Phrase:
    def __init__(self, query: str) -> None:
        self.squeezed = squeeze(query)
        letters = re.findall(r"(\s*)(\S)", fold(query).strip())
        pattern = "".join(re.escape(letter) for _, letter in letters[:1])
        for (_, before), (space, letter) in itertools.pairwise(letters):
            pattern += _gap(before, letter, bool(space))
            # A PDF loses a word's own hyphen where a line ends at it.
            pattern += "-?" if letter == "-" and before.isalpha() else re.escape(letter)
        self._pattern = re.compile(pattern)

    def offsets_in(self, text: str) -> Iterator[int]:
        """Folding changes lengths, so it goes by blocks, in which a place is cheap to find."""
        for start in range(0, len(text), BLOCK_CHARS):
            block = text[start : start + BLOCK_CHARS + 4 * MAX_QUERY_CHARS]
            for found in self._pattern.finditer(fold(block)):
                if (offset := _unfolded(block, found.start())) < BLOCK_CHARS:
                    yield start + offset


def _unfolded(text: str, index: int) -> int:
    return bisect.bisect(range(1, len(text)), index, key=lambda end: len(fold(text[:end])))


def _gap(before: str, after: str, is_spaced: bool) -> str:
    """What may stand between two letters of a phrase."""
    is_tight = not (before.isalnum() and after.isalnum()) or UNSPACED.search(before + after)
    if is_spaced:
        return r"[\s|]*+" if is_tight and after != "|" else r"\s*+" if is_tight else r"[\s|]++"
    return r"\s*+" if is_tight else r"(?:-\s*+)?" if before.isalpha() else ""
