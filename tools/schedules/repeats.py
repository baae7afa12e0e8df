"""Repeats in plain words, such as "every Friday 15:00", as cron expressions."""

import re
from datetime import date

from stepwell.errors import ToolError
from stepwell.tools.calculator.moments import PART_OF_DAY, read_moment, weekday_named

_REPEAT = re.compile(
    r"(?:(?:every|each) |每个?|(?=daily|weekdays|weekends|工作日))"
    rf"(?P<days>\D*?)[ ,]*(?:at )?(?P<time>(?:{PART_OF_DAY})? ?\d.*)"
)
_DAILY = ("daily", "day", "天", "日", "")
_GROUPS = {"weekdays?|工作日": "1-5", "weekends?|周末": "0,6"}
_LIST = re.compile(r",? and |, ?|[、和]")
_RANGE = re.compile(r" to | through | ?[-–~到至] ?")


def as_cron(text: str, cure: str) -> str | None:
    """None if the text is no repeat. `cure` says what to write where a part is not understood."""
    if not (repeat := _REPEAT.fullmatch(text.lower())):
        return None
    days = ["*"] if repeat["days"] in _DAILY else list(map(_weekdays, _LIST.split(repeat["days"])))
    # With no days, only a part of the day can be what repeats: 每晚9点, but not "every 1:30".
    if all(days) and (repeat["days"] or re.match(PART_OF_DAY, repeat["time"])):
        clock = read_moment(repeat["time"], date.min, cure)
        if clock.has_time and not clock.has_date:
            return f"{clock.at.minute} {clock.at.hour} * * {','.join(days)}"
    raise ToolError(f"'{text}' is not understood. {cure}")


def _weekdays(part: str) -> str:
    """In cron's numbers, or empty."""
    if group := next((days for names, days in _GROUPS.items() if re.fullmatch(names, part)), ""):
        return group
    # Only the first of several days needs its 周.
    ends = [weekday_named(f"周{end}" if len(end) == 1 else end) for end in _RANGE.split(part, 1)]
    first, last = ends[0], ends[-1]
    if first is None or last is None:
        return ""
    return ",".join(str((first + step + 1) % 7) for step in range((last - first) % 7 + 1))
