"""Turning outside bytes and strings into text that any database and any model accepts."""

import re

from charset_normalizer import from_bytes

# A short text fits dozens of code pages, so only those that our users save in may compete.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp1252"]
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def decode(data: bytes) -> str:
    """Return the text of bytes whose encoding nobody declared."""
    return str(from_bytes(data, cp_isolation=ENCODINGS).best() or data.decode(errors="replace"))


def storable(text: str) -> str:
    """Replace NUL, which PostgreSQL refuses, and lone surrogates, which UTF-8 cannot hold."""
    return UNSTORABLE.sub("\ufffd", text)
