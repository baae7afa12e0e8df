"""The steps of a request that asks for several things, found one clause at a time."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from langchain_core.tools import BaseTool

from stepwell.nodes.consulting.small_model.similarity import Floats, KindFinder, shortened
from stepwell.tools.contract import hints_of, only_reads

SHORTEST_BYTES, MOST_CLAUSES = 10, 6
FOR_A_LOOKUP, FOR_THE_REST = 0.35, 0.45
"""What a clause must score to count as a step."""
_BOUNDARY = re.compile(r"[，。；？！]|[,.;?!] | and | then ")


@dataclass(frozen=True)
class RequestStep:
    tool: str
    words: str
    alike: Floats
    """How like each example the words are."""


def steps_in(question: str, finder: KindFinder, tools: Mapping[str, BaseTool]) -> list[RequestStep]:
    """In order, with each tool once. Empty unless there are several."""
    parts = map(str.strip, _BOUNDARY.split(shortened(question)))
    clauses = [part for part in parts if len(part.encode()) >= SHORTEST_BYTES][:MOST_CLAUSES]
    found: dict[str, RequestStep] = {}
    for words in clauses if len(clauses) > 1 else ():
        alike, scores = finder.compare(words)
        kinds = (kind for kind in scores if not found or not is_for_sums(tools.get(kind)))
        name = max(kinds, key=scores.__getitem__)
        if name in tools and scores[name] >= _least_for(tools[name], is_first=not found):
            found.setdefault(name, RequestStep(name, words, alike))
    return list(found.values()) if len(found) > 1 else _in_one_clause(question, finder, tools)


def _in_one_clause(
    question: str, finder: KindFinder, tools: Mapping[str, BaseTool]
) -> list[RequestStep]:
    """A lookup of something that a source names: "the weather at the last stop in trip.txt"."""
    alike, scores = finder.compare(question)
    clear = [name for name in tools if scores[name] >= FOR_THE_REST and only_reads(tools[name])]
    sources = [name for name in clear if hints_of(tools[name]).is_source]
    lookups = [name for name in clear if name not in sources and not is_for_sums(tools[name])]
    names = [*sources[:1], *lookups[:1]] if sources and lookups else []
    return [RequestStep(name, question, alike) for name in names]


def is_for_sums(tool: BaseTool | None) -> bool:
    """Any clause with a figure is like a sum, and a later sum that is left out is noticed."""
    return hints_of(tool).for_stray_figure is not None


def _least_for(tool: BaseTool, *, is_first: bool) -> float:
    if hints_of(tool).is_source and not is_first:  # It only says where to look.
        return float("inf")
    return FOR_A_LOOKUP if only_reads(tool) and not is_for_sums(tool) else FOR_THE_REST
