"""Repeats in plain words, such as "every Friday 15:00", as cron expressions."""

import re
from datetime import date

from stepwell.errors import ToolError
from stepwell.tools.calculator.moments import read_moment

_REPEAT = re.compile(
    r"(?:(?:every|each) |每个?|(?=daily|weekdays|weekends|工作日))"
    r"(?P<days>\D+?)[ ,]*(?:at )?(?P<time>(?:凌晨|早[上晨]|[上中下]午|傍晚|晚上)? ?\d.*)"
)
_GROUPS = {"daily|day|[天日]": "*", "weekdays?|工作日": "1-5", "weekends?|周末": "0,6"}
_MONDAY = date(2024, 1, 1)


def as_cron(text: str, cure: str) -> str | None:
    """None if the text is no repeat. `cure` says what to write where a part is not understood."""
    if not (repeat := _REPEAT.fullmatch(text.lower())):
        return None
    clock = read_moment(repeat["time"], _MONDAY, cure)
    if clock.has_date or not clock.has_time:
        raise ToolError(f"'{text}' is not understood. {cure}")
    days = (_weekdays(part, cure) for part in re.split(r",? and |, ?|[、和]", repeat["days"]))
    return f"{clock.at.minute} {clock.at.hour} * * {','.join(days)}"


def _weekdays(part: str, cure: str) -> str:
    group = next((days for names, days in _GROUPS.items() if re.fullmatch(names, part)), None)
    return group or str(read_moment(part, _MONDAY, cure).at.isoweekday() % 7)
