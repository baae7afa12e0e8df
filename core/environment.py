"""The process's environment, laid over the `.env` file of the current folder."""

import io
import os
import re
import unicodedata
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from stepwell.errors import SettingsError
from stepwell.text import AMBIGUOUS, decode

# Other programs share the file, so only a line that is meant for Stepwell can be an error.
OURS = re.compile(r"stepwell_|deepseek_api_key|serpapi_api_key", re.IGNORECASE)
NAME_AND_SIGN = re.compile(r"^[^\n=＝#]*[=＝]", re.MULTILINE)
TYPOGRAPHIC_QUOTES = re.compile(r"(?<==)[^\S\n]*[“”‘＂＇](.*)[”’＂＇]")


def read_environment() -> dict[str, str]:
    """Return every variable by its upper-case name."""
    return _read_file() | {name.upper(): value for name, value in os.environ.items()}


def share_environment() -> None:
    """Export `.env` for tools that read `os.environ`. Stepwell's own keys stay out of it."""
    for name, value in _read_file().items():
        if not OURS.match(name):
            os.environ.setdefault(name, value)


def _read_file() -> dict[str, str]:
    path = Path(".env")
    if not path.exists() or path.is_dir():
        return {}
    try:
        text = _plain(decode(path.read_bytes()))
    except OSError as error:
        raise SettingsError(f".env cannot be read ({error.strerror}); check its owner.") from None
    if "\0" in text:
        raise SettingsError(".env is not plain text; save it again as UTF-8.")
    values = dotenv_values(stream=io.StringIO(_readable_lines(text)))
    return {name.upper(): value for name, value in values.items() if value is not None}


def _plain(text: str) -> str:
    """Undo what a Chinese keyboard or a word processor does to names, signs and quotes."""
    text = re.sub("[\ufeff\u200b]", "", text).replace("\r\n", "\n").replace("\r", "\n")
    text = NAME_AND_SIGN.sub(lambda start: unicodedata.normalize("NFKC", start[0]), text)
    return TYPOGRAPHIC_QUOTES.sub(r"'\1'", text)


def _readable_lines(text: str) -> str:
    """The lines that set a variable. Errors give a line's number, as its text may hold a key."""
    lines = []
    for entry in parse_stream(io.StringIO(text)):
        written = entry.original.string
        number = entry.original.line + written[: -len(written.lstrip()) or None].count("\n")
        is_readable = entry.value is not None and re.fullmatch(r"[\w.-]+", entry.key or "")
        if not is_readable and (entry.key or entry.error) and OURS.search(written):
            raise SettingsError(f"Line {number} of .env is not valid: write it as NAME=value.")
        if OURS.match(entry.key or "") and "\ufffd" in (entry.value or ""):
            raise SettingsError(f"Line {number} of .env {AMBIGUOUS}.")
        if is_readable and OURS.match(entry.key or "") and _has_controls(entry.value or ""):
            raise SettingsError(
                f"Line {number} of .env has a backslash or a line break inside double quotes:"
                " close the quotes, or use single ones."
            )
        lines += [written] if is_readable else []
    return "".join(lines)


def _has_controls(value: str) -> bool:
    return any(character < " " for character in value)
