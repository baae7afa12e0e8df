"""Finding the tool whose schema made a model's server refuse the whole request."""

import json
import re
from collections.abc import Iterator, Sequence

from stepwell.errors import ModelError
from stepwell.nodes.offer import Offer, is_built_in
from stepwell.tools.names import origin_of
from stepwell.tools.schemas import Function, fields_of

MOST_SINGLE_GUESSES = 4
_ABOUT_REQUEST = re.compile(r"refused the request \(HTTP (400|422)|too long for the model")
_ABOUT_SCHEMAS = re.compile(r"schema|grammar|declaration|function\.|tools[\[.]", re.I)
_PLACE = re.compile(r"(?:tools|declarations)(?:[\[.]|['\"], )(\d+)", re.I)
_PLAIN_TYPES = ("string", "number", "integer", "boolean")


class Suspects:
    """Ever wider guesses. A tool that is suspected is offered on demand, so it still works."""

    def __init__(self) -> None:
        self._named: frozenset[str] = frozenset()
        self._guesses: Iterator[list[str]] | None = None

    def after(self, error: ModelError, offer: Offer) -> frozenset[str]:
        """The tools to leave out of the next try, or none if it is time to give up."""
        words = str(error)
        is_about_schemas = bool(_ABOUT_SCHEMAS.search(words))
        if not (_ABOUT_REQUEST.search(words) or (is_about_schemas and "HTTP 500" in words)):
            return frozenset()
        outside = [f for f in offer.sent if not is_built_in(offer.tools[f["name"]])]
        if is_about_schemas and (named := _named(words, offer.sent, outside)):
            self._named |= named
            return self._named
        if self._guesses is None:
            added = [f["name"] for f in outside if origin_of(offer.tools[f["name"]])]
            self._guesses = _guesses(words, outside) if is_about_schemas else iter([added])
        guess = next(self._guesses, [])
        return self._named.union(guess) if guess else frozenset()


def _named(words: str, sent: Sequence[Function], outside: Sequence[Function]) -> set[str]:
    """By a quoted name, or else by its place in the request. Gemini's list is within the first."""
    names = {function["name"] for function in outside}
    quoted = re.findall(r"(?:function|tool):? \W{1,2}([\w-]+)", words, re.I)
    places = [int(place) for place in _PLACE.findall(words)[-1:] if int(place) < len(sent)]
    return names.intersection(quoted) or names.intersection(sent[at]["name"] for at in places)


def _guesses(words: str, outside: Sequence[Function]) -> Iterator[list[str]]:
    """Alone, those with a field that the error names or with the oddest ones; then more at once."""
    fields = set(re.findall(r"properties\W{1,3}([\w-]+)", words))
    oddness = {function["name"]: _oddness(function, fields) for function in outside}
    ranked = sorted(oddness, key=oddness.__getitem__, reverse=True)
    odd = [name for name in ranked if any(oddness[name])]
    guesses = [*([name] for name in ranked[:MOST_SINGLE_GUESSES]), odd, ranked]
    return (list(guess) for guess in dict.fromkeys(map(tuple, guesses)) if guess)


def _oddness(function: Function, named_fields: set[str]) -> tuple[int, int]:
    fields = fields_of(function["parameters"])
    odd = [field for field in fields.values() if field.get("type") not in _PLAIN_TYPES]
    return len(named_fields & fields.keys()), sum(len(json.dumps(field)) for field in odd)
