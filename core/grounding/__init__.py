"""Finding the figures and links in an answer that nothing in the conversation supports."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from langchain_core.messages import BaseMessage, ToolMessage

from stepwell.grounding.arithmetic import Operands
from stepwell.grounding.echoes import Echoes
from stepwell.grounding.figures import blank, figures_in, plain
from stepwell.grounding.links import address_of, is_known, links_in, without_links
from stepwell.grounding.marks import without_marks
from stepwell.grounding.scales import scales_named_in
from stepwell.grounding.values import Values
from stepwell.notes import notes_of
from stepwell.turns import given_text, is_refusal

EVIDENCE_MESSAGES = 400
# So short a result may be worked out from a table, and be in its thousands or millions.
SHORT_RESULT_CHARS = 300

_PROGRAM = re.compile(
    r"^[ \t]*```(?!(?:te?xt|plain\w*|markdown|md|[ct]sv|json|ya?ml)\b)\w.*?(?:^[ \t]*```|\Z)"
    # Within a line, a command or a name. A figure in backticks starts otherwise.
    r"|(?<![`\w])`[a-z./_][^`\n]{0,200}`(?!`)",
    re.M | re.S,
)


def evidence_in(messages: Sequence[BaseMessage], instructions: Sequence[str]) -> Iterator[str]:
    """All that may back a figure, newest first.

    The model's own words count only once they passed this check, however they came back.
    """
    recent = messages[-EVIDENCE_MESSAGES:]
    echoes = Echoes(recent)
    for message in reversed(recent):
        if not isinstance(message, ToolMessage):
            if message.type != "ai" or notes_of(message).get("grounded"):
                yield given_text(message)
        elif not is_refusal(message):
            yield echoes.removed_from(message)
    yield from (*instructions, str(date.today()))


def find_unsupported(answer: str, evidence: Iterable[str]) -> list[str]:
    """The answer's figures and links, as written, that no text in `evidence` supports.

    The evidence is read only as far as needed, so put the likeliest first.
    """
    links, figures = links_in(answer), _Figures(answer)
    for text in evidence if links or figures.open else ():
        if links:
            known = {address_of(link) for link in links_in(text)}
            links = [link for link in links if not is_known(address_of(link), known)]
        if figures.open:
            figures.look_in(without_links(text))
        if not links and not figures.open:
            break
    return list(dict.fromkeys([*figures.unsupported(), *links]))


class _Figures:
    """An answer's figures. Those that no evidence has backed so far are `open`."""

    def __init__(self, answer: str) -> None:
        self._answer = answer
        self.open = self._stated = list(figures_in(_prose_of(answer)))
        self._own_scales = scales_named_in(plain(answer)) if self.open else set()
        self._scales: set[int] = set()
        self._short: list[Values] = []

    def look_in(self, text: str) -> None:
        values = Values(text)
        self.open = [each for each in self.open if not values.support(each, self._own_scales)]
        if any(figure.scale for figure in self.open):
            self._scales |= values.scales
            self._short += [values] if len(text) <= SHORT_RESULT_CHARS else []

    def unsupported(self) -> list[str]:
        left = [f for f in self.open if not any(v.support_in(self._scales, f) for v in self._short)]
        starts = {figure.start for figure in left}
        operands = Operands([figure for figure in self._stated if figure.start not in starts])
        return [self._answer[each.start : each.end] for each in left if not operands.give(each)]


def _prose_of(answer: str) -> str:
    """Without what holds numbers that state nothing. All else keeps its place."""
    return without_links(_PROGRAM.sub(blank, without_marks(answer)))
