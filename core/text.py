"""Turning outside bytes and strings into text that any database and any model accepts.

All bytes whose encoding nobody declared go through `examine`. Call it off the event loop.
"""

import codecs
import contextlib
import locale
import os
import re
import sys
from dataclasses import dataclass, replace

# UTF-32's mark begins with UTF-16's, so it comes first.
MARKS = {
    name: "\ufeff".encode(name)
    for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8", "gb18030")
}
# Browsers have one name for each pair. Old programs know only the first, so it is tried first.
VARIANTS = {"gb18030": ("gbk", "gb18030"), "big5hkscs": ("cp950", "big5hkscs")}
# So few different bytes beyond ASCII are a word or two, which fit many encodings.
FEW_DISTINCT_BYTES = 8
SAMPLE_BYTES = 2**18
ASCII = bytes(range(128))
CONTROLS = [chr(code) for code in (*range(7), *range(14, 26))]
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class NotText(ValueError):
    """Its words follow the name of whatever held the bytes."""


@dataclass(frozen=True)
class Decoded:
    text: str
    encoding: str
    """The name of a Python codec that writes no byte-order mark by itself."""
    mark: bytes = b""
    is_guessed: bool = False
    is_ambiguous: bool = False
    """The guess rests on a word or two, with no country to go by."""
    is_damaged: bool = False

    @property
    def note(self) -> str:
        """What a reader should know before trusting the text, if anything."""
        doubts = [f"the encoding {self.encoding} is a guess"] if self.is_guessed else []
        if self.is_damaged:
            doubts.append(f"\ufffd marks bytes that are not valid {self.encoding}")
        return "; ".join(doubts)


def examine(data: bytes, country: str = "", *, is_whole: bool = True) -> Decoded:
    """Read by the byte-order mark, or else as UTF-8, or else as the detector guesses.

    `country` helps where the locale does not. Bytes that are not whole may end inside a character.
    """
    for name, mark in MARKS.items():
        if data.startswith(mark):
            return replace(_read_as(data[len(mark) :], name), mark=mark)
    try:
        return Decoded(codecs.getincrementaldecoder("utf-8")().decode(data, is_whole), "utf-8")
    except UnicodeDecodeError as error:
        sample = data[: error.start + SAMPLE_BYTES]
    from chardetng_py import EncodingDetector

    is_short = len(set(sample.translate(None, ASCII))) <= FEW_DISTINCT_BYTES
    # The detector lets a country overrule a whole paragraph: with "cn", Korean is read as GBK.
    hint = (_locale_country() or country) if is_short else ""
    detector = EncodingDetector()
    detector.feed(sample, last=is_whole and sample == data)
    guess = _codec(detector.guess(tld=hint.encode() or None, allow_utf8=False), data)
    return replace(_read_as(data, guess), is_guessed=True, is_ambiguous=is_short and not hint)


def decode(data: bytes) -> str:
    """The text alone. What cannot be read becomes U+FFFD."""
    return examine(data).text


def read_text(
    data: bytes, country: str = "", encoding: str = "", *, is_whole: bool = True
) -> Decoded:
    """Like `examine`, but raises `NotText` for binary data, or where `encoding` does not fit."""
    if encoding and not data.startswith(tuple(MARKS.values())):
        if (found := _read_as(data, _codec(encoding, data))).is_damaged:
            line = found.text.partition("\ufffd")[0].count("\n") + 1
            raise NotText(f"has bytes that are not valid {encoding}, first in line {line}")
    else:
        found = examine(data, country, is_whole=is_whole)
    controls = sum(map(found.text.count, CONTROLS))
    if controls > len(found.text) / 20 or (found.is_guessed and "\0" in found.text):
        raise NotText(f"is not a text file, or is {_byte_order(data)} with no byte-order mark")
    return found


def certain_text(data: bytes) -> str:
    """For where nobody would see a guess: raises `NotText` for damaged or ambiguous text."""
    found = read_text(data)
    if found.is_damaged:
        raise NotText(f"has bytes that are not valid {found.encoding}")
    if found.is_ambiguous:
        raise NotText(f"has an ambiguous encoding (perhaps {found.encoding})")
    return found.text


def exact(text: str) -> str:
    """Return the text with everything that cannot be seen spelled out, except line breaks."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def storable(text: str) -> str:
    """Replace NUL, which PostgreSQL refuses, and lone surrogates, which UTF-8 cannot hold."""
    return UNSTORABLE.sub("\ufffd", text)


def _read_as(data: bytes, encoding: str) -> Decoded:
    for name in VARIANTS.get(encoding, (encoding,)):
        with contextlib.suppress(UnicodeDecodeError):
            return Decoded(data.decode(name), name)
    from w3lib.encoding import to_unicode

    # Browsers know what Windows added and Python's codecs lack, such as the euro sign in GBK.
    text = to_unicode(data, encoding)
    return Decoded(text, VARIANTS.get(encoding, (encoding,))[0], is_damaged="\ufffd" in text)


def _locale_country() -> str:
    """English is the default of most systems, and so says nothing about their users' files."""
    names = [os.environ.get(name, "") for name in ("LC_ALL", "LC_CTYPE", "LANG", "LANGUAGE")]
    if sys.platform == "win32":
        from ctypes import windll

        names.append(locale.windows_locale.get(windll.kernel32.GetUserDefaultLCID(), ""))
    found = re.search(r"\b(?!en)[a-z]{2,3}_([A-Z]{2})\b", " ".join(map(locale.normalize, names)))
    return found[1].lower() if found else ""


def _codec(label: str, data: bytes) -> str:
    from w3lib.encoding import resolve_encoding

    spelled = re.sub(r"(?i)[\s_-]*(with)?[\s_-]*(bom|sig)$", "", label.strip())
    try:
        name = codecs.lookup(spelled).name
        # Refuses codecs such as base64 and idna, which are not for text files.
        b"\x80".decode(name, "replace")
    except (LookupError, ValueError):
        name = ""
    if name in ("utf-16", "utf-32"):
        return name + (_byte_order(data)[-3:] if name == "utf-16" else "-le")
    # As in a browser, a name stands for its usual superset: gb2312 for GBK, latin-1 for cp1252.
    if name := resolve_encoding(name or spelled) or name:
        return name
    raise NotText(f"cannot be read as {label}: use a name such as utf-8, gbk, big5 or cp1252")


def _byte_order(data: bytes) -> str:
    return "utf-16-be" if data[::2].count(0) > data[1::2].count(0) else "utf-16-le"
