"""The numbers that one source holds, and whether they back a figure."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from decimal import Decimal
from functools import cached_property

from stepwell.grounding import units
from stepwell.grounding.figures import Figure, Range, numbers_in, plain
from stepwell.grounding.scales import SCALES, scales_named_in
from stepwell.grounding.spelt import spelt_in
from stepwell.grounding.units import Unit, can_back

# Where only a field's name gives the unit, m may restate cm, km m, kg g, and t kg.
_BARE_KINDS = ("length", "mass")
_METRIC_STEPS = {Decimal(100): 2, Decimal(1000): 3, Decimal(10**5): 3, Decimal(10**6): 3}
_FOOTNOTE = re.compile(r"(?<=[^\s:,\[])(?:\[\d{1,3}\])++")
_PAIR = re.compile(r"(?<![\d.])(\d{1,3})(?=(?: ?[-–:./比点时h] ?| to )(\d{1,3})(?!\d))")
_POWER_OF_TEN = re.compile(r"(?<![\d.])(?:(\d+(?:\.\d+)?) ?[×x·] ?)?10<sup>([-−]?\d{1,3})</sup>")
_RAISED_CENTS = re.compile(r"(?<![\d,])(\d[\d,]*)\.?<sup>[.,]?(\d\d)</sup>")


class Values:
    def __init__(self, text: str) -> None:
        text = _FOOTNOTE.sub(" ", plain(re.sub(r"\\[nrt]", "\n", text)))
        self._text = text
        self._by_unit: dict[Unit, list[Decimal]] = defaultdict(list)
        self._unscaled: list[Decimal] = []
        self._scaled: list[Figure] = []
        for figure in numbers_in(text):
            self._add(figure)
        for value, unit in (*spelt_in(text), *_raised(text)):
            self._by_unit[unit].append(value)
        for values in (*self._by_unit.values(), self._unscaled):
            values.sort()

    @cached_property
    def scales(self) -> set[int]:
        """Those that its bare numbers are in: as a heading says, or else as its prose suggests."""
        if named := scales_named_in(self._text):
            return named
        # "$24.2 million" beside a cell of 24,193 shows that the table is in thousands.
        exact = [f for f in self._scaled if len(f.match["digits"].strip("0.")) > 3]
        shown = {
            power
            for figure in exact
            for power in (3, 6, 9)
            if _holds(self._unscaled, _scaled(figure.ranges(), -power))
        }
        return shown or {figure.scale for figure in self._scaled}

    def support(self, figure: Figure, own_scales: Set[int] = frozenset()) -> bool:
        """`own_scales` are named by a heading in the figure's own text."""
        if figure.pair:
            return self._support_pair(figure, *figure.pair)
        ranges = figure.ranges()
        if not figure.scale:
            ranges += [scaled for power in own_scales for scaled in _scaled(ranges, power)]
        is_time = figure.unit.kind == units.CLOCK.kind
        if is_time or figure.after.startswith(("点", "时")):
            ranges += _hours(figure)
        for unit, values in self._by_unit.items():
            # Where a source writes times as times, its bare numbers are something else.
            if is_time and unit == units.NONE and self._has_times:
                continue
            if _holds(values, _as_given_in(unit, figure.unit, ranges)):
                return True
        return abs(figure.value) >= 1000 and self.support_in(self.scales, figure)

    def support_in(self, scales: Iterable[int], figure: Figure) -> bool:
        """Whether a bare number does, if it is in one of these."""
        return (
            _may_be_scaled(figure)
            and figure.unit != units.YEAR
            and any(_holds(self._unscaled, _scaled(figure.ranges(), -power)) for power in scales)
        )

    def _support_pair(self, figure: Figure, first: int, second: int) -> bool:
        hours = _hours(figure)
        pairs = {(second, first), *((int(hour), second) for hour, _ in hours)}
        if not pairs.isdisjoint(self._pairs):
            return True
        return figure.match["second"] == "00" and any(
            _holds(values, hours)
            for unit, values in self._by_unit.items()
            if unit.kind in (units.CLOCK.kind, units.NONE.kind)
        )

    @cached_property
    def _has_times(self) -> bool:
        return any(unit.kind == units.CLOCK.kind and unit.sort for unit in self._by_unit)

    @cached_property
    def _pairs(self) -> set[tuple[int, int]]:
        return {(int(first), int(second)) for first, second in _PAIR.findall(self._text)}

    def _add(self, figure: Figure) -> None:
        match, value = figure.match, figure.value
        if figure.pair:
            # 17:00 is 5 p.m., but 17:30 is not. Its parts back only what has no unit, as in 17点30.
            self._by_unit[units.LABEL] += map(Decimal, figure.pair)
            self._by_unit[figure.unit] += [] if figure.pair[1] else [value]
            return
        values = self._by_unit[figure.unit]
        values.append(value)
        if figure.before.rstrip("$€£¥ ").endswith("(") and figure.after.lstrip().startswith(")"):
            values.append(-value)  # As accountants write it.
            self._unscaled.append(-value)
        if figure.scale:
            values.append(value.scaleb(-figure.scale))
            self._scaled.append(figure)
        elif _may_be_scaled(figure):
            self._unscaled.append(value)
        if shared := SCALES.get(match["shared_scale"]):
            values.append(value.scaleb(shared))
        # In a list or a row of cells, 100,200 may be two numbers.
        if match["gap"] == " " or (match["gap"] and _is_in_row(figure)):
            self._by_unit[units.NONE] += map(Decimal, match["digits"].split(match["gap"]))


