"""Which of a thread's sources a text cites, by number or by link."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from langchain_core.messages import BaseMessage

from stepwell.grounding.links import links_in
from stepwell.grounding.marks import Mark, marks_in
from stepwell.grounding.numbering import Numbering
from stepwell.notes import details_of
from stepwell.turns import results_in, text_of

QUOTED_CHARS = 20

_REFERENCE = re.compile(r"^[ \t>*-]*[\[【]\^?(\d{1,3})[\]】](?!\()(.*)", re.M)
_FILE_LINK = re.compile(r"(?<![\w/])/files/[^\s)>\]]*[\w]")
_BRACKETED = re.compile(r"[\[【［]\^?\d[^\[\]【】\n]{0,120}[\]】］]")


@dataclass(frozen=True)
class Cited:
    numbers: set[int]
    unknown: list[str]
    """The marks, as written, that name a source which the thread does not have."""


class Citations:
    def __init__(self, messages: Sequence[BaseMessage]) -> None:
        self.numbering = Numbering(messages)
        self._messages = messages

    def of(self, text: str) -> Cited:
        marks, known = self.marks_of(text), self.numbering.by_number.keys()
        numbers = {number for mark in marks for number in mark.numbers if number in known}
        unknown = [mark.text for mark in marks if not known >= set(mark.numbers)]
        return Cited(numbers.union(self.linked_in(text)), unknown)

    def marks_of(self, text: str) -> list[Mark]:
        """Without a page's own footnotes, and the numbers that the text itself gives to links."""
        own = {int(number) for number, rest in _REFERENCE.findall(text) if links_in(rest)}
        return [
            Mark(mark.start, mark.end, mark.text, numbers)
            for mark in marks_in(text)
            if (numbers := tuple(number for number in mark.numbers if number not in own))
            and _with_context(text, mark.start, mark.end) not in self._quotable
        ]

    def linked_in(self, text: str) -> Iterator[int]:
        links = [*links_in(text), *_FILE_LINK.findall(text)]
        return filter(None, map(self.numbering.number_of, links))

    @cached_property
    def _quotable(self) -> set[str]:
        """Each bracketed number that others wrote, with the words before it."""
        texts = [text_of(message) for message in self._messages if message.type == "human"]
        written: set[str] = set()
        for result in results_in(self._messages):
            details = details_of(result)
            written.update(details.get("files", ()))
            is_ours = any(
                "number" in s or s["title"] in written for s in details.get("sources", ())
            )
            if details["kind"] != "part_answer" and not is_ours:
                texts.append(text_of(result).replace("\\n", "\n").replace('\\"', '"'))
        found = (_with_context(t, *match.span()) for t in texts for match in _BRACKETED.finditer(t))
        return {passage for passage in found if len(passage.partition("[")[0].strip()) > 1}


def _with_context(text: str, start: int, end: int) -> str:
    """A mark and what stands before it, back to the start of its line or quotation."""
    return re.split('[\n"“「]', text[max(start - QUOTED_CHARS, 0) : start])[-1] + text[start:end]
