"""What a number counts or measures, as far as the words around it tell."""

import re
from dataclasses import dataclass
from decimal import Decimal

from stepwell.words import STOP_WORDS


@dataclass(frozen=True)
class Unit:
    kind: str
    size: Decimal | None = None
    """In the smallest common unit of its kind, where it can be converted."""
    zero: Decimal = Decimal(0)
    """What it reads where that unit reads 0."""
    sort: str = ""
    """What is counted, a day's month, or the half of the day, where the words say."""

    @property
    def is_amount(self) -> bool:
        """False for a place in an order, which is not rounded, scaled or added up."""
        return self.kind not in ("month", "day", "clock", "label", "ordinal")

    def to_common(self, value: Decimal) -> Decimal:
        return (value - self.zero) * (self.size or 1)

    def from_common(self, value: Decimal) -> Decimal:
        return value / (self.size or 1) + self.zero


NONE = Unit("")
"""Nothing says. It fits any other."""
THING = Unit("thing")
"""A word that is not listed here, so it fits any count or measure."""
ORDINAL = Unit("ordinal")
LABEL = Unit("label")
"""It only numbers an item."""
PERCENT, MONEY, CLOCK = Unit("percent"), Unit("money"), Unit("clock")
YEAR, MONTH, DAY = Unit("year"), Unit("month"), Unit("day")
MORNING = Unit(CLOCK.kind, sort="am")
COUNT = "count"

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
MONTH_NAME = (
    r"\b(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b"
)


def _sized(kind: str, size: str) -> Unit:
    return Unit(kind, Decimal(size))


# Where one spelling starts another, the longer comes first.
_SPELLINGS = {
    r"%|per ?cent(?:age)?|pct|个百分点": PERCENT,
    r"(?:°|º|degrees? ) ?F(?:ahrenheit)?|℉|华氏度": Unit("heat", Decimal(5) / 9, Decimal(32)),
    r"(?:°|º|degrees? ) ?C(?:elsius)?|℃|摄氏度": _sized("heat", "1"),
    r"degrees?|[°º度]": Unit("heat"),
    r"km/h|kph|公里/小时": _sized("speed", "1"),
    r"mph|miles per hour": _sized("speed", "1.609344"),
    r"m/s|米/秒": _sized("speed", "3.6"),
    r"mm|millimet(?:er|re)s?|毫米": _sized("length", "0.1"),
    r"cm|centimet(?:er|re)s?|厘米|公分": _sized("length", "1"),
    r"km|kilomet(?:er|re)s?|公里|千米": _sized("length", "1e5"),
    r"met(?:er|re)s?|(?-i:m)|米|公尺": _sized("length", "100"),
    r"inch(?:es)?|英寸": _sized("length", "2.54"),
    r"f(?:ee|oo)?t|英尺": _sized("length", "30.48"),
    r"mi(?:les?)?|英里": _sized("length", "160934.4"),
    r"kg|kilo(?:gram)?s?|千克|公斤": _sized("mass", "1000"),
    r"grams?|(?-i:g)|克": _sized("mass", "1"),
    r"tonnes?|(?-i:t)|吨": _sized("mass", "1e6"),
    r"lbs?|磅": _sized("mass", "453.59237"),
    r"oz|ounces?|盎司": _sized("mass", "28.349523"),
    r"sec(?:ond)?s|秒": _sized("time", "1"),
    r"min(?:ute)?s?|分钟": _sized("time", "60"),
    r"h(?:ou)?rs?|个?小时": _sized("time", "3600"),
    r"days?|天": _sized("time", "86400"),
    r"weeks?|周(?![年岁])|个?星期": _sized("time", "604800"),
    r"months?|个月": _sized("time", "2629800"),
    r"years?|周?[年岁]": _sized("time", "31557600"),
    r"dollars?|euros?|yuan|[美欧日港]?元|英镑": MONEY,
    r"a\.?m\b": MORNING,
    r"p\.?m\b": Unit(CLOCK.kind, sort="pm"),
    r"o'clock|时(?![代期\d])": CLOCK,
    r"月": MONTH,
    rf"日|(?-i:(?:st|nd|rd|th)? ?(?:of )?{MONTH_NAME})": DAY,
    r"[人名位]": Unit(COUNT, sort="people"),
    r"[场次届轮]": Unit(COUNT, sort="events"),
    r"[辆艘架]": Unit(COUNT, sort="vehicles"),
    r"[枚颗]": Unit(COUNT, sort="pieces"),
    r"[家所座]": Unit(COUNT, sort="places"),
    r"[个种条项处篇份件只张部支户起]": Unit(COUNT),
    r"倍": Unit("multiple"),
}
_UNITS = list(_SPELLINGS.values())
_AFTER = re.compile(
    rf"[ -]?[多余]?(?:{'|'.join(f'({each})' for each in _SPELLINGS)})(?<![a-z](?=[a-z]))", re.I
)
_WORD_AFTER = re.compile(r"[ -]([a-z]{3,})\b(?!:)")
_RANGE_END = re.compile(r" ?(?:[-–~到至]|to|or) ?\d[\d.,]{0,12}")
_MONEY_BEFORE = re.compile(r"(?:[$€£¥]|USD|RMB|EUR|CNY)[ (]{0,2}\Z")
_MONTH_BEFORE = re.compile(rf"{MONTH_NAME}\.? \Z")
_MONTH = re.compile(MONTH_NAME)
_HAN_MONTH_BEFORE = re.compile(r"\d\d?(?=月\Z)")
_PLACE_BEFORE = re.compile(
    r"\b(?:passage|step|page|section|chapter|part|source|item|line|row|slide)"
    r"(?: |s (?:\d\d?, )*(?:\d\d? )?(?:and |& )?)\Z",
    re.I,
)
_LINE_START = re.compile(r"(?:\n|\A)[ \t*#]*(?:[A-Za-z]+ )?\Z")
_CALENDAR = {YEAR.kind, MONTH.kind, DAY.kind, CLOCK.kind}
_NO_THING = {*_CALENDAR, PERCENT.kind, LABEL.kind}


