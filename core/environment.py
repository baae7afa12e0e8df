"""The process's environment, laid over `.env` files."""

import io
import logging
import os
import re
import unicodedata
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import Binding, parse_stream

from stepwell.errors import SettingsError
from stepwell.text import NotText, examine, read_text

logger = logging.getLogger(__name__)

OWN_FILE = Path(".env")
OURS = re.compile(r"stepwell_|deepseek_api_key|serpapi_api_key", re.IGNORECASE)
TYPOGRAPHIC_QUOTES = re.compile("[“”‘＂＇].*[”’＂＇]")
DOUBTFUL = "has bytes whose encoding is ambiguous: save the file as UTF-8"


def read_variables() -> dict[str, str]:
    """Return every variable by the name that it was given."""
    return _read_file(OWN_FILE) | dict(os.environ)


def read_environment() -> dict[str, str]:
    """Return every variable by its upper-case name."""
    variables = (*_read_file(OWN_FILE).items(), *os.environ.items())
    return {name.upper(): value for name, value in variables}


def share_environment() -> None:
    """Export `.env` for tools that read `os.environ`. Stepwell's own keys stay out of it."""
    for name, value in _read_file(OWN_FILE, is_all_used=True).items():
        if not OURS.match(name):
            os.environ.setdefault(name, value)


def export_file(path: Path) -> None:
    """Set the variables of a project's `.env` file, as `export` does."""
    export(_read_file(path, is_all_used=True))


def export(variables: dict[str, str]) -> None:
    """Set a project's variables. They beat the environment, except in Stepwell's own settings."""
    for name, value in variables.items():
        if OURS.match(name):
            os.environ.setdefault(name.upper(), value)
        else:
            os.environ[name] = value


def _read_file(path: Path, *, is_all_used: bool = False) -> dict[str, str]:
    """Other programs share the file, so a line of theirs matters only where it is passed on."""
    lines = []
    for entry in parse_stream(io.StringIO(_text_of(path), newline=None)):
        written = entry.original.string
        # A line is named by its number, as its text may hold a key.
        number = entry.original.line + written[: -len(written.lstrip()) or None].count("\n")
        if problem := _problem(entry, is_all_used):
            raise SettingsError(f"Line {number} of {path} {problem}.")
        if _sets_variable(entry):
            lines.append(written)
        elif is_all_used and (entry.key or entry.error):
            logger.warning("Line %s of %s is left out: write it as NAME=value.", number, path)
    values = dotenv_values(stream=io.StringIO("".join(lines)))
    return {name: value for name, value in values.items() if value is not None}


def _text_of(path: Path) -> str:
    if not path.exists() or path.is_dir():
        return ""
    try:
        found = read_text(data := path.read_bytes())
    except OSError as error:
        raise SettingsError(f"{path} cannot be read ({error.strerror}); check its owner.") from None
    except NotText as error:
        raise SettingsError(f"{path} {error}: save it as UTF-8.") from None
    lines = (line for line in data.splitlines() if not line.isascii())
    is_partly_utf8 = found.is_guessed and not all(examine(line).is_guessed for line in lines)
    if found.is_ambiguous or is_partly_utf8:
        # Doubt about a comment does no harm, so the bytes are marked and each line is judged.
        return re.sub("[^\0-\x7f]", "\ufffd", data.decode("latin-1"))
    return found.text


def _sets_variable(entry: Binding) -> bool:
    name, value = entry.key or "", entry.value
    is_name = re.fullmatch(r"[\w./-]+(:+\w+)*", name) and unicodedata.is_normalized("NFKC", name)
    is_ours_misspelled = OURS.match(name) and ":" in name
    return bool(is_name) and not is_ours_misspelled and value is not None and "\0" not in value


def _problem(entry: Binding, is_all_used: bool) -> str | None:
    if not _sets_variable(entry):
        meant = unicodedata.normalize("NFKC", entry.original.string)
        if (entry.key or entry.error) and OURS.search(meant):
            return "is not valid: type it again as NAME=value, in plain ASCII up to ="
        return None
    is_ours, value = OURS.match(entry.key or ""), entry.value or ""
    if "\ufffd" in value and (is_ours or is_all_used):
        return DOUBTFUL
    return _problem_in_setting(value) if is_ours else None


def _problem_in_setting(value: str) -> str | None:
    if TYPOGRAPHIC_QUOTES.fullmatch(value):
        return "has curly quotes around its value: use straight ones, or none"
    if any(character < " " for character in value):
        return (
            "has a backslash or a line break inside double quotes:"
            " close the quotes, or use single ones"
        )
    if re.search("[\ufeff\u200b]", value):
        return "has an invisible character in its value: type it again"
    return None
