"""Clock times and lengths of time as people say them, put into figures."""

import re

from stepwell.errors import ToolError
from stepwell.grounding.spelt import read_han

# Where each part of the day starts and ends, on the 24-hour clock.
_PARTS = {
    "凌晨": (0, 6),
    "早[上晨]?|上午|morning": (1, 11),
    "中午": (11, 14),
    "下午|afternoon": (12, 23),
    "傍晚|晚上?|evening|night": (16, 23),
}
_PART = "|".join(_PARTS)
# The numeral after 周 names a weekday, as do those that are listed with it.
_NUMERAL = re.compile(
    r"(?<![周期拜、和到至])[零一二两三四五六七八九十]{1,3}(?=点|分|个?半?小时|天[前后])"
    r"|(?<=点)[零一二三四五六七八九十]{2,3}$"
)
_REWORDINGS = [
    (re.compile(words), plain)
    for words, plain in {
        "点一刻": "点15",
        "点三刻": "点45",
        r"(\d+)个半(?=小时)": r"\1.5",
        "半个?(?=小时)|half an(?= hour)": "0.5",
        r"(?:\b12 )?\bnoon\b": "12:00",
        "([今明每])(?=[早晚])": r"\1天",
        r"\btonight": "today night",
        rf"\bthis (?={_PART})": "today ",
        rf"\b(every|each) (?={_PART})": "every day ",
        rf"(\d[\d:]{{0,4}})(?: o'clock)? (?:in the|at) ({_PART})": r"\2 \1",
    }.items()
]
_CLOCK = re.compile(
    rf"(?:(?P<part>{_PART}) ?(?:at )?|(?=\d\d?点))(?<!\d)(?P<hour>\d\d?)"
    r"(?:[:点](?P<minute>\d\d?)(?![\d:])分?|点(?P<half>半)?[钟整]?|(?: o'clock)?(?![\d:.]))"
    r"(?: ?(?P<said>[ap])\.?m\b\.?)?"
)


def in_figures(text: str, cure: str) -> str:
    """The text is in lower case. Raises where an hour may mean either of two times."""
    text = _NUMERAL.sub(lambda numeral: str(read_han(numeral[0])), text)
    for words, plain in _REWORDINGS:
        text = words.sub(plain, text)
    return " ".join(_CLOCK.sub(lambda clock: _on_24_hours(clock, cure), text).split())


def _on_24_hours(clock: re.Match[str], cure: str) -> str:
    hour, minute = int(clock["hour"]), 30 if clock["half"] else int(clock["minute"] or 0)
    hours = [hour % 12, hour % 12 + 12] if 0 < hour <= 12 else [hour]
    if clock["said"]:
        hours = hours[-1:] if clock["said"] == "p" else hours[:1]
    parts = (span for part, span in _PARTS.items() if re.fullmatch(part, clock["part"] or ""))
    first, last = next(parts, (0, 23))
    if len(hours := [each for each in hours if first <= each <= last]) == 1:
        return f" {hours[0]:02}:{minute:02}"
    doubt = "it may be before or after noon" if hours else "its day or its hour is in doubt"
    raise ToolError(f"'{clock[0]}' is not understood: {doubt}. {cure}")