def unit_of(digits: str, before: str, after: str) -> Unit:
    if _MONEY_BEFORE.search(before[-5:]):
        return MONEY
    is_small = len(digits) <= 2
    if is_small and (month := _MONTH_BEFORE.search(before)):
        return day_in(month_number(month[0]))
    if is_small and _PLACE_BEFORE.search(before):
        return LABEL
    if is_small and after[:2] in (": ", ". ", ":\n") and _LINE_START.search(before):
        return LABEL
    if before.endswith("第"):
        return ORDINAL
    may_be_year = len(digits) == 4 and digits.isdigit() and "1500" <= digits < "2100"
    if not may_be_year and (shared := _RANGE_END.match(after)):  # As in 3-5 days.
        after = after[shared.end() :]
    match = _AFTER.match(after)
    if may_be_year and (not match or match[0].strip() == "年"):
        return YEAR
    if match and match.lastindex:
        unit = _UNITS[match.lastindex - 1]
        month = _MONTH.search(match[0]) or _HAN_MONTH_BEFORE.search(before)
        return day_in(month_number(month[0])) if month and unit == DAY else unit
    word = _WORD_AFTER.match(after)
    return THING if word and word[1] not in STOP_WORDS else NONE


def month_number(name: str) -> int:
    return int(name) if name.isdigit() else _MONTHS.index(name[:3].lower()) + 1


def day_in(month: int) -> Unit:
    return Unit(DAY.kind, sort=str(month))


def can_back(source: Unit, stated: Unit) -> bool:
    """Whether the same number can mean the same with both."""
    if NONE in (source, stated) or source == stated:
        return True
    if ORDINAL in (source, stated):
        return bool({source, stated} & {THING, LABEL})
    if source.kind == stated.kind:  # Unless one of the two is vague, they differ.
        return not ((source.size or source.sort) and (stated.size or stated.sort))
    if YEAR in (source, stated):  # It may be a count that looks like a year.
        return not {source.kind, stated.kind} & (_NO_THING - {YEAR.kind})
    if THING in (source, stated):
        return source.kind not in _NO_THING and stated.kind not in _NO_THING
    return False
