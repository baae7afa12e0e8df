"""Names as people type them, and text as FishBase stores it."""

import html
import re
import unicodedata
from functools import cache, partial

from stepwell.tools.language import convert_script

HAN = re.compile("[\u3400-\u9fff\U00020000-\U0003ffff]")

_MARKS = re.compile("[\u0300-\u036f\u200b-\u200d\ufeff'’]")
_WORD = re.compile(r"[^\W_]+")
_HAN_GAP = re.compile(f"(?<={HAN.pattern}) (?={HAN.pattern})")
# Only tags that FishBase uses: its prose also has "<" for "less than".
_TAG = re.compile(r"</?(?:i|b|u|em|sub|sup)\s*/?>|<a href[^<>]*>|</a>", re.IGNORECASE)
_BREAK = re.compile(r"</?(?:br|hr|p)\s*/?>", re.IGNORECASE)
_REFERENCE = re.compile(r" ?\((?:Refs?[.:]*[\d,; ]*)+\)|[,;] Refs?\. ?\d[\d, ]*(?=\))")
_STRAY_STOP = re.compile(r"(?<=\w[.?]) ?\.(?= |$)")
_ID = re.compile(
    r"(?:\S*/summary/(?:\S*[?&]id=)?|(?:fishbase|fb|speccode|id|[ #:=-])*)(\d{1,9})(?:&\S*)?",
    re.IGNORECASE,
)
_SUBGENUS = re.compile(r"^([a-z]+) \([a-z]+\)(?= [a-z])", re.IGNORECASE)
_LATIN = re.compile(r"([a-z]{2,})[ _+-]([a-z]+-?[a-z]+)(?:,? (.+))?", re.IGNORECASE)
_AUTHOR = re.compile(
    r".*\b(?:1[789]|20)\d\d\b.*|\(.*\)|(?:(?:[A-Z]\S*|&|and|et|al\.?|de|van|von|der)(?: |$))+"
)
_simplified = cache(partial(convert_script, direction="t2s"))


def fold(name: str) -> str:
    """The search key of a name: no case, accents, punctuation, width or Chinese script."""
    if not name.isascii():
        name = unicodedata.normalize("NFKD", name)
    key = " ".join(_WORD.findall(_MARKS.sub("", name).casefold()))
    if key.isascii():
        return key
    # One character at a time, so that a part of a name folds as it does within the whole.
    return HAN.sub(lambda match: _simplified(match[0]), _HAN_GAP.sub("", key))


def tidy(name: str) -> str:
    """A name without full-width letters, doubled spaces, or the quotes and stars around it."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).strip("\"'*_`“”‘’「」《》?。 ")


def read_id(name: str) -> int | None:
    """The FishBase id in "16239", "id 16239" or a species link."""
    match = _ID.fullmatch(name)
    return int(match[1]) if match else None


def split_binomial(name: str) -> tuple[str, str] | None:
    """`("Gadus morhua", what follows)`, if the name starts as a Latin one could."""
    match = _LATIN.fullmatch(_SUBGENUS.sub(r"\1", name))
    return (f"{match[1]} {match[2]}".capitalize(), match[3] or "") if match else None


def looks_like_author(text: str) -> bool:
    return bool(_AUTHOR.fullmatch(text))


def plain(text: str) -> str:
    """FishBase's prose without its tags, character references and "(Ref. n)" markers."""
    text = html.unescape(_TAG.sub("", _BREAK.sub(" ", text)))
    text = _REFERENCE.sub("", " ".join(text.split()))
    return _STRAY_STOP.sub("", text).strip()
