"""Finds the dates and clock times in a formula, and tells them from arithmetic."""

import re
from datetime import date, datetime, time, timedelta
from enum import Enum

from stepwell.clock import user_now
from stepwell.errors import ToolError
from stepwell.tools.calculator.times import Moment

UNITS = {
    "seconds": "seconds?|secs?|秒钟?",
    "minutes": r"minutes?|mins|min(?! ?\()|分钟",
    "hours": "hours?|hrs?|h|个?小时",
    "days": "days?|d|天|日",
    "weeks": "weeks?|w|周|个?星期",
    "months": "months?|个?月",
    "years": "years?|yrs?|年",
}
UNIT = rf"(?:{'|'.join(UNITS.values())})(?![a-z])"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1, "昨天": -1, "今天": 0, "明天": 1}

_MONTH = rf"(?P<month>{'|'.join(MONTHS)})(?:r?uary|ch|il|e|y|ust|t|t?ember|o?ber)?(?![a-z])\.?"
_DAY = r"(?P<day>\d\d?)(?!\d)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4})"
_START, _END = r"(?<![\d.a-z_])", r"(?!\d|\.\d)"
_MODULE = r"(?:datetime\.|date\.){0,2}"
SPELLINGS = [
    re.compile(_START + spelling + _END)
    for spelling in (
        rf"{_YEAR}(?P<sign>[-/.])(?P<month>\d\d?)(?P=sign)(?P<day>\d\d?)",
        r"(?P<day>\d\d?)(?P<sign>[-/.])(?P<month>\d\d?)(?P=sign)(?P<last>\d{4}|\d\d)",
        r"(?P<year>(?:19|20)\d\d)(?P<sign>)(?P<month>0[1-9]|1[0-2])(?P<day>0[1-9]|[12]\d|3[01])",
        rf"{_MODULE}date(?:time)?\( ?{_YEAR} ?, ?(?P<month>\d\d?) ?, ?(?P<day>\d\d?) ?\)",
        rf"{_YEAR}[-/ ]{_MONTH}[-/ ]{_DAY}",
        rf"{_DAY}(?: of |[-/ ]|\. )?{_MONTH}(?:(?:, ?|[-/ ])?{_YEAR})?",
        rf"{_MONTH}[-/ ]?{_DAY}(?:(?:, ?|[-/ ]){_YEAR})?",
    )
] + [
    re.compile(rf"{_START}(?:{_YEAR} ?[年년] ?)?(?P<month>\d\d?) ?[月월] ?{_DAY} ?[日号號일]?"),
    re.compile(rf"{_START}{_MODULE}(?P<word>now|{'|'.join(DAYS_AHEAD)})(?![a-z])(?:\(\))?"),
]
CLOCK = re.compile(
    r"(?:t|,? |,? at )?(?P<hour>\d\d?)(?=:\d\d| ?[ap]\.?m)(?::(?P<minute>\d\d))?"
    rf"(?::(?P<second>\d\d))?{_END}(?: ?(?P<half>[ap])\.?m\b\.?)?"
)
# What shows that a formula is about time, and so that its 2027/2/6 is no division.
TIMELY = re.compile(rf"(?<![a-z]){UNIT}|date|['\"]|\d (?:to|until) \d")
TWO_MONTHS = re.compile(r"^(?:19|20)\d\d([-/])1[0-2] - (?:19|20)\d\d(?:\1)1[0-2]$")
AS_NUMBERS = "For arithmetic, put a space on each side of every sign."


class Look(Enum):
    """How much a piece of text looks like a date."""

    SURE = "2027-02-06"
    LIKELY = "2027/2/6"
    POSSIBLE = "1200/12/4"
    NOT = "50-20-10"


Found = tuple[Moment, int]
"""With where its text ends."""


def find_in(text: str) -> dict[int, Found]:
    """The dates and times, by where they start. Raises where one may as well be arithmetic."""
    looks = {match: _look(match) for match in _matches(text)}
    dated = [match for match, look in looks.items() if look is not Look.NOT]
    likely = [match for match in dated if looks[match] is Look.LIKELY]
    is_sure = Look.SURE in looks.values() or TIMELY.search(text)
    if is_sure or sum(bool(match["sign"]) for match in likely) > 1:
        return _read_all(dated)
    if TWO_MONTHS.search(text):
        raise ToolError(f"YYYY-MM is ambiguous. For a date, write YYYY-MM-DD. {AS_NUMBERS}")
    if likely or len(dated) > 1:
        raise _doubt((likely or dated)[0])
    return {}


