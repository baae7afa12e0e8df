"""The number of each source in a thread, and results as the model reads them, with those numbers.

A result is stored without numbers, as calls that run at once cannot agree on any. They follow from
the order of the calls, so they never change while the thread grows.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import cast

import orjson
from langchain_core.messages import BaseMessage, ToolMessage

from stepwell.grounding.links import page_of
from stepwell.grounding.marks import Mark, marks_in, replaced
from stepwell.notes import details_of, notes_of
from stepwell.state import Source
from stepwell.turns import results_in, rounds_in, sourced_answers, text_of

SHOWN_UNCITED = 3

_URL_FIELD = re.compile(r'"url": ?"([^"]*)"')
_OWN_NUMBER = re.compile(r', ?"number": ?\d+, ?"cited": ?(?:true|false)')


class Numbering:
    def __init__(self, messages: Sequence[BaseMessage]) -> None:
        self.by_number: dict[int, Source] = {}
        self._numbers: dict[str, int] = {}
        # An answer's numbers hold even where a client has trimmed the results away.
        for answer in sourced_answers(messages):
            for source in notes_of(answer)["sources"]:
                if "number" in source and source["number"] not in self.by_number:
                    self._add(source, iter([source["number"]]))
        free = (number for number in itertools.count(1) if number not in self.by_number)
        # The second list adds any result whose call a client has trimmed away.
        results = results_in(messages)
        for result in (*results_by_call(messages), *results) if results else ():
            for source in details_of(result).get("sources", ()):
                self._add(source, free)

    def number_of(self, url: str) -> int | None:
        return self._numbers.get(page_of(url))

    def adopted(self, sources: Sequence[Source]) -> list[Source]:
        """Sources of this thread's results, under this thread's numbers."""
        return [source | {"number": self._numbers[page_of(source["url"])]} for source in sources]

    def renumbered(self, result: ToolMessage) -> str:
        """Its text. Another agent's answer cites by numbers of its own, which become ours."""
        details, text = details_of(result), text_of(result)
        theirs = {s["number"]: s["url"] for s in details.get("sources", ()) if "number" in s}

        def ours(mark: Mark) -> str:
            numbers = tuple(self.number_of(theirs.get(number, "")) for number in mark.numbers)
            # One that meant nothing there must not come to mean something here.
            is_harmless = not any(numbers) and self.by_number.keys().isdisjoint(mark.numbers)
            if numbers == mark.numbers or is_harmless:
                return mark.text
            return "".join(f"[{number or '?'}]" for number in numbers)

        if not theirs and details["kind"] != "part_answer":
            return text
        return _OWN_NUMBER.sub("", replaced(text, marks_in(text), ours))

    def shown(self, result: ToolMessage) -> ToolMessage:
        """Each number stands beside its link, or else at the start, which no cut takes away."""
        details = details_of(result)
        sources = details.get("sources", [])
        if details["kind"] == "part_answer":
            sources = worth_showing(sources)
        elif not sources:
            return result
        unplaced = {source["url"]: source for source in sources}

        def with_number(field: re.Match[str]) -> str:
            is_source = unplaced.pop(field[1], None)
            return f'"cite":"[{self.number_of(field[1])}]",{field[0]}' if is_source else field[0]

        text = _URL_FIELD.sub(with_number, self.renumbered(result))
        labels = list(map(label_of, self.adopted(list(unplaced.values()))))
        if labels and text.startswith('{"'):
            text = f'{{"cite":{orjson.dumps(labels).decode()},{text[1:]}'
        elif labels:
            text = "\n".join(["Sources:", *labels, "", text])
        return result.model_copy(update={"content": text})

    def _add(self, source: Source, numbers: Iterator[int]) -> None:
        if (page := page_of(source["url"])) not in self._numbers:
            self._numbers[page] = number = next(numbers)
            self.by_number[number] = Source(title=source["title"], url=source["url"], number=number)


def numbered(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The thread as the model is to read it."""
    if not results_in(messages):
        return list(messages)
    numbering = Numbering(messages)
    return [numbering.shown(cast(ToolMessage, m)) if m.type == "tool" else m for m in messages]


def results_by_call(messages: Sequence[BaseMessage]) -> list[ToolMessage]:
    return [result for calls in rounds_in(messages) for _, result in calls if result]


def worth_showing(sources: Sequence[Source]) -> list[Source]:
    """The cited ones, or the first few where none is. One that does not say counts as cited."""
    return [s for s in sources if s.get("cited", True)] or list(sources[:SHOWN_UNCITED])


def label_of(source: Source) -> str:
    """On one line. A file is known by its path, which is its title."""
    number = f"[{source['number']}] " if "number" in source else ""
    title, url = " ".join(source["title"].split()), source["url"]
    return number + (title if url.startswith("/") or title == url else f"{title} <{url}>")
