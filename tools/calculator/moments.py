"""One date or time, given as a tool's argument in any spelling that a formula may hold."""

import re
import unicodedata
from datetime import date, datetime, timedelta

from stepwell.errors import ToolError
from stepwell.tools.calculator import dates
from stepwell.tools.calculator.spoken import in_figures
from stepwell.tools.calculator.times import Moment

_DAYS_AHEAD = dates.DAYS_AHEAD | {
    "day before yesterday": -2,
    "day after tomorrow": 2,
    "大前天": -3,
    "大后天": 3,
    "前天": -2,
    "后天": 2,
    "昨日": -1,
    "今日": 0,
    "明日": 1,
}
_RELATIVE = re.compile(
    rf"(?:the )?(?P<word>{'|'.join(_DAYS_AHEAD)})"
    r"|(?P<ago>\d{1,5}) ?(?:days? ago|天前)|in (?P<on>\d{1,5}) days?|(?P<later>\d{1,5}) ?天后"
)
_WEEKDAY = (
    r"(?<![a-z])(?P<day>mon|tue|wed|thu|fri|sat|sun)(?:s|nes|rs?|ur)?(?P<in_full>days?)?(?![a-z])"
    r"|(?:星期|礼拜|周)(?!天气)(?P<han>[一二三四五六日天])"
)
_NAMED_DAY = re.compile(
    rf"(?:on )?(?P<which>next |last |this |coming |[下上本这]个?)?(?:{_WEEKDAY})[ ,]*(?:at )?"
)
_DAY_NUMBERS = {
    name: number
    for names in (("mon", "tue", "wed", "thu", "fri", "sat", "sun"), "一二三四五六日")
    for number, name in enumerate(names)
} | {"天": 6}
_FILLER = re.compile(r"(?:\bon\b|\bthe\b|[ ,.'\"()])*")


def read_moment(written: str, today: date, cure: str) -> Moment:
    """Words such as "yesterday" count from `today`. `cure` says what to write instead."""
    text = in_figures(" ".join(unicodedata.normalize("NFKC", written).lower().split()), cure)
    if relative := _RELATIVE.match(text):
        days = _DAYS_AHEAD.get(relative["word"]) or -int(relative["ago"] or 0)
        days += int(relative["on"] or relative["later"] or 0)
        text = f"{today + timedelta(days)} {text[relative.end() :].strip()}".strip()
    if named := _NAMED_DAY.search(text):
        text = " ".join(f"{text[: named.start()]} {text[named.end() :]}".replace("( )", "").split())
    moment = _only_moment(text)
    if named and not (moment and moment.has_date):
        moment = _only_moment(f"{_day_meant(named, today)} {text}".strip())
    if moment is None:
        raise ToolError(f"'{written}' is not understood. {cure}")
    return moment


def days_named_in(question: str) -> list[str]:
    """Such as "Friday", which a small model miscounts. None if a date may be written there too."""
    text = question.lower()
    # "Sun" and "sat" are other words too.
    weekdays = (day for day in _NAMED_DAY.finditer(text) if day["in_full"] or day["han"])
    named = [*_RELATIVE.finditer(text), *weekdays]
    has_date = re.search(r"\d|[一二三四五六七八九十][月号]", _RELATIVE.sub("", text))
    return [] if has_date else [day[0].strip(" ,") for day in named]


def weekday_named(word: str) -> int | None:
    """Monday is 0."""
    named = re.fullmatch(_WEEKDAY, word)
    return _DAY_NUMBERS[named["day"] or named["han"]] if named else None


def _only_moment(text: str) -> Moment | None:
    # The quotes tell a date from a division. The calculator has its own idea of today.
    text = f"'{text}'"
    found = {} if _RELATIVE.search(text) or "now" in text else dates.find_in(text)
    if len(found) == 1:
        [(start, (moment, end))] = found.items()
        if _FILLER.fullmatch(text[:start] + text[end:]):
            return moment
    return None


def _day_meant(named: re.Match[str], today: date) -> date:
    """English counts from today, and Chinese by weeks that start on Monday."""
    ahead = _DAY_NUMBERS[named["day"] or named["han"]] - today.weekday()
    by_week = {"上": ahead - 7, "本": ahead, "这": ahead, "下": ahead + 7}
    by_day = {"last": ahead % 7 - 7, "next": ahead % 7 or 7}
    which = (named["which"] or "").strip(" 个")
    return today + timedelta((by_week | by_day).get(which, ahead % 7))


def read_date(written: str, today: date) -> date:
    try:
        return datetime.fromisoformat(written.strip()).date()
    except ValueError:
        moment = read_moment(written, today, "Write one date, as YYYY-MM-DD.")
    return moment.at.date() if moment.has_date else today
