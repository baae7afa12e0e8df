"""One date or time, given as a tool's argument in any spelling that a formula may hold."""

import re
import unicodedata
from datetime import date, datetime, timedelta

from stepwell.errors import ToolError
from stepwell.tools.calculator import dates
from stepwell.tools.calculator.times import Moment

_DAYS_AHEAD = dates.DAYS_AHEAD | {
    "day before yesterday": -2,
    "day after tomorrow": 2,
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
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|(?:星期|周)."
_FILLER = re.compile(rf"(?:{_WEEKDAY}|\bon\b|\bthe\b|[ ,.'\"()])*")


def read_moment(written: str, today: date, cure: str) -> Moment:
    """Words such as "yesterday" count from `today`. `cure` says what to write instead."""
    text = " ".join(unicodedata.normalize("NFKC", written).lower().split())
    if relative := _RELATIVE.match(text):
        days = _DAYS_AHEAD.get(relative["word"]) or -int(relative["ago"] or 0)
        days += int(relative["on"] or relative["later"] or 0)
        text = f"{today + timedelta(days)} {text[relative.end() :].strip()}".strip()
    # The quotes tell a date from a division. The calculator has its own idea of today.
    text = f"'{text}'"
    found = {} if _RELATIVE.search(text) or "now" in text else dates.find_in(text)
    if len(found) == 1:
        [(start, (moment, end))] = found.items()
        if _FILLER.fullmatch(text[:start] + text[end:]):
            return moment
    raise ToolError(f"'{written}' is not understood. {cure}")


def read_date(written: str, today: date) -> date:
    try:
        return datetime.fromisoformat(written.strip()).date()
    except ValueError:
        moment = read_moment(written, today, "Write one date, as YYYY-MM-DD.")
    return moment.at.date() if moment.has_date else today
