"""Whether a hyphen at the end of a PDF's line is the word's own, or only the typesetter's."""

import re

# How PDFium gives such a hyphen.
MARK = "\x02"
_BROKEN = re.compile(rf"\b(\w+){MARK}(\w+)(?P<address>[@/]|\.\w)?")


class LineEndHyphens:
    """One is dropped only on the evidence of the document's own spelling."""

    def __init__(self, document: str) -> None:
        text = document.lower() if MARK in document else ""
        self._words = set(re.findall(r"\w+", text))
        self._compounds = set(re.findall(r"\b\w+-\w+", text))
        breaks = {(word[1], word[2]) for word in _BROKEN.finditer(text)}
        split = sum(first + rest in self._words for first, rest in breaks)
        own = sum(f"{first}-{rest}" in self._compounds for first, rest in breaks)
        # Most word processors break a line only at a word's own hyphen.
        self._splits_words = split > own

    def settled(self, text: str) -> str:
        return _BROKEN.sub(self._whole, text).replace(MARK, "-") if MARK in text else text

    def _whole(self, word: re.Match[str]) -> str:
        first, rest = word[1], word[2]
        is_own = f"{first}-{rest}".lower() in self._compounds or word["address"]
        is_split = self._splits_words or (first + rest).lower() in self._words
        is_dropped = is_split and not is_own and first.isalpha() and rest.islower()
        return word[0].replace(MARK, "" if is_dropped else "-")
