"""Whether a figure follows, in one step, from supported figures that stand near it.

Some step leads from enough numbers to almost any other, so only steps that make sense are tried.
"""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from decimal import Decimal

from stepwell.grounding import units
from stepwell.grounding.figures import Figure
from stepwell.grounding.units import can_back
from stepwell.grounding.values import converted

NEAR_CHARS = 400
MOST_BEFORE = 6
MOST_AFTER = 2
LONGEST_SUM = 30


class Operands:
    def __init__(self, supported: Sequence[Figure]) -> None:
        """They are in the order of the text."""
        self._figures = [figure for figure in supported if figure.unit.is_amount]

    def give(self, figure: Figure) -> bool:
        if not figure.unit.is_amount:
            return False
        place = bisect.bisect(self._figures, figure.start, key=lambda other: other.start)
        around = self._figures[max(place - MOST_BEFORE, 0) : place + MOST_AFTER]
        near = [other for other in around if abs(other.start - figure.start) <= NEAR_CHARS]
        ranges = figure.ranges()
        for other in near:
            if any(a <= other.value <= b for a, b in converted(ranges, figure.unit, other.unit)):
                return True
        pairs = itertools.combinations(near, 2)
        results = itertools.chain(
            (result for a, b in pairs for result in _results(a, b, figure)),
            _totals(self._figures[max(place - LONGEST_SUM, 0) : place], figure),
        )
        # In "from 5 to 8, a rise of 3 million", the scale is said once.
        if figure.scale and not any(other.scale for other in near):
            ranges += [(a.scaleb(-figure.scale), b.scaleb(-figure.scale)) for a, b in ranges]
        return any(low <= x <= high for r in results for x in (r, -r) for low, high in ranges)


def _results(first: Figure, second: Figure, wanted: Figure) -> Iterator[Decimal]:
    if units.YEAR in (first.unit, second.unit):
        if first.unit == second.unit and wanted.unit.kind in ("time", ""):
            yield first.value - second.value
        return
    unit, other, amounts = first.unit, second.unit, [first.value, second.value]
    if unit.kind == other.kind and unit.size and other.size:  # Such as kg and g.
        unit = other = wanted.unit if wanted.unit.kind == unit.kind and wanted.unit.size else unit
        amounts = [unit.from_common(each.unit.to_common(each.value)) for each in (first, second)]
    is_alike = can_back(unit, other)
    for a, b in itertools.permutations(amounts):
        if is_alike and can_back(unit, wanted.unit):
            yield from (a + b, a - b, (a + b) / 2)
        if b and wanted.unit == units.PERCENT:
            yield from (a / b * 100, (a - b) / b * 100) if is_alike else ()
        elif b and unit != other:  # So much for each.
            yield a / b
        elif b and wanted.unit.kind in ("", "thing", "multiple"):
            yield from (a / b, (a - b) / b)
    if wanted.unit != units.PERCENT:
        yield from _products(first, second)


def _products(first: Figure, second: Figure) -> Iterator[Decimal]:
    if (first.unit == units.PERCENT) != (second.unit == units.PERCENT):
        whole = second.value if first.unit == units.PERCENT else first.value
        part = first.value * second.value / 100
        yield from (part, whole + part, whole - part)
    elif first.unit != second.unit or first.unit.kind in ("", "thing", "length"):
        yield first.value * second.value


def _totals(before: Sequence[Figure], wanted: Figure) -> Iterator[Decimal]:
    """The sum and the mean of the last three or more of its kind, as at the foot of a column."""
    values = [other.value for other in reversed(before) if other.unit == wanted.unit]
    for count, total in enumerate(itertools.accumulate(values), 1):
        if count > 2 and wanted.unit != units.YEAR:
            yield total
            if wanted.value != wanted.value.to_integral_value():
                yield total / count
