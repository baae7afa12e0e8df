"""The standard streams: their encoding, and keeping other people's text from steering them."""

import codecs
import io
import os
import re
import sys

import typer

# Control characters start escape sequences or move the cursor, and the direction marks
# reorder what is shown. Either could make an approval prompt lie.
_STEERING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Return the text with each steering character spelled out, such as `\\x1b`."""
    return _STEERING.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit_chars: int = 2_000) -> str:
    """Return printable text on one line, cut to a length."""
    line = " ".join(text[: limit_chars * 8].split())
    return printable(line if len(line) <= limit_chars else f"{line[: limit_chars - 3]}...")


def tell(line: str = "", colour: str | None = None, *, dim: bool = False) -> None:
    """Write a line of progress to standard error."""
    line = printable(line)
    if sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        line = typer.style(line, fg=colour, dim=dim or None)
    typer.echo(line, err=True)


def prepare_streams() -> None:
    """Use UTF-8, unless a terminal or PYTHONIOENCODING names something richer than ASCII."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            is_named = stream.isatty() or "PYTHONIOENCODING" in os.environ
            is_kept = is_named and codecs.lookup(stream.encoding).name != "ascii"
            errors = "surrogateescape" if stream is sys.stdin else "backslashreplace"
            stream.reconfigure(encoding=stream.encoding if is_kept else "utf-8", errors=errors)
