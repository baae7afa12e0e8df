"""A result without what the model itself wrote into a call, and then read back."""

import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property

from langchain_core.messages import BaseMessage, ToolMessage

from stepwell.grounding.figures import figures_in, without_figures
from stepwell.grounding.links import address_of, links_in, without_links
from stepwell.notes import details_of
from stepwell.turns import exchanges_in, is_independent, text_of, values_in

# A whole number up to this, as an argument of its own, is a limit or a page and states nothing.
LARGEST_OPTION = 20


class Echoes:
    """Taking out a figure that the model copied loses nothing: its origin still supports it."""

    def __init__(self, messages: Sequence[BaseMessage]) -> None:
        self._messages = messages

    def removed_from(self, result: ToolMessage) -> str:
        text, details = text_of(result), details_of(result)
        if is_independent(result):
            # Only its own call can show here, and a source that bears out a guess is evidence.
            for value in values_in(details["args"]):
                if isinstance(value, str) and re.search(r"\d", value) and len(value) <= len(text):
                    text = re.sub(rf"(?ai)(?<![\w.]){re.escape(value)}(?!\.?\w)", " ", text)
            return " ".join([text, *(source["url"] for source in details.get("sources", ()))])
        if details["kind"] == "part_answer":
            # Another agent's answer, which was checked there, or not.
            strays = set(_stated_in("\n".join(details["unsupported"])))
            return _without(text, strays.__contains__) if details.get("checked") else ""
        places, firsts = self._written
        place = places[id(result)]
        return _without(text, lambda stated: firsts.get(stated, place + 1) <= place)

    @cached_property
    def _written(self) -> tuple[dict[int, int], dict[Decimal | str, int]]:
        """Each result's place, and the place at which the model first wrote each figure or link."""
        places: dict[int, int] = {}
        firsts: dict[Decimal | str, int] = {}
        for place, (args, result) in enumerate(exchanges_in(self._messages)):
            places[id(result)] = place
            if not is_independent(result):
                said = "\n".join(str(value) for value in values_in(args) if not _is_option(value))
                for stated in _stated_in(said):
                    firsts.setdefault(stated, place)
        return places, firsts


def _stated_in(text: str) -> Iterator[Decimal | str]:
    yield from (abs(figure.value) for figure in figures_in(without_links(text)))
    yield from map(address_of, links_in(text))


def _without(text: str, is_own: Callable[[Decimal | str], bool]) -> str:
    links = [link for link in links_in(text) if not is_own(address_of(link))]
    return " ".join([without_figures(without_links(text), is_own), *links])


def _is_option(value: object) -> bool:
    return isinstance(value, int) and 0 <= value <= LARGEST_OPTION