def unit_named(word: str) -> str:
    return next(unit for unit, spellings in UNITS.items() if re.fullmatch(spellings, word))


def advice(found: dict[int, Found]) -> str:
    """How to write what was probably meant, with the formula's own dates."""
    first, *others = sorted((moment for moment, _ in found.values()), key=lambda m: m.at)
    if others:
        return f"For the time between them, write only: {others[-1]} - {first}."
    if first.has_date:
        return f"Dates work like this: {first} - today, or {first} + 10 days."
    return f"Clock times work like this: {first} + 10 minutes. For a ratio, use /."


def _matches(text: str) -> list[re.Match[str]]:
    matches, at = [], 0
    while at < len(text):
        starts_number = text[at].isdigit() and not text[at - 1 : at].isdigit()
        patterns = [*SPELLINGS, CLOCK] if starts_number else SPELLINGS
        if match := next(filter(None, (each.match(text, at) for each in patterns)), None):
            matches.append(match)
        at = match.end() if match and _look(match) is not Look.NOT else at + 1
    return matches


def _look(match: re.Match[str]) -> Look:
    parts = match.groupdict()
    if (sign := parts.get("sign")) is None or sign == ".":
        return Look.SURE
    if not sign:
        return Look.POSSIBLE if re.search("[*/]", match.string) else Look.LIKELY
    if re.search(r"(?<!\d)0\d", match[0]):
        return Look.SURE
    year = int(parts.get("year") or parts["last"])
    month, day = int(match["month"]), int(match["day"])
    if "last" in parts:
        month, day = sorted((month, day))
    if 1900 <= year < 2100 and 0 < month <= 31 and day:
        is_iso = re.fullmatch(r"\d{4}-\d\d-\d\d", match[0]) and match[0] != match.string
        return Look.SURE if is_iso else Look.LIKELY
    if not (0 < month <= 12 and 0 < day <= 31):
        return Look.NOT
    if year < 100:
        return Look.LIKELY if sign == "/" else Look.POSSIBLE
    return Look.POSSIBLE if year < 3000 else Look.NOT


def _doubt(match: re.Match[str]) -> ToolError:
    cure = AS_NUMBERS if match["sign"] else f"For the number, write {match[0]}.0."
    return ToolError(
        f"{match[0]} is ambiguous: a date, or arithmetic. For a date, write"
        f" 'YYYY-MM-DD' in quotes. {cure}"
    )


def _read_all(matches: list[re.Match[str]]) -> dict[int, Found]:
    found, end = {}, 0
    for match in matches:
        if match.start() >= end:  # Or it is the clock time of the date before it.
            found[match.start()] = _read(match)
            _, end = found[match.start()]
    return found


def _read(match: re.Match[str]) -> Found:
    if match.re is CLOCK:
        return Moment(_at(date(2000, 1, 1), match), False, True), match.end()
    if (word := match.groupdict().get("word")) == "now":
        return Moment(user_now().replace(microsecond=0), True, True), match.end()
    day = user_now().date() + timedelta(DAYS_AHEAD[word]) if word else _date(match)
    if clock := CLOCK.match(match.string, match.end()):
        return Moment(_at(day, clock), True, True), clock.end()
    return Moment(datetime.combine(day, time())), match.end()


def _date(match: re.Match[str]) -> date:
    parts = match.groupdict()
    year = parts.get("year") or parts.get("last") or ""
    cure = f" {AS_NUMBERS}" if parts.get("sign") in ("-", "/") else ""
    if len(year) < 4:
        raise ToolError(f"{match[0]} is ambiguous without its full year. Write YYYY-MM-DD.{cure}")
    month = int(parts["month"]) if parts["month"].isdigit() else MONTHS.index(parts["month"]) + 1
    day = int(parts["day"])
    if "last" in parts and month != day and 0 < min(month, day) <= max(month, day) <= 12:
        raise ToolError(
            f"{match[0]} is ambiguous: write {year}-{month:02}-{day:02} if the day comes first,"
            f" or {year}-{day:02}-{month:02} if the month does.{cure}"
        )
    try:
        return date(int(year), *(sorted((month, day)) if "last" in parts else (month, day)))
    except ValueError:
        raise ToolError(f"The date {match[0]} does not exist.{cure}") from None


def _at(day: date, clock: re.Match[str]) -> datetime:
    hour, minute, second = (int(clock[part] or 0) for part in ("hour", "minute", "second"))
    if minute > 59 or second > 59 or hour > (12 if clock["half"] else 23):
        raise ToolError(f"The clock time {clock[0].strip()} does not exist. For a ratio, use /.")
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    return datetime.combine(day, time(hour, minute, second))
