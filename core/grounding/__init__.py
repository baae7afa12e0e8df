"""Finding the figures and links in an answer that nothing in the conversation supports."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from langchain_core.messages import BaseMessage, ToolMessage

from stepwell.grounding.echoes import Echoes
from stepwell.grounding.figures import Values, figures_in
from stepwell.grounding.links import address_of, is_known, links_in, without_links
from stepwell.grounding.marks import without_marks
from stepwell.notes import notes_of
from stepwell.turns import given_text, is_refusal

EVIDENCE_MESSAGES = 400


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
    links, figures = links_in(answer), list(figures_in(without_links(without_marks(answer))))
    for text in evidence if links or figures else ():
        if links:
            known = {address_of(link) for link in links_in(text)}
            links = [link for link in links if not is_known(address_of(link), known)]
        if figures:
            values = Values(without_links(text))
            figures = [figure for figure in figures if not values.support(figure)]
        if not links and not figures:
            break
    return list(dict.fromkeys([*(figure.text for figure in figures), *links]))
