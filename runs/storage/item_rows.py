"""A store item's row: its namespace, its value, and the tests that find it."""

import json
from typing import Any, NamedTuple, NoReturn

from stepwell.runs.errors import Invalid
from stepwell.runs.storage.database import LightRows, Reader, Row
from stepwell.runs.storage.values.codec import Decoder
from stepwell.runs.storage.values.packing import pack_whole
from stepwell.runs.to_json import as_text

ITEMS = LightRows(
    "items", "id, namespace, key, created_at, updated_at, ttl_minutes", "value", "exact"
)


class Scope(NamedTuple):
    """An SQL test on `items`, with its values."""

    test: str
    values: tuple[object, ...]

    def where(self, test: str, *values: object) -> "Scope":
        return Scope(f"{self.test} AND {test}", (*self.values, *values))

    def by_id(self) -> "Scope":
        """The same items, found from an index alone. Only their own rows are then read."""
        return Scope(f"id IN (SELECT id FROM items WHERE {self.test})", self.values)

    @property
    def listed(self) -> str:
        """A table of the items that pass and are in a list of ids, which is its first value."""
        # The limit keeps the database from walking the whole scope to find them.
        listed = f"SELECT * FROM items WHERE id IN ? LIMIT {2**31}"
        return f"(SELECT * FROM ({listed}) AS listed WHERE {self.test}) AS items"


def path_of(namespace: tuple[str, ...]) -> str:
    """Each label with a dot after it, so a namespace's prefix is its path's prefix."""
    return "".join(f"{label}." for label in namespace)


def labels_of(path: str) -> tuple[str, ...]:
    return tuple(path.split(".")[:-1])


def span_of(prefix: tuple[str, ...]) -> tuple[str, str]:
    # "/" is the character after ".".
    return (path_of(prefix), f"{'.'.join(prefix)}/") if prefix else ("", "\U0010ffff")


def encode_value(value: object) -> tuple[str, bytes | None]:
    """The JSON that clients and filters see, and the value itself if that JSON would change it."""
    try:
        exact, text = pack_whole(value, _refuse_exception), as_text(value)
        return text, None if pack_whole(json.loads(text), str) == exact else exact
    except (TypeError, ValueError, RecursionError) as error:
        is_deep = isinstance(error, RecursionError)
        cause = "It holds itself, or is nested too deeply" if is_deep else error
        raise Invalid(f"The item cannot be stored ({cause}): put only data in the store.") from None


def _refuse_exception(text: str) -> NoReturn:
    raise TypeError("It holds an exception")


def decode_value(sql: Reader, row: Row) -> Any:
    return Decoder(sql, 0).decode(row["exact"]) if row["exact"] else json.loads(row["value"])
