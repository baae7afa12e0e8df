"""Turning outside bytes and strings into text that any database and any model accepts.

All bytes whose encoding nobody declared go through `examine`. Call it off the event loop.
"""

import codecs
import locale
import os
import re
import sys
from dataclasses import dataclass, replace
from itertools import islice

# UTF-32's mark begins with UTF-16's, so it comes first.
MARKS = {
    name: "\ufeff".encode(name)
    for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8", "gb18030")
}
# The detector has one name for each of these pairs. Old programs know only the first of a pair.
VARIANTS = {"gbk": ("gbk", "gb18030"), "big5hkscs": ("cp950", "big5hkscs")}
# A word or two fits many encodings, and only the user's country can choose. More text speaks for
# itself, and the detector would let the country overrule it.
FEW_DISTINCT_BYTES = 8
# Stepwell speaks English and Chinese, so with no other sign, a word of common characters is GBK.
COMMON_CHINESE = re.compile(rb"(?:[\0-\x7f]|(?:[\xb0-\xd7][\xa1-\xfe]){2,}+)*+")
# What an accented letter becomes in the encoding of another script.
NOT_LATIN = r"[\u0370-\u1dff\u2e80-\uffff]"
STRAY_LETTER = re.compile(rf"[A-Za-z]{NOT_LATIN}(?!{NOT_LATIN})|(?<!{NOT_LATIN}){NOT_LATIN}[a-z]")
SAMPLE_LINES, SAMPLE_BYTES = 5000, 2**18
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
    rival: str = ""
    """Another encoding that the bytes fit as well."""
    damaged: int = 0
    """How many places are not valid in the encoding. Each is U+FFFD in the text."""

    @property
    def note(self) -> str:
        """What a reader should know before trusting the text, if anything."""
        doubts = [f"the encoding {self.encoding} is a guess"] if self.is_guessed else []
        if self.rival:
            doubts.append(f"the bytes also fit {self.rival}")
        if self.damaged:
            doubts.append(
                f"\ufffd marks {self.damaged} place(s) that are not valid {self.encoding}"
            )
        return "; ".join(doubts)


def examine(data: bytes, country: str = "") -> Decoded:
    """The likeliest reading of any bytes. `country` helps a guess where the locale does not."""
    for name, mark in MARKS.items():
        if data.startswith(mark):
            return replace(_read_as(data[len(mark) :], name), mark=mark)
    country = _locale_country() or country
    as_utf8 = _read_as(data, "utf-8")
    # ISO-2022-JP is all ASCII, with escapes.
    if data.isascii() and b"\x1b$" not in data:
        return as_utf8
    if as_utf8.damaged or data.isascii():
        guess = _guess(data, country)
        # Chinese text is UTF-8 by chance here and there, and Western text almost never.
        enough = 1 if guess.encoding.startswith("cp125") else 2
        return as_utf8 if _valid_per_damage(as_utf8) >= enough else guess
    # One Chinese word in five is also valid UTF-8, for stray letters of other alphabets.
    if country and _is_scant(data) and re.search("[\u0180-\u07ff]", as_utf8.text):
        return replace(as_utf8, rival=_detect(data, country))
    return as_utf8


def decode(data: bytes, country: str = "") -> str:
    """The text alone. What cannot be read becomes U+FFFD."""
    return examine(data, country).text


def read_text(data: bytes, country: str = "", encoding: str = "") -> Decoded:
    """Like `examine`, but raises `NotText` for binary data, or where `encoding` does not fit."""
    found = _read_named(data, encoding) if encoding else examine(data, country)
    controls = sum(map(found.text.count, CONTROLS))
    if controls > len(found.text) / 20 or (found.is_guessed and "\0" in found.text):
        raise NotText(f"is not a text file, or is {_byte_order(data)} with no byte-order mark")
    return found


def certain_text(data: bytes, country: str = "") -> str:
    """For where nobody would see a guess: raises `NotText` unless the text is beyond doubt."""
    found = read_text(data, country)
    if found.damaged:
        raise NotText(f"has bytes that are not valid {found.encoding}")
    if found.is_guessed and found.rival:
        raise NotText(f"has an ambiguous encoding ({found.encoding} or {found.rival})")
    return found.text


