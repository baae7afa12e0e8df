"""What bears on one question, and which tools its scores leave to the model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from langchain_core.tools import BaseTool

from stepwell.nodes.consulting.small_model.steps import RequestStep, is_for_sums
from stepwell.tools.contract import hints_of, only_reads
from stepwell.tools.examples import Example

TALK, REFUSAL = "<talk>", "<refusals>"
"""The kinds of request that no tool meets. Every other kind is a tool's name."""

OFFERED_KINDS = 5
OFFERED_SHARE, OPENING_SHARE = 0.25, 0.5
"""Of the best kind's score."""
ANY_SIGN, SIGN_OF_ACTION = 0.1, 0.15
"""What a tool with side effects must score to be offered at all, and for the first reply."""
CLEAR, VERY_CLEAR = 0.25, 0.4
"""From here a score decides which tools are offered, and from there which may come first."""
LEAD = 1.25


@dataclass(frozen=True)
class Bearing:
    """What bears on one question."""

    examples: Sequence[Example | str] = ()
    """Best last, as the model copies most from there. A name is a tool with no examples."""
    first_tools: Collection[str] = ()
    """The only ones worth calling at first. Empty where that is not clear."""
    later_tools: Collection[str] = ()
    """Those that only read, and those that the question gives any sign of."""
    wants_a_tool: bool = False
    needs_lookup: bool = False
    """Whether it clearly cannot be answered without a tool that only reads."""
    actions: Collection[str] = ()
    """The tools with side effects that the question most likely asks for."""
    later_steps: Sequence[tuple[RequestStep, Example | str]] = ()
    """What it asks for after its first step, each with the nearest example."""
    openers: Collection[str] = ()
    """Where set, the first call should be to one of these."""
    may_need_sum: bool = True
    starts_at_source: bool = False
    """Whether those steps need what the first one finds."""
    is_far: bool = False
    """Whether it is unlike what any tool is said to do."""


class Ranking:
    """How like each kind of request a question is."""

    def __init__(self, scores: Mapping[str, float], tools: Mapping[str, BaseTool]) -> None:
        self.scores, self._tools = scores, tools
        self.kinds = sorted(scores, key=scores.__getitem__, reverse=True)
        self.first, self.best = self.kinds[0], scores[self.kinds[0]]
        self._reading = {name for name, tool in tools.items() if only_reads(tool)}
        self._idle = max(scores[TALK], scores.get(REFUSAL, 0))
        self._doing = max((scores[name] for name in tools.keys() - self._reading), default=0)

    def of_follow_up(self) -> Bearing:
        """Asked "and in Oslo?", it is apt to make up what it looked up the last time."""
        if self.first in self._reading and self.best >= LEAD * self._doing:
            return Bearing(first_tools=self._reading, needs_lookup=True)
        return Bearing()

    def of_question(self, shown: Sequence[Collection[str]], always: Collection[str]) -> Bearing:
        """`shown` holds the kinds of each example that goes with it."""
        tools, scores, reading = self._tools, self.scores, self._reading
        steps = {self.first}.union(*(kinds for kinds in shown if len(kinds) > 1))
        likely = self._above(self.best * OFFERED_SHARE).intersection(self.kinds[:OFFERED_KINDS])
        likely = (likely & (reading | self._above(SIGN_OF_ACTION))).union(always, *shown)
        likely &= tools.keys()
        return Bearing(
            first_tools=likely,
            later_tools=likely | reading | self._above(ANY_SIGN),
            wants_a_tool=self.first in tools,
            needs_lookup=self.first in reading and self.best >= 1.5 * self._idle,
            actions=(steps & self._above(CLEAR)) - reading,
            openers=self._openers(likely),
            may_need_sum=any(is_for_sums(tools[n]) and scores[n] >= ANY_SIGN for n in tools),
        )

    def _openers(self, likely: Collection[str]) -> set[str]:
        sources = {name for name in likely if hints_of(self._tools[name]).is_source}
        if self.first in sources and self.best >= LEAD * self._doing:
            return sources
        if self.first not in self._tools or self.best < VERY_CLEAR:
            return set()
        return self._above(self.best * OPENING_SHARE) | (sources & self._above(CLEAR))

    def _above(self, least: float) -> set[str]:
        return {name for name in self._tools if self.scores[name] >= least}
