"""Figures as people write them in English and Chinese, and the values that each could stand for."""

import bisect
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal

_SCALES = {"万亿": 12, "千万": 7, "百万": 6, "亿": 8, "億": 8, "万": 4, "萬": 4, "千": 3}
_SCALES |= {"trillion": 12, "billion": 9, "million": 6, "thousand": 3}
_SCALES |= {"T": 12, "bn": 9, "B": 9, "M": 6, "K": 3, "k": 3}
_SCALE = rf"(?:{'|'.join(_SCALES)})(?![A-Za-z克米瓦卡帕])"
_NUMBER = re.compile(
    r"(?P<sign>(?<![0-9A-Za-z%°)度元岁年月日点万亿米-])[-−–]|零下|minus )?"
    r"(?P<digits>\d{1,3}(?P<gap>[, ])\d{3}(?:(?P=gap)\d{3}){0,9}(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?)"
    r"(?:[eE](?P<power>[-+]?\d{1,3})(?![0-9A-Za-z]))?"
    rf"(?: ?(?P<scale>{_SCALE})(?:(?P<rest>\d{{1,4}})(?P<rest_scale>千万|万|千))?"
    rf"|(?=(?:[-–~到至]| to )[\d.]{{1,9}} ?(?P<shared_scale>{_SCALE})))?(?P<percent> ?%)?"
)
_NUMBERING = re.compile(
    r"^[ \t>#*|-]*\(?(\d{1,3})(?:\.(?!\d)|[)、]| ?(?=\|))|\[\^?(\d{1,3})\]|\((\d{1,2})\)"
    r"|(?<=[:;。]) ?(\d)[.)、](?!\d)|\b(?:step|day|option|no\.) ?(\d{1,2})\b",
    re.M | re.I,
)
_NO_FIGURE = re.compile(
    r"第\d{1,2}(?!\d)|(?<=\d:)00\b|(?<![\dA-Za-z_])(?!RMB|USD|CNY|EUR)[A-Za-z_]+\d+"
)
_ROUGHLY = re.compile(
    r"(\b(about|around|roughly|nearly|almost|over|approx\w*)|~|(?<!纽)约|近|超过)\W*\Z", re.I
)
_COUNTED = re.compile(r" ?[个家种条项处篇天份]| [A-Za-z-]+(?: [A-Za-z-]+){0,2}s\b")
_MEASURED = re.compile(r" ?(degrees|dollars|years|hours|minutes|points|[a-z]*(met|gram))", re.I)
# A figure in these units may restate a result that was given in a neighbouring unit.
_CONVERSIONS = {
    r" ?(kg|kilograms?|t|tonnes?|km|kilomet(er|re)s?)\b|\s?(千克|公斤|吨|公里|千米)": Decimal(1000),
    r" ?(m|met(er|re)s?)\b|\s?米": Decimal(100),
}
_AFTERNOON = re.compile(r"(:(\d\d)?)? ? ?(p\.?m\b|点)", re.I)
_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
_POWER_OF_TEN = re.compile(r"(?<![\d.])(?:(\d+(?:\.\d+)?) ?[×x·] ?)?10<sup>([-−]?\d{1,3})</sup>")
_RAISED_CENTS = re.compile(r"(?<![\d,])(\d[\d,]*)\.?<sup>[.,]?(\d\d)</sup>")
_WORDS = re.findall(
    r"\w+",
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
    " sixteen seventeen eighteen nineteen twenty",
)
_HAN_DIGITS = dict(zip("零一二三四五六七八九两", [*range(10), 2], strict=True))
_HAN_UNITS = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
_HAN_NUMBER = re.compile(f"[{''.join([*_HAN_DIGITS, *_HAN_UNITS])}]{{1,20}}")


@dataclass(frozen=True)
class Figure:
    text: str
    value: Decimal
    ranges: list[tuple[Decimal, Decimal]]
    """Any value in one of these could have been written this way."""


class Values:
    """The numbers that a text holds."""

    def __init__(self, text: str) -> None:
        text = _plain(re.sub(r"\\[nrt]", " ", text))
        # Part of a date backs only itself, or this year would pass for 2 km.
        self._dates = {int(part) for date in _DATE.findall(text) for part in date}
        self._sorted = sorted(_values(_DATE.sub(" ", text)))

    def support(self, figure: Figure) -> bool:
        return figure.value in self._dates or any(
            bisect.bisect_left(self._sorted, low) < bisect.bisect_right(self._sorted, high)
            for low, high in figure.ranges
        )


