"""The examples for one set of tools, and which examples and tools bear on a question."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from langchain_core.tools import BaseTool

from stepwell.local.encoder import TextEncoder
from stepwell.nodes.consulting.small_model.bearing import CLEAR, REFUSAL, TALK, Bearing, Ranking
from stepwell.nodes.consulting.small_model.similarity import Floats, KindFinder, shortened
from stepwell.nodes.consulting.small_model.steps import RequestStep, steps_in
from stepwell.tools.contract import hints_of, only_reads
from stepwell.tools.examples import Example, read_examples
from stepwell.words import terms

MOST_SHOWN, SHOWN_KINDS = 3, 3
SHOWN_SHARE = 0.4
"""Of the best kind's score."""
LEAST_FOR_TALK = 0.17
"""What is like no example most often needs no tool."""
NEAREST_FOR_A_CHAIN, STEP = 2, 0.22
"""An example of several steps must be among the very nearest, and each step must score so much."""
CLEAR_ALONE, FRAGMENT_BYTES = 0.45, 45
"""A question that scores less is read with the one before, and one so short may only repeat it."""
MOST_FOR_A_NAME = 3
FAR = 0.42
"""The cosine of a question and a description, below which the tool most often does not fit."""


class DescriptionGuide:
    """For tools that have no examples. Only their descriptions can be compared with a question."""

    has_calls = False
    common: frozenset[str] = frozenset()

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
        counts = Counter(word for text in texts for word in set(terms(text)))
        self.common = frozenset(word for word, count in counts.items() if count > MOST_FOR_A_NAME)
        """The words that are too usual to be one example's subject."""
        self._finder = KindFinder(texts, self._kinds, encoder)

    def bearing_on(self, question: str, earlier: str) -> Bearing:
        whole = self._as_a_whole(question, earlier)
        steps = steps_in(question, self._finder, self._tools) if whole.later_tools else ()
        if not steps:
            return whole
        names = {step.tool for step in steps}
        bearing = replace(
            whole,
            first_tools=names.union(whole.first_tools),
            later_tools=names.union(whole.later_tools),
            actions={name for name in names if not only_reads(self._tools[name])},
            openers=(),
            may_need_sum=True,
            later_steps=[(step, self._nearest(step)[0]) for step in steps[1:]],
        )
        if not hints_of(self._tools[steps[0].tool]).is_source:
            return bearing
        # Shown the later steps, it skips the source and makes up what that would have said.
        sources = {name for name in bearing.first_tools if hints_of(self._tools[name]).is_source}
        examples = self._nearest(steps[0])[1::-1]
        return replace(
            bearing,
            examples=examples,
            first_tools=sources,
            needs_lookup=True,
            starts_at_source=True,
        )

    def _nearest(self, step: RequestStep) -> list[Example | str]:
        places = sorted(range(len(self._entries)), key=lambda place: -step.alike[place])
        own = (place for place in places if step.tool in self._kinds[place])
        return [self._entries[place] for place in sorted(own, key=lambda p: len(self._kinds[p]))]

    def _as_a_whole(self, question: str, earlier: str) -> Bearing:
        alike, scores = self._finder.compare(question)
        is_follow_up = bool(earlier) and max(scores.values()) < CLEAR_ALONE
        if is_follow_up:
            before = self._finder.compare(earlier)[1]
            share = 1 if max(scores.values()) < CLEAR else 0.5
            scores = {kind: score + before[kind] * share for kind, score in scores.items()}
        # To write a message is much like to send one. Shown only a refusal, it refuses both.
        talk = max(scores[TALK], LEAST_FOR_TALK, scores.get(REFUSAL, 0) * 0.75)
        scores = {**scores, TALK: talk}
        ranking = Ranking(scores, self._tools)
        shown = [k for k in ranking.kinds[:SHOWN_KINDS] if scores[k] >= ranking.best * SHOWN_SHARE]
        places = self._places(shown, alike, scores)
        # Words alone are too unsure a guide to take a choice away.
        if ranking.best < CLEAR or not self._finder.knows_meanings:
            bearing = Bearing()
        elif is_follow_up:
            is_fragment = len(question.encode(errors="replace")) <= FRAGMENT_BYTES
            bearing = ranking.of_follow_up() if is_fragment else Bearing()
        else:
            bearing = ranking.of_question([self._kinds[place] for place in places], self._always)
        return replace(
            bearing,
            examples=[self._entries[place] for place in reversed(places)],
            needs_lookup=bearing.needs_lookup and not self._bare,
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
