"""Numbers that a source spells out in words, which an answer may restate in digits."""

import re
from collections.abc import Iterator
from decimal import Decimal

from stepwell.grounding import units
from stepwell.grounding.scales import SCALES
from stepwell.grounding.units import Unit, unit_of


def _counted(words: str, start: int, step: int = 1) -> dict[str, int]:
    return {word: start + place * step for place, word in enumerate(words.split())}


_ONES = _counted("one two three four five six seven eight nine", 1)
_WORDS = _ONES | _counted("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
_WORDS |= _counted("ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen", 10)
_WORDS |= _counted("first second third fourth fifth sixth seventh eighth ninth tenth", 1)
_WORDS |= {"zero": 0, "nineteen": 19, "dozen": 12}
_FACTORS = SCALES | {"hundred": 2}
_ENGLISH = re.compile(
    rf"\b({'|'.join(_WORDS)}|a(?= (?:hundred|thousand|[mb]illion)))(?:-({'|'.join(_ONES)}))?"
    r"(?: (hundred|thousand|million|billion))?\b"
)
_HAN_DIGITS = dict(zip("零一二三四五六七八九两〇", [*range(10), 2, 0], strict=True))
_HAN_UNITS = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
_HAN = re.compile(rf"(?<![\d.])(百分之)?([{''.join([*_HAN_DIGITS, *_HAN_UNITS])}]{{1,20}})(成)?")
_MONTH = re.compile(units.MONTH_NAME)


def spelt_in(text: str) -> Iterator[tuple[Decimal, Unit]]:
    for name in set(_MONTH.findall(text)):
        yield Decimal(units.month_number(name)), units.MONTH
    for match in _ENGLISH.finditer(text.lower()):
        value = Decimal(_WORDS.get(match[1], 1) + _ONES.get(match[2], 0))
        yield value.scaleb(_FACTORS.get(match[3], 0)), _unit_after(match)
    for match in () if text.isascii() else _HAN.finditer(text):
        value = Decimal(read_han(match[2]))
        if match[1] or match[3]:
            yield value * (10 if match[3] else 1), units.PERCENT
        # Alone, such a character is more often part of a word.
        elif (unit := _unit_after(match)) != units.NONE or match[2] not in "一十百千万":
            yield value, unit


def _unit_after(match: re.Match[str]) -> Unit:
    return unit_of("", "", match.string[match.end() : match.end() + 40])


def read_han(number: str) -> int:
    for unit, size in reversed(_HAN_UNITS.items()):
        if unit in number:
            high, _, low = number.partition(unit)
            return (read_han(high) or 1) * size + read_han(low)
    return int("".join(str(_HAN_DIGITS[digit]) for digit in number) or 0)