def figures_in(answer: str) -> Iterator[Figure]:
    """Without the numbers that only count or order the answer's own items."""
    text = _plain(answer)
    items = len(re.findall(r"^[ \t]*(?:[-*•] |\**\d+[.)、])", text, re.M))
    text = _NO_FIGURE.sub(" ", _without_numbering(text))
    for match in _NUMBER.finditer(text):
        before = text[max(match.start() - 16, 0) : match.start()]
        after = text[match.end() : match.end() + 40]
        if match[0] != str(items) or not _COUNTED.match(after) or _MEASURED.match(after):
            yield Figure(match[0], _value(match), _ranges(match, before, after))


def without_figures(text: str, is_unwanted: Callable[[Decimal], bool]) -> str:
    """`is_unwanted` is given each figure's value, without its sign."""
    return _NUMBER.sub(lambda m: ";" if is_unwanted(abs(_value(m))) else m[0], _plain(text))


def _plain(text: str) -> str:
    # NFKC would turn m² into m2, ① into 1, and a Chinese comma into a thousands separator.
    return unicodedata.normalize("NFKC", re.sub("[²³，①-⑳]", "; ", text))


def _without_numbering(text: str) -> str:
    """Numbers are numbering only where they run 1, 2, 3."""
    seen = {0}

    def drop(match: re.Match[str]) -> str:
        number = int(match[match.lastindex or 0])
        if number - 1 not in seen:
            return match[0]
        seen.add(number)
        return " "

    return _NUMBERING.sub(drop, text)


def _ranges(match: re.Match[str], before: str, after: str) -> list[tuple[Decimal, Decimal]]:
    value = _value(match)
    whole, _, decimals = re.sub("[, ]", "", match["rest"] or match["digits"]).partition(".")
    last_place = _SCALES[match["rest_scale"]] if match["rest"] else _power(match) - len(decimals)
    slack = Decimal("0.5").scaleb(last_place)
    zeros = 0 if decimals else len(whole) - len(whole.rstrip("0") or "0")
    # 1,200 may be a rounded 1,234, but a bare 30 is no rounded 34, nor is a year rounded.
    is_year = re.fullmatch(r"(1[5-9]|20)\d\d", match[0])
    if _ROUGHLY.search(before) or (zeros >= 2 <= len(whole) - zeros and not is_year):
        slack = max(slack, min(slack.scaleb(zeros), abs(value) * Decimal("0.15")))
    factors = [Decimal(1), *(f for unit, f in _CONVERSIONS.items() if re.match(unit, after, re.I))]
    if match["percent"]:
        factors.append(Decimal("0.01"))
    if match["shared_scale"]:  # As in 1.2-1.5万.
        factors.append(Decimal(10) ** _SCALES[match["shared_scale"]])
    ranges = [((value - slack) * factor, (value + slack) * factor) for factor in factors]
    if _AFTERNOON.match(after):
        ranges.append((value + 12, value + 12))
    if not match["sign"]:  # "Fell by 2" and "5 below zero" carry their sign in words.
        ranges += [(-high, -low) for low, high in ranges]
    return ranges


def _power(match: re.Match[str]) -> int:
    return int(match["power"] or 0) + _SCALES.get(match["scale"], 0)


def _value(match: re.Match[str]) -> Decimal:
    value = Decimal(f"{re.sub('[, ]', '', match['digits'])}e{_power(match)}")
    if match["rest"]:  # As in 1亿2000万.
        value += Decimal(match["rest"]).scaleb(_SCALES[match["rest_scale"]])
    return value.copy_negate() if match["sign"] else value


def _values(text: str) -> Iterator[Decimal]:
    for match in _NUMBER.finditer(text):
        yield (value := _value(match))
        if match["percent"]:
            yield value / 100
        if match["scale"]:
            yield value.scaleb(-_SCALES[match["scale"]])
        if match["shared_scale"]:
            yield value.scaleb(_SCALES[match["shared_scale"]])
        if match["gap"]:  # It may be a list, such as 100,200.
            yield from map(Decimal, match["digits"].split(match["gap"]))
    if "<sup>" in text:
        for factor, power in _POWER_OF_TEN.findall(text):
            yield Decimal(f"{factor or 1}e{power.replace('−', '-')}")
        for whole, cents in _RAISED_CENTS.findall(text):
            yield Decimal(f"{whole.replace(',', '')}.{cents}")
    for word in set(re.findall("[a-z]+", text.lower())).intersection(_WORDS):
        yield Decimal(_WORDS.index(word))
    yield from (Decimal(_read_han(number)) for number in set(_HAN_NUMBER.findall(text)))


def _read_han(number: str) -> int:
    for unit, size in reversed(_HAN_UNITS.items()):
        if unit in number:
            high, _, low = number.partition(unit)
            return (_read_han(high) or 1) * size + _read_han(low)
    return int("".join(str(_HAN_DIGITS[digit]) for digit in number) or 0)
