"""Checking names, and filtering records outside SQL."""

from collections.abc import Sequence

from stepwell.runs.errors import Invalid
from stepwell.runs.records import Page

# Names are indexed, and an entry of a PostgreSQL index holds about 2,700 bytes.
MAX_NAME_BYTES = 1000
MAX_ID_CHARS = 200


def is_id(text: str) -> bool:
    """Whether the text can be one part of a URL's path."""
    return text.isprintable() and "/" not in text and text not in (".", "..")


def check_name(what: str, name: str) -> str:
    """Refuse an id or a key that one of the databases could not store."""
    if "\x00" in name or any("\ud800" <= letter <= "\udfff" for letter in name):
        raise Invalid(f"The {what} holds a NUL or a lone surrogate.")
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise Invalid(f"The {what} must be 1 to {MAX_NAME_BYTES} bytes long.")
    return name


def contains(value: object, wanted: object) -> bool:
    """Whether the JSON value has all that is wanted: each key of a dict, each item of a list."""
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(
            key in value and contains(value[key], item) for key, item in wanted.items()
        )
    if isinstance(wanted, list):
        return isinstance(value, list) and all(
            any(contains(held, item) for held in value) for item in wanted
        )
    return value == wanted and isinstance(value, bool) == isinstance(wanted, bool)


def check_sort(page: Page, fields: Sequence[str]) -> None:
    if page.sort_by not in fields or page.sort_order not in ("asc", "desc"):
        raise Invalid(f"Sort by one of {', '.join(fields)}, in the order asc or desc.")
