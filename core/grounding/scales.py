"""Words such as "million", after a number or in the heading of a table."""

import re

SCALES = {"万亿": 12, "千万": 7, "百万": 6, "亿": 8, "億": 8, "万": 4, "萬": 4, "千": 3}
_WORDS = {"trillion": 12, "billion": 9, "million": 6, "thousand": 3}
SCALES |= _WORDS | {word.title(): power for word, power in _WORDS.items()}
SCALES |= {"T": 12, "bn": 9, "B": 9, "mn": 6, "M": 6, "K": 3, "k": 3}
SCALE = rf"(?:{'|'.join(SCALES)})(?![A-Za-z克米瓦卡帕])"

_CURRENCY = r"(?:[$€£¥]|\b(?:usd|eur|gbp|rmb|cny|chf))"
_HEADING = re.compile(
    rf"(?:\bin |[(_|,] ?|{_CURRENCY}['’ ]{{0,2}})(?P<word>{'|'.join(_WORDS)})"
    rf"|(?P<plural>{'|'.join(_WORDS)})s(?! of (?!(?:\S+ )?(?:dollars|euros|pounds|shares)))"
    rf"|{_CURRENCY}['’ ]{{0,2}}(?P<short>mn?|mm|bn|k)\b"
    rf"|(?:{_CURRENCY} ?|\bin |(?<!\d)['’‘(])(?P<zeros>000)(?!,?\d)"
    r"|(?:[(_|,\"]|单位:) ?(?:人民币)?(?P<han>万亿|千万|百万|亿|万|千(?![克米瓦卡帕]))"
)
_SHORT = {"m": 6, "mn": 6, "mm": 6, "000": 3}


def scales_named_in(text: str) -> set[int]:
    """The powers of ten that the text gives to numbers which stand elsewhere in it."""
    names = {match[match.lastindex or 0] for match in _HEADING.finditer(text.lower())}
    return {(_SHORT | SCALES)[name] for name in names}
