"""The standard streams: their encoding, and keeping other people's text from steering them."""

import codecs
import contextlib
import io
import json
import os
import re
import sys
from typing import TextIO

import typer

from stepwell.errors import InputError

# Control characters start escape sequences or move the cursor, and the direction marks
# reorder what is shown. Either could make an approval prompt lie.
_STEERING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Return the text with each steering character spelled out, such as `\\x1b`."""
    return _STEERING.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit_chars: int = 2_000) -> str:
    """Return printable text on one line, cut to a length."""
    line = " ".join(text.split(maxsplit=limit_chars)[:limit_chars])
    return printable(line if len(line) <= limit_chars else f"{line[: limit_chars - 3]}...")


def is_terminal(stream: TextIO | None) -> bool:
    """A stream that was closed before the program started is None."""
    return stream is not None and stream.isatty()


def tell(text: str = "", colour: str | None = None, *, dim: bool = False, end: str = "\n") -> None:
    """Write progress to standard error."""
    text = printable(text)
    if (colour or dim) and is_terminal(sys.stderr) and not os.environ.get("NO_COLOR"):
        text = typer.style(text, fg=colour, dim=dim or None)
    typer.echo(text + end, nl=False, err=True)


def write(text: str = "", *, end: str = "\n") -> None:
    """Write a result to standard output."""
    typer.echo(printable(text) + end, nl=False)


def write_json(value: object) -> None:
    """Write one line of JSON, which says the same in any locale."""
    text = json.dumps(value, ensure_ascii=getattr(sys.stdout, "encoding", "") != "utf-8")
    typer.echo(_STEERING.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def read_line(prompt: str) -> str:
    """Return the user's next line, or raise `EOFError`."""
    if sys.stdin is None:
        raise EOFError
    if is_terminal(sys.stdin) and is_terminal(sys.stdout):
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  Gives `input` history, and editing of wide characters.
        return repair(input(printable(prompt)))
    if is_terminal(sys.stdin):
        tell(prompt, end="")
    # A line is cut at a byte, which would split the characters of UTF-16.
    if re.search("\0|^\udcff\udcfe|^\udcfe\udcff", line := input()):
        raise InputError("The input is not text, or is UTF-16: send it in UTF-8.")
    return repair(line)


def repair(text: str) -> str:
    """Return what was typed, where Python could not decode it with the locale's encoding."""
    if re.search("[\udc80-\udcff]", text):
        from stepwell.text import decode

        text = decode(text.encode(errors="surrogateescape"))
    return text.removeprefix("\ufeff")


def prepare_streams() -> None:
    """Use UTF-8, unless a terminal or PYTHONIOENCODING names something richer than ASCII."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            is_named = stream.isatty() or "PYTHONIOENCODING" in os.environ
            is_kept = is_named and codecs.lookup(stream.encoding).name != "ascii"
            errors = "surrogateescape" if stream is sys.stdin else "backslashreplace"
            stream.reconfigure(encoding=stream.encoding if is_kept else "utf-8", errors=errors)