def _hours(figure: Figure) -> list[Range]:
    """The same hour on a clock of 12 hours, and on one of 24."""
    hour = figure.value
    if hour < 12 and figure.unit == units.MORNING:
        return [(hour, hour)]
    return [(each, each) for each in (hour, hour + 12, hour - 12)]


def _may_be_scaled(figure: Figure) -> bool:
    return figure.unit.is_amount and figure.unit != units.PERCENT


def _is_in_row(figure: Figure) -> bool:
    return figure.before[-1:] in ',[(\n"' or bool(re.match(r",\S|[\]\n]", figure.after))


def _as_given_in(source: Unit, stated: Unit, ranges: Sequence[Range]) -> Iterator[Range]:
    """What a source must say, in its own unit."""
    if can_back(source, stated):
        yield from ranges
    if source == units.NONE and stated == units.PERCENT:
        yield from _scaled(ranges, -2)
    elif source == units.PERCENT and stated == units.NONE:
        yield from _scaled([r for r in ranges if r[1] - r[0] < 1], 2)
    elif source == units.NONE and stated.kind in _BARE_KINDS and stated.size in _METRIC_STEPS:
        yield from _scaled(ranges, _METRIC_STEPS[stated.size])
    elif source != stated:
        yield from converted(ranges, stated, source)


def converted(ranges: Iterable[Range], old: Unit, new: Unit) -> Iterator[Range]:
    if old.kind == new.kind and old.size and new.size:
        for low, high in ranges:
            yield new.from_common(old.to_common(low)), new.from_common(old.to_common(high))


def _scaled(ranges: Sequence[Range], power: int) -> list[Range]:
    return [(low.scaleb(power), high.scaleb(power)) for low, high in ranges]


def _holds(values: Sequence[Decimal], ranges: Iterable[Range]) -> bool:
    return any(
        bisect.bisect_left(values, low) < bisect.bisect_right(values, high) for low, high in ranges
    )


def _raised(text: str) -> Iterator[tuple[Decimal, Unit]]:
    if "<sup>" in text:
        for factor, power in _POWER_OF_TEN.findall(text):
            yield Decimal(f"{factor or 1}e{power.replace('−', '-')}"), units.NONE
        for whole, cents in _RAISED_CENTS.findall(text):
            yield Decimal(f"{whole.replace(',', '')}.{cents}"), units.NONE
