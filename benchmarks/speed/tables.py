"""Rows of figures with their goals, and how they are written as Markdown."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.speed.servers import TWO_WORKERS, is_ours, is_peer

LABELS = {
    "stepwell": "Stepwell",
    "stepwell-2": "Stepwell × 2",
    "stepwell-postgres": "Stepwell",
    "stepwell-postgres-2": "Stepwell × 2",
    "langgraph-dev": "langgraph dev",
    "aegra": "Aegra",
    "aegra-2": "Aegra × 2",
    "skeino": "skeino",
    "floor": "No server",
    "markitdown": "markitdown",
}
MISSED = "**missed**"


@dataclass(frozen=True)
class Goal:
    bound: float
    is_least: bool = False
    is_ratio: bool = True

    def judge(self, value, ratio=None):
        judged = ratio if self.is_ratio else value
        text = f"{'≥' if self.is_least else '≤'} {self.bound:g}{'×' if self.is_ratio else ''}"
        if judged is None:
            return f"{text}: not measured"
        is_met = judged >= self.bound if self.is_least else judged <= self.bound
        shown = times(judged) if self.is_ratio else number(judged)
        return f"{text}: met" if is_met else f"{text}: {MISSED} at {shown}"


def at_least(ratio):
    return Goal(ratio, is_least=True)


def at_most(ratio):
    return Goal(ratio)


def limit(value):
    return Goal(value, is_ratio=False)


@dataclass(frozen=True)
class Row:
    """A measure that is taken on every server. The title may name sizes, as `{clients}`."""

    measure: str
    title: str
    goal: Goal | None = None
    more_is_better: bool = False
    above_floor: bool = False
    summary: Callable = statistics.median
    is_compared: bool = True
    workers_goal: Goal | None = None
    """For two of Stepwell's workers against one."""

    def title_in(self, sheet):
        return self.title.format(**sheet.conditions["sizes"])

    def figures(self, sheet):
        figures = {name: sheet.figure(name, self.measure, self.summary) for name in LABELS}
        figures = {name: figure for name, figure in figures.items() if figure is not None}
        if not self.above_floor:
            return figures
        floor = figures.pop("floor", None)
        return {} if floor is None else {name: f - floor for name, f in figures.items()}

    def ours_and_ratio(self, sheet):
        """Stepwell's best figure at any number of workers, and its ratio to the peers' best."""
        figures = self.figures(sheet) if self.is_compared else {}
        pick = max if self.more_is_better else min
        ours = pick((figures[name] for name in filter(is_ours, figures)), default=None)
        best = pick((figures[name] for name in filter(is_peer, figures)), default=0)
        return ours, (ours / best if ours is not None and best > 0 else None)


def comparison(sheet, rows):
    names = [name for name in LABELS if name in sheet.samples or name in sheet.failures]
    lines = []
    for row in rows:
        figures, (ours, ratio) = row.figures(sheet), row.ours_and_ratio(sheet)
        cells = [number(figures.get(name)) for name in names]
        verdict = row.goal.judge(ours, ratio) if row.goal else ""
        lines.append([row.title_in(sheet), *cells, times(ratio), verdict])
    table = markdown(["Measure", *map(LABELS.get, names), "To the best peer", "Goal"], lines)
    return "\n\n".join(filter(None, [table, _two_against_one(sheet, rows)]))


def _two_against_one(sheet, rows):
    lines = []
    for row in rows:
        figures = row.figures(sheet)
        for one, two in TWO_WORKERS.items():
            if row.workers_goal and is_ours(one) and {one, two} <= figures.keys():
                ratio = figures[two] / figures[one]
                title = f"{row.title_in(sheet)}: two workers against one"
                lines.append([title, times(ratio), row.workers_goal.judge(None, ratio)])
    return lines and markdown(["Measure", "Ratio", "Goal"], lines)


def rate_row(measure, title, goal):
    return Row(measure, title, goal, more_is_better=True, workers_goal=at_least(1.5))


def growth(sheet, heads, rows):
    """Rows of (measure, title, goal) for Stepwell's `measure_small` and `measure_large`."""
    lines = []
    for measure, title, goal in rows:
        small, large = (sheet.figure("stepwell", f"{measure}_{end}") for end in ("small", "large"))
        ratio = large / small if small and large is not None else None
        verdict = goal.judge(large, ratio) if goal else ""
        lines.append([title, number(small), number(large), times(ratio), verdict])
    width = None if any(goal for *_, goal in rows) else -1
    return markdown(["Measure", *heads, "Ratio", "Goal"][:width], [line[:width] for line in lines])


def markdown(heads, lines):
    return "\n".join(f"| {' | '.join(line)} |" for line in (heads, ["---"] * len(heads), *lines))


def number(value):
    if value is None:
        return "–"
    return f"{value:,.{0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2}f}"


def times(ratio):
    return "–" if ratio is None else f"{number(ratio)}×"
