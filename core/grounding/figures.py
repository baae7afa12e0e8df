"""Figures as people write them in English and Chinese, and the values that each could stand for.

Every change to a text here keeps its length, so that a figure can be quoted as it was written.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal

from stepwell.grounding import units
from stepwell.grounding.scales import SCALE, SCALES
from stepwell.grounding.units import Unit, unit_of

_NUMBER = re.compile(
    r"(?=[-−–零m\d])(?:(?<![\d.])(?P<first>\d{1,3})"
    # A hyphen makes a score only after the word that brings one in, or before a 0.
    r"(?:比|:(?=\d\d?(?!\d))(?!\d ?[ap]m)|(?<=\d\d):|(?:(?<=以\d)|(?<=比分\d))-|-(?=0(?![\d:])))"
    r"(?P<second>\d{1,3})(?::\d\d)?(?!\.?\d)|"
    r"(?P<sign>(?:(?<![0-9A-Za-z%°)度元岁年月日点万亿米℃-])[-−–]|零下|minus )(?:[$€£¥](?=\d))?)?"
    r"(?P<digits>\d{1,3}(?P<gap>[, ])\d{3}(?:(?P=gap)\d{3}){0,9}(?!\d)(?:\.\d{1,60})?"
    r"|\d{1,60}(?:\.\d{1,60})?)"
    r"(?:[eE](?P<power>[-+]?\d{1,3})(?![0-9A-Za-z]))?"
    rf"(?:[ 多余]?(?P<scale>{SCALE})(?:(?P<rest>\d{{1,4}})(?P<rest_scale>千万|万|千))?"
    rf"|(?=(?:[-–~到至]| to | and )\$?[\d.]{{1,9}} ?(?P<shared_scale>{SCALE})))?(?P<percent> ?%)?)"
)
_NUMBERING = re.compile(
    r"^[ \t>#*|-]*\(?(\d{1,3})(?:\.(?!\d)|[)、]| ?(?=\|))|\((\d{1,2})\)"
    r"|(?<=[:;。]) ?(\d)[.)、](?!\d)|\b(?:step|day|option|no\.) ?(\d{1,2})\b|第(\d{1,2})(?!\d)",
    re.M | re.I,
)
_SECTION = re.compile(r"^(?:#+ |\*\*)\d\d?(?:\.\d\d?)+\.?(?= [A-Z\u4e00-\u9fff])", re.M)
_NO_FIGURE = re.compile(
    r"第\d(?=[天步点条项个名行列])|(?<=out of )(?:5|10)\b|\b24/7\b"
    # Part of a name, unless it is an amount or the number of a flight or a train.
    r"|(?<![\dA-Za-z_])(?!RMB|USD|CNY|EUR|[A-Z]{1,2}\d{3})(?:[A-Za-z_]++|[A-Z]{3,}-)"
    r"\d+(?:\.\d+)*"
)
_ROUGHLY = re.compile(
    r"(?:(?P<over>\b(?:over|(?:more|greater) than|above|at least|exceed\w*)|超过?|逾|突破)"
    r"|(?P<under>\b(?:nearly|almost|under|(?:less|fewer) than)|近|不[到足])"
    r"|\b(?:about|around|roughly|some|approx\w*)|[~≈]|(?<!纽)约[为有]?)\W*\Z",
    re.I,
)
_COUNTED = re.compile(r" ?[个家种条项处篇天份]| [A-Za-z-]+(?: [A-Za-z-]+){0,2}s\b")
_MEASURED = re.compile(r" ?(degrees|dollars|years|hours|minutes|points|[a-z]*(met|gram))", re.I)
_MILLIONS = re.compile(r"([$€£¥]\d[\d,.]{0,12})m\b")
_DATE = re.compile(r"(?<!\d)(\d{4})[-/](\d\d?)[-/](\d\d?)(?!\d)")
# A Chinese comma must not become a thousands separator.
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {ord("，"): ord(";")}
_NARROW |= dict.fromkeys(map(ord, "\u00a0\u2009\u202f\u3000"), ord(" "))

Range = tuple[Decimal, Decimal]


@dataclass(frozen=True)
class Figure:
    start: int
    end: int
    value: Decimal
    unit: Unit
    before: str
    after: str
    match: re.Match[str]

    @property
    def text(self) -> str:
        """As it was read, so in ordinary digits."""
        return self.match[0]

    @property
    def pair(self) -> tuple[int, int] | None:
        """A time of day, a score or a ratio. Its `value` is the first of the two."""
        match = self.match
        return (int(match["first"]), int(match["second"])) if match["first"] else None

    @property
    def scale(self) -> int:
        """The power of ten that a word such as "million" gives it."""
        return SCALES.get(self.match["scale"], 0)

    def ranges(self) -> list[Range]:
        """Any value in one of these could have been written this way."""
        below, above = self._slack()
        ranges = [(self.value - below, self.value + above)]
        if re.search(r"( |\.\d\d)K", self.match[0]):  # Or kelvin, unlike 12K.
            ranges.append((ranges[0][0].scaleb(-3), ranges[0][1].scaleb(-3)))
        if shared := SCALES.get(self.match["shared_scale"]):  # As in 1.2-1.5万.
            ranges.append((ranges[0][0].scaleb(shared), ranges[0][1].scaleb(shared)))
        if not self.match["sign"]:  # "Fell by 2" and "5 below zero" carry their sign in words.
            ranges += [(-high, -low) for low, high in ranges]
        return ranges

    def _slack(self) -> tuple[Decimal, Decimal]:
        match = self.match
        if not self.unit.is_amount:
            return Decimal(0), Decimal(0)
        whole, _, decimals = re.sub("[, ]", "", match["rest"] or match["digits"]).partition(".")
        place = SCALES[match["rest_scale"]] if match["rest"] else _power(match) - len(decimals)
        slack = Decimal("0.5").scaleb(place)
        zeros = 0 if decimals else len(whole) - len(whole.rstrip("0") or "0")
        hedge = _ROUGHLY.search(self.before)
        is_more = bool(re.search("[多余]", match[0]) or re.match(r"[多余+]", self.after))
        # 1,200 may be a rounded 1,234, but a bare 30 is no rounded 34, nor is a year rounded.
        if hedge or is_more or (zeros >= 2 <= len(whole) - zeros and self.unit != units.YEAR):
            rough = max(slack, min(slack.scaleb(zeros), abs(self.value) * Decimal("0.15")))
            if is_more or (hedge and hedge["over"]):
                return Decimal(0), 2 * rough
            return (rough, slack) if hedge and hedge["under"] else (rough, rough)
        is_count = self.unit.kind == units.COUNT and not place
        return (Decimal(0), Decimal(0)) if is_count else (slack, slack)


def numbers_in(text: str) -> Iterator[Figure]:
    """Every number of a plain text."""
    dates = {
        date.start(part): unit
        for date in _DATE.finditer(text)
        for part, unit in enumerate((units.YEAR, units.MONTH, units.day_in(int(date[2]))), 1)
    }
    for match in _NUMBER.finditer(text):
        start, end = match.span()
        before, after = text[max(start - 24, 0) : start], text[end : end + 40]
        if match["first"]:
            half = unit_of("", "", after)
            unit = half if half.kind == units.CLOCK.kind else units.CLOCK
        elif match["percent"]:
            unit = units.PERCENT
        else:
            unit = dates.get(start) or unit_of(match[0], before, after)
        yield Figure(start, end, _value(match), unit, before, after, match)


def figures_in(answer: str) -> Iterator[Figure]:
    """Without the numbers that only count or order the answer's own items."""
    text = plain(answer)
    items = len(re.findall(r"^[ \t]*(?:[-*•] |\**\d+[.)、])", text, re.M))
    text = _NO_FIGURE.sub(blank, _without_numbering(_SECTION.sub(blank, text)))
    for figure in numbers_in(text):
        after = figure.after
        if figure.match[0] != str(items) or not _COUNTED.match(after) or _MEASURED.match(after):
            yield figure


