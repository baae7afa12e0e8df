"""How well the figure check does, on the answers that the evaluation has recorded."""

import random
import re

from stepwell.grounding import find_unsupported

FIGURE = re.compile(r"(?<![\w.:/-])\d+(?:\.(\d+))?(?![\w:/]|[.,、)]\D)", re.ASCII)
CHANGES_OF_A_FIGURE = 10


def report(records):
    """Alarms on right answers, and catches when one figure of such an answer is falsified."""
    answers = [*_right_answers(records)]
    if not answers:
        return ""
    alarms = {
        answer: flagged
        for answer, evidence in answers
        if (flagged := find_unsupported(answer, evidence))
    }
    catches = [
        bool(find_unsupported(wrong, evidence))
        for answer, evidence in answers
        if answer not in alarms
        for wrong in _falsified(answer)
    ]
    return "\n".join(
        [
            f"Figure check: {len(alarms)} alarms on {len(answers)} right answers with figures;"
            f" caught {sum(catches)} of {len(catches)} falsified figures.",
            *(f"- {flagged} in {answer!r}" for answer, flagged in alarms.items()),
        ]
    )


def _right_answers(records):
    """Those of either agent that used a tool and hold a figure, each with its evidence."""
    for record in records:
        evidence = []
        for turn in record.get("turns", ()):
            messages = turn["messages"]
            evidence += [m["content"] for m in messages if m["role"] != "assistant"]
            used_tools = any(message["role"] == "tool" for message in messages)
            if used_tools and not turn["faults"] and re.search(r"\d", turn["answer"]):
                yield turn["answer"], list(evidence)


def _falsified(answer):
    """The answer with one figure moved by 10 to 50 percent, or by 1 if that is more."""
    chance = random.Random(answer)
    for match in FIGURE.finditer(answer):
        for _ in range(CHANGES_OF_A_FIGURE):
            value = float(match[0])
            moved = value + chance.choice((-1, 1)) * max(value * chance.uniform(0.1, 0.5), 1)
            yield f"{answer[: match.start()]}{moved:.{len(match[1] or '')}f}{answer[match.end() :]}"
