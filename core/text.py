"""Turning outside bytes and strings into text that any database and any model accepts."""

import re

# A short text fits dozens of code pages, so only those that our users save in may compete.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030", "big5hkscs", "cp932", "cp1252")
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def decode(data: bytes) -> str:
    """Return the text of bytes whose encoding nobody declared. Call it off the event loop."""
    return data.decode(encoding_of(data), errors="replace")


def encoding_of(data: bytes) -> str:
    import chardet

    found = chardet.detect(data, include_encodings=ENCODINGS, max_bytes=len(data) + 1)
    return found["encoding"] or "utf-8"


def storable(text: str) -> str:
    """Replace NUL, which PostgreSQL refuses, and lone surrogates, which UTF-8 cannot hold."""
    return UNSTORABLE.sub("\ufffd", text)
