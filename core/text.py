"""Turning outside bytes and strings into text that any database and any model accepts."""

import re

# A short text fits dozens of code pages, so only those that our users save in may compete.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030", "big5hkscs", "cp932", "cp1252")
# How far ahead of the next guess a code page must be. A word or two of GBK is valid Big5 as well.
LEADS = {"gb18030": 0.004, "big5hkscs": 0.1, "cp932": 0.1, "cp1252": 0.002}
NO_EVIDENCE = 0.001
AMBIGUOUS = "has bytes that are not UTF-8, and their encoding is ambiguous: save it as UTF-8"
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def decode(data: bytes, errors: str = "replace") -> str:
    """Return the text of bytes whose encoding nobody declared. Call it off the event loop."""
    return data.decode(encoding_of(data), errors)


def encoding_of(data: bytes) -> str:
    """UTF-8 where no guess is clear, so that doubtful bytes fail to decode and are not misread."""
    import chardet

    guesses = chardet.detect_all(
        data,
        ignore_threshold=True,
        include_encodings=ENCODINGS,
        max_bytes=len(data) + 1,
        compat_names=False,
    )
    # Windows-1252 fits any bytes and scores on the English around them, so it yields to a rival.
    rivals = [g for g in guesses if g["encoding"] != "cp1252" and g["confidence"] > NO_EVIDENCE]
    best, *others = rivals or guesses
    name = best["encoding"] or "utf-8"
    lead = best["confidence"] - (others[0]["confidence"] if others else 0)
    # It is also all that is left for UTF-8 with one stray byte.
    is_mixed = name == "cp1252" and not data.decode(errors="ignore").isascii()
    return "utf-8" if is_mixed or lead < LEADS.get(name, 0) else name


def exact(text: str) -> str:
    """Return the text with everything that cannot be seen spelled out, except line breaks."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def storable(text: str) -> str:
    """Replace NUL, which PostgreSQL refuses, and lone surrogates, which UTF-8 cannot hold."""
    return UNSTORABLE.sub("\ufffd", text)
