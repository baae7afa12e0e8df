"""What the scripted model says, and how a run's answer is checked."""

import asyncio
import itertools
import random
from dataclasses import dataclass, field

from benchmarks.speed.errors import Failure

# Made-up words, drawn anew for each answer, so that no store gains from answers that repeat.
_SYLLABLES = [onset + vowel for onset in "bdgklmnprstv" for vowel in "aeiou"]
WORDS = [f" {first}{second}" for first, second in itertools.product(_SYLLABLES, repeat=2)]

_WEATHER = [("get_weather", {"city": "Lisbon"}), ("get_weather", {"city": "Oslo"})]
_RESULTS = ("21.5", "13.25", "8.25")
PLANS = {
    "chat": [],
    "steps": [_WEATHER, [("calculate", {"expression": "21.5 - 13.25"})]],
    "references": [
        [*_WEATHER, ("calculate", {"expression": "{{call1.temperature}} - {{call2.temperature}}"})]
    ],
}
"""The calls of each model reply that comes before the answer."""


class Gate:
    """Keeps answers unfinished until a given number of them have begun."""

    def __init__(self, count):
        self.missing = count
        self.opened = asyncio.Event()

    async def wait(self):
        self.missing -= 1
        if not self.missing:
            self.opened.set()
        await self.opened.wait()


@dataclass
class Job:
    """One turn. Its number stands in both the question and the answer."""

    number: int
    length: int
    plan: str = "steps"
    think_seconds: float = 0
    pace_seconds: float = 0
    gate: Gate | None = None
    model_calls: int = 0
    sent: list[float] = field(default_factory=list)
    """When each paced token left the model."""

    def __post_init__(self):
        self.question = f"Job {self.number}: how much warmer is Lisbon than Oslo today?"
        words = random.Random(self.number).choices(WORDS, k=self.length - 1)
        self.tokens = [f"Job {self.number}:", *words]
        self.answer = "".join(self.tokens)

    def next_calls(self, results):
        """The calls to make after these tool results, or none when it is time to answer."""
        self.model_calls += 1
        for wanted, result in zip(_RESULTS, results, strict=False):
            if wanted not in result:
                raise Failure(f"a tool result lacks {wanted}: {result[:200]}")
        made = 0
        for calls in PLANS[self.plan]:
            if made == len(results):
                return calls
            made += len(calls)
        return []

    def check(self, answer):
        if answer != self.answer:
            raise Failure(f"wrong answer: {answer[:200]!r}" if answer else "no answer tokens")
        if self.model_calls != (planned := len(PLANS[self.plan]) + 1):
            raise Failure(f"a run made {self.model_calls} model calls, not {planned}")
