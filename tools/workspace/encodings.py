"""Reading a workspace file as text, and writing it back in the form that it had. All blocks."""

import contextlib
import hashlib
import re
from collections import Counter, defaultdict, deque
from pathlib import Path

from stepwell.errors import ToolError
from stepwell.text import Decoded, storable
from stepwell.tools.language import google_locale

LINE_END = re.compile(r"(\r\n|\r|\n)")


def country_of(question: str) -> str:
    """Whose encodings the question's language points to. English points to none."""
    locale = google_locale(question)
    return "" if locale["hl"] == "en" else locale["gl"]


class Encodings:
    """The encoding in which each file was last read or written.

    A guess depends on the question, and the model may have named an encoding. The next page and
    the next write must agree with that read, though another turn or process may make them.
    """

    def __init__(self, home: Path) -> None:
        self._folder = home / "encodings"

    def recall(self, path: Path, data: bytes) -> str:
        with contextlib.suppress(OSError):
            return self._entry(path, data).read_text("ascii")
        return ""

    def remember(self, path: Path, data: bytes, found: Decoded) -> None:
        with contextlib.suppress(OSError):
            entry = self._entry(path, data)
            if found.mark or found.encoding == "utf-8":
                entry.unlink(missing_ok=True)
            elif self.recall(path, data) != found.encoding:
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                entry.write_text(found.encoding, "ascii")

    def _entry(self, path: Path, data: bytes) -> Path:
        return self._folder / hashlib.sha256(bytes(path) + b"\0" + data).hexdigest()


def encode_like(old: Decoded, content: str) -> bytes:
    """The content with the encoding, the byte-order mark and the line ends of the old text."""
    text = _with_ends_of(old.text, storable(content).removeprefix("\ufeff" if old.mark else ""))
    # Some codecs write a look-alike and raise nothing, so each character must come back.
    codec = old.encoding
    if lost := sorted(c for c in set(text) if c.encode(codec, "replace").decode(codec) != c):
        raise ToolError(
            f"The file is unchanged: it is in {codec}, which cannot hold {' '.join(lost[:10])}."
            " Leave those out, or write to a new file, which will be UTF-8."
        )
    return old.mark + text.encode(codec)


def _with_ends_of(old: str, text: str) -> str:
    pairs = old.count("\r\n")
    counts = +Counter({"\r\n": pairs, "\n": old.count("\n") - pairs, "\r": old.count("\r") - pairs})
    if not counts:
        return text
    [(usual, _)] = counts.most_common(1)
    lines = re.split(r"\r?\n", text)
    if len(counts) == 1:
        return usual.join(lines)
    # Excel ends a row with CRLF and a line inside a cell with LF, so a kept line keeps its own.
    parts = LINE_END.split(old)
    ends: defaultdict[str, deque[str]] = defaultdict(deque)
    for line, end in zip(parts[::2], parts[1::2], strict=False):
        ends[line].append(end)
    ended = (line + (ends[line].popleft() if ends.get(line) else usual) for line in lines[:-1])
    return "".join(ended) + lines[-1]