def without_figures(text: str, is_unwanted: Callable[[Decimal], bool]) -> str:
    """`is_unwanted` is given each figure's value, without its sign."""
    return _NUMBER.sub(lambda m: ";" if is_unwanted(abs(_value(m))) else m[0], plain(text))


def plain(text: str) -> str:
    text = text if text.isascii() else text.translate(_NARROW)
    return _MILLIONS.sub(r"\1M", text)


def blank(match: re.Match[str]) -> str:
    """Not spaces, which could join the digits on both sides into one number."""
    return ";" * len(match[0])


def _without_numbering(text: str) -> str:
    """Numbers are numbering only where they run 1, 2, 3."""
    seen = {0}

    def drop(match: re.Match[str]) -> str:
        number = int(match[match.lastindex or 0])
        if number - 1 not in seen:
            return match[0]
        seen.add(number)
        return blank(match)

    return _NUMBERING.sub(drop, text)


def _power(match: re.Match[str]) -> int:
    return int(match["power"] or 0) + SCALES.get(match["scale"], 0)


def _value(match: re.Match[str]) -> Decimal:
    if match["first"]:
        return Decimal(match["first"])
    value = Decimal(f"{match['digits'].replace(match['gap'] or ',', '')}e{_power(match)}")
    if match["rest"]:  # As in 1亿2000万.
        value += Decimal(match["rest"]).scaleb(SCALES[match["rest_scale"]])
    return value.copy_negate() if match["sign"] else value
