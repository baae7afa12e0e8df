"""Labels for a JSON document: a digest of each value in it, with the path that leads there.

All items of a list share one path. So a document that `contains` what is wanted has all of the
wanted labels, and one that lacks any of them need not be read.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from itertools import islice

MOST_A_KEY = 2000
MOST_A_DOCUMENT = 10_000
# Most values of a conversation repeat, such as each message's type, and give no further label.
_MOST_VALUES_A_KEY = 10 * MOST_A_KEY
# Each is a subquery.
_MOST_WANTED = 20

UNKNOWN = object()
"""In place of a document or the value of one of its keys: searches must read it to know."""


@dataclass(frozen=True)
class Wanted:
    labels: list[int]
    """A match has them all, unless it has one of `unknown`."""

    unknown: list[int]
    """The labels of documents that were too large to label where it matters."""

    is_exact: bool
    """Whether whatever has all the labels is a match."""


def labels_of(owner: str, document: object) -> set[int]:
    if not isinstance(document, dict):
        return {_unknown(owner)} if document is UNKNOWN else set()
    found: set[int] = set()
    for key, value in document.items():
        leaves = list(islice(_leaves(repr(key), value), _MOST_VALUES_A_KEY))
        distinct = set(leaves)
        if value is UNKNOWN or len(distinct) > MOST_A_KEY or len(leaves) == _MOST_VALUES_A_KEY:
            found.add(_unknown(owner, key))
        else:
            found.update(_label(owner, leaf) for leaf in distinct)
        if len(found) > MOST_A_DOCUMENT:
            return {_unknown(owner)}
    return found


def wanted_of(owner: str, wanted: Mapping[str, object]) -> Wanted:
    keys = list(islice(wanted, _MOST_WANTED))
    asked = (leaf for key in keys for leaf in _asked(repr(key), wanted[key]))
    leaves = list(islice(asked, _MOST_WANTED + 1))
    is_whole = len(keys) == len(wanted) and len(leaves) <= _MOST_WANTED
    return Wanted(
        [_label(owner, leaf) for leaf in dict.fromkeys(leaves[:_MOST_WANTED]) if leaf],
        [_unknown(owner), *(_unknown(owner, key) for key in keys)],
        is_whole and None not in leaves,
    )


def _leaves(path: str, value: object) -> Iterator[str | None]:
    yield _leaf(path, value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(f"{path}{key!r}", item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(f"{path}*", item)


def _asked(path: str, value: object, *, is_in_list: bool = False) -> Iterator[str | None]:
    """The leaves that a match must have. None stands for a demand that they cannot express."""
    if not (isinstance(value, dict | list) and value):
        yield _leaf(path, value)
        return
    if is_in_list and len(value) > 1:
        yield None  # That one item has them all.
    if isinstance(value, list):
        for item in value:
            yield from _asked(f"{path}*", item, is_in_list=True)
        return
    for key, item in value.items():
        if type(key) is str:
            yield from _asked(f"{path}{key!r}", item, is_in_list=is_in_list)
        else:
            yield None


def _leaf(path: str, value: object) -> str | None:
    """The same text for all values that are equal."""
    if type(value) is str:
        return f"{path}={value}"
    if type(value) is int or (type(value) is float and value.is_integer()):
        return f"{path}:{int(value):#x}"
    if type(value) in (float, bool, type(None)):
        return f"{path}:{value}"
    return f"{path}:{type(value).__name__}" if type(value) in (dict, list) else None


def _unknown(owner: str, key: str | None = None) -> int:
    return _label(owner, f"?{key!r}")


def _label(owner: str, leaf: str | None) -> int:
    text = f"{owner}\0{leaf}".encode(errors="surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=8).digest(), signed=True)
