"""The examples for one set of tools, and which examples and tools bear on a question."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from langchain_core.tools import BaseTool

from stepwell.local.encoder import TextEncoder
from stepwell.nodes.consulting.small_model.similarity import Floats, KindFinder, shortened
from stepwell.tools.contract import hints_of, only_reads
from stepwell.tools.examples import Example, read_examples

TALK, REFUSAL = "<talk>", "<refusals>"
"""The kinds of request that no tool meets. Every other kind is a tool's name."""

MOST_SHOWN, SHOWN_KINDS, OFFERED_KINDS = 3, 3, 5
SHOWN_SHARE, OFFERED_SHARE = 0.4, 0.25
"""Of the best kind's score."""
LEAST_FOR_TALK = 0.17
"""What is like no example most often needs no tool."""
NEAREST_FOR_A_CHAIN, STEP = 2, 0.22
"""An example of several steps must be among the very nearest, and each step must score so much."""
FAR = 0.42
"""The cosine of a question and a description, below which the tool most often does not fit."""
ANY_SIGN, SIGN_OF_ACTION = 0.1, 0.15
"""What a tool with side effects must score to be offered at all, and for the first reply."""
CLEAR, CLEAR_ALONE = 0.25, 0.45
"""From here a score decides which tools are offered, and from there it is no follow-up."""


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
    is_far: bool = False
    """Whether it is unlike what any tool is said to do."""


class DescriptionGuide:
    """For tools that have no examples. Only their descriptions can be compared with a question."""

    has_calls = False

    def __init__(self, tools: Mapping[str, BaseTool], encoder: TextEncoder | None) -> None:
        self.standing = _examples_of("made_up")
        self._encoder = encoder if tools else None
        described = [shortened(_described(tool)) for tool in tools.values()]
        self._meanings = self._encoder.encode(described) if self._encoder else None

    def bearing_on(self, question: str, earlier: str) -> Bearing:
        texts = [shortened(text) for text in (question, earlier) if text]
        asked = self._encoder.encode(texts) if self._encoder and texts else None
        if asked is None or self._meanings is None:
            return Bearing()
        return Bearing(is_far=bool((self._meanings @ asked.T).max() < FAR))


def guide_for(
    tools: Mapping[str, BaseTool], encoder: TextEncoder | None
) -> "DescriptionGuide | ExampleGuide":
    carried = dict.fromkeys(each for tool in tools.values() for each in _carried(tool))
    calling = [each for each in carried if each.tools <= tools.keys()]
    return ExampleGuide(calling, tools, encoder) if calling else DescriptionGuide(tools, encoder)


class ExampleGuide:
    has_calls = True

    def __init__(
        self, calling: Sequence[Example], tools: Mapping[str, BaseTool], encoder: TextEncoder | None
    ) -> None:
        shown = {name for each in calling for name in each.tools}
        self._tools, self._bare = tools, [name for name in tools if name not in shown]
        self._always = [n for n, t in tools.items() if n not in shown or hints_of(t).is_general]
        # What a tool with no examples can do is unknown, so nothing is said to be impossible.
        idle = (TALK,) if self._bare else (TALK, REFUSAL)
        entries = [(each, {kind}) for kind in idle for each in _examples_of(kind)]
        entries += [(each, set(each.tools) or {TALK}) for each in calling]
        self.standing = [each for each, _ in entries if each.is_standing]
        self._entries: list[Example | str] = [*(each for each, _ in entries), *self._bare]
        self._kinds = [*(kinds for _, kinds in entries), *({name} for name in self._bare)]
        texts = [each.request for each, _ in entries]
        texts += [_described(tools[name]) for name in self._bare]
        self._finder = KindFinder(texts, self._kinds, encoder)

    def bearing_on(self, question: str, earlier: str) -> Bearing:
        alike, scores = self._finder.compare(question)
        is_follow_up = bool(earlier) and max(scores.values()) < CLEAR_ALONE
        if is_follow_up:
            before = self._finder.compare(earlier)[1]
            scores = {kind: score + before[kind] / 2 for kind, score in scores.items()}
        scores[TALK] = max(scores[TALK], LEAST_FOR_TALK)
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        best = scores[ranked[0]]
        shown = [kind for kind in ranked[:SHOWN_KINDS] if scores[kind] >= best * SHOWN_SHARE]
        places = self._places(shown, alike, scores)
        examples = [self._entries[place] for place in reversed(places)]
        # Words alone are too unsure a guide to take a choice away.
        if best < CLEAR or not self._finder.knows_meanings or is_follow_up:
            return Bearing(examples)
        reading = {name for name, tool in self._tools.items() if only_reads(tool)}
        steps = {ranked[0]}.union(*(kinds for p in places if len(kinds := self._kinds[p]) > 1))
        actions = {k for k in (steps & self._tools.keys()) - reading if scores[k] >= CLEAR}
        likely = {kind for kind in ranked[:OFFERED_KINDS] if scores[kind] >= best * OFFERED_SHARE}
        likely = {kind for kind in likely if kind in reading or scores[kind] >= SIGN_OF_ACTION}
        likely = likely.union(self._always, *(self._kinds[place] for place in places))
        possible = likely | reading | {kind for kind in ranked if scores[kind] >= ANY_SIGN}
        is_clear = best >= 1.5 * max(scores[TALK], scores.get(REFUSAL, 0)) and not self._bare
        return Bearing(
            examples,
            likely & self._tools.keys(),
            possible & self._tools.keys(),
            ranked[0] in self._tools,
            is_clear and ranked[0] in reading,
            actions,
        )

    def _places(
        self, kinds: Sequence[str], alike: Floats, scores: Mapping[str, float]
    ) -> list[int]:
        """Two examples of a clearly best kind, and one of each other that those do not show."""
        places = sorted(range(len(alike)), key=lambda place: -alike[place])
        singles = [place for place in places if len(self._kinds[place]) == 1]
        chains = [
            place
            for place in places[:NEAREST_FOR_A_CHAIN]
            if place not in singles and min(map(scores.__getitem__, self._kinds[place])) >= STEP
        ]
        first = [*chains[:1], *(place for place in singles if kinds[0] in self._kinds[place])][:2]
        is_close = not chains and len(kinds) > 1 and scores[kinds[1]] > scores[kinds[0]] * 0.7
        found = sorted(first, key=places.index)[: 1 if is_close else 2]
        for kind in kinds[1:]:
            if all(kind not in self._kinds[place] for place in found):
                found += [place for place in singles if kind in self._kinds[place]][:1]
        return found[:MOST_SHOWN]


def _examples_of(kind: str) -> Iterable[Example]:
    return read_examples(Path(__file__).with_name(f"{kind.strip('<>')}.toml"))


def _described(tool: BaseTool) -> str:
    return f"{tool.name.replace('_', ' ')}: {tool.description}"


def _carried(tool: BaseTool) -> Iterable[Example]:
    examples = hints_of(tool).examples
    return read_examples(examples) if isinstance(examples, Path) else examples