def exact(text: str) -> str:
    """Return the text with everything that cannot be seen spelled out, except line breaks."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def storable(text: str) -> str:
    """Replace NUL, which PostgreSQL refuses, and lone surrogates, which UTF-8 cannot hold."""
    return UNSTORABLE.sub("\ufffd", text)


def _read_as(data: bytes, encoding: str) -> Decoded:
    for name in VARIANTS.get(encoding, (encoding,)):
        try:
            return Decoded(data.decode(name), name)
        except UnicodeDecodeError:
            continue
    if encoding == "utf-8":
        text = data.decode(errors="replace")
        return Decoded(text, encoding, damaged=text.count("\ufffd") - data.count("\ufffd".encode()))
    from w3lib.encoding import to_unicode

    # Browsers know what Windows added and Python's codecs lack, such as the euro sign in GBK.
    text = to_unicode(data, encoding)
    return Decoded(text, encoding, damaged=text.count("\ufffd"))


def _valid_per_damage(found: Decoded) -> float:
    """How many characters beyond ASCII could be read for each place that could not."""
    beyond_ascii = len(found.text) - len(found.text.encode("ascii", "ignore"))
    return (beyond_ascii - found.damaged) / max(found.damaged, 1)


def _is_scant(data: bytes) -> bool:
    return len(set(data.translate(None, ASCII)[:SAMPLE_BYTES])) <= FEW_DISTINCT_BYTES


def _guess(data: bytes, country: str) -> Decoded:
    found = replace(_read_as(data, _detect(data, "")), is_guessed=True)
    if not _is_scant(data):
        return found
    hinted = replace(_read_as(data, _detect(data, country or "cn")), is_guessed=True)
    if hinted == found or STRAY_LETTER.search(hinted.text):
        return found
    if country:
        return hinted
    first, second = (hinted, found) if COMMON_CHINESE.fullmatch(data) else (found, hinted)
    return replace(first, rival=second.encoding)


def _detect(data: bytes, country: str) -> str:
    from chardetng_py import EncodingDetector
    from w3lib.encoding import resolve_encoding

    # The detector is slow, and learns nothing from lines of plain ASCII.
    runs = islice(re.finditer(rb"(?:\x1b\$|[\x80-\xff]).*\n?", data), SAMPLE_LINES)
    lines = (
        data[max(run.start() - 40, 0) : run.start()].rpartition(b"\n")[2] + run[0] for run in runs
    )
    sample = b"".join(lines)[:SAMPLE_BYTES]
    detector = EncodingDetector()
    # Longer text may have been cut inside a character, which must not rule its encoding out.
    detector.feed(sample, last=_is_scant(sample))
    guess = detector.guess(tld=country.encode() or None, allow_utf8=False)
    return (resolve_encoding(guess) or guess).replace("gb18030", "gbk")


def _locale_country() -> str:
    """English is the default of most systems, and so says nothing about their users' files."""
    names = [os.environ.get(name, "") for name in ("LC_ALL", "LC_CTYPE", "LANG", "LANGUAGE")]
    if sys.platform == "win32":
        from ctypes import windll

        names.append(locale.windows_locale.get(windll.kernel32.GetUserDefaultLCID(), ""))
    found = re.search(r"\b(?!en)[a-z]{2,3}_([A-Z]{2})\b", " ".join(map(locale.normalize, names)))
    return found[1].lower() if found else ""


def _read_named(data: bytes, label: str) -> Decoded:
    name, likeliest = _codec(label, data), examine(data)
    if likeliest.mark and likeliest.encoding.startswith(
        name.removesuffix("-le").removesuffix("-be")
    ):
        return likeliest
    found = _read_as(data, name)
    is_utf8 = likeliest.encoding == "utf-8" and not likeliest.damaged and not _is_scant(data)
    # Encodings accept most bytes of one another, so a single invalid one counts against a name.
    is_invalid = found.damaged and found.encoding != likeliest.encoding
    if likeliest.mark or is_invalid or (is_utf8 and name != "utf-8"):
        raise NotText(f"is not in {label}; it looks like {likeliest.encoding}")
    # A name must be able to overrule a guess, and a single-byte encoding accepts anything.
    is_disputed = likeliest.is_guessed and likeliest.text != found.text and b"\0" not in data
    return replace(found, rival=likeliest.encoding) if is_disputed else found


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
