"""Repeats in plain words, such as "every Friday 15:00", as cron expressions."""

import re
from datetime import date

from stepwell.errors import ToolError
from stepwell.tools.calculator.dates import UNIT, unit_named
from stepwell.tools.calculator.moments import read_moment, weekday_named

_REPEAT = re.compile(
    r"(?:(?:every|each) |每个?|(?=daily|weekdays|weekends|工作日))"
    r"(?P<days>\D+?)[ ,]*(?:at )?(?P<time>\d.*)"
)
_INTERVAL = re.compile(rf"(?:every |每隔?) ?(?P<count>[1-9]\d?)? ?(?P<unit>{UNIT})")
# Cron starts its count again in each hour and each day.
_EVEN_STEPS = {"minutes": (60, "*/{} * * * *"), "hours": (24, "0 */{} * * *")}
_DAILY = ("daily", "day", "天", "日")
_GROUPS = {"weekdays?|工作日": "1-5", "weekends?|周末": "0,6"}
_LIST = re.compile(r",? and |, ?|[、和]")
_RANGE = re.compile(r" to | through | ?[-–~到至] ?")


def as_cron(text: str, cure: str) -> str | None:
    """None if the text is no repeat. `cure` says what to write where a part is not understood."""
    if (every := _INTERVAL.fullmatch(text)) and (unit := unit_named(every["unit"])) in _EVEN_STEPS:
        count, (whole, cron) = int(every["count"] or 1), _EVEN_STEPS[unit]
        if whole % count:
            raise ToolError(f"'{text}' cannot be kept evenly: the number must divide {whole}.")
        return cron.format(count)
    if not (repeat := _REPEAT.fullmatch(text)):
        return None
    days = ["*"] if repeat["days"] in _DAILY else list(map(_weekdays, _LIST.split(repeat["days"])))
    if all(days):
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
