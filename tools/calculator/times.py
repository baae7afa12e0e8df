"""Dates, clock times and lengths of time, and what arithmetic means for them."""

import calendar
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from fractions import Fraction

from stepwell.errors import ToolError
from stepwell.tools.calculator import numbers
from stepwell.tools.contract import Result

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}
MONTHS = {"months": 1, "years": 12}


@dataclass(frozen=True)
class Moment:
    """A date, a clock time or both, with no time zone."""

    at: datetime
    has_date: bool = True
    has_time: bool = False

    def __str__(self) -> str:
        clock = self.at.time().isoformat("seconds" if self.at.second else "minutes")
        return " ".join([str(self.at.date())] * self.has_date + [clock] * self.has_time)


@dataclass(frozen=True)
class Span:
    amount: Fraction
    unit: str
    ends: tuple[Moment, Moment] | None = None
    """Where it was measured. Such a span also serves as a plain number: (a - b) / 7."""


Value = Fraction | Moment | Span


def describe(value: Value) -> Result:
    if isinstance(value, Span):
        return {"result": numbers.show(value.amount), "unit": value.unit}
    if isinstance(value, Fraction):
        return {"result": numbers.show(value)}
    return {"result": str(value)} | ({"weekday": f"{value.at:%A}"} if value.has_date else {})


def in_words(start: Moment, end: Moment) -> str:
    """A difference with no sign to misread."""
    start, end = sorted((start, end), key=lambda moment: moment.at)
    span = between(start, end)
    return f"from {start} to {end} is {float(span.amount):.10g} {span.unit}"


def as_number(value: Value) -> Fraction:
    if isinstance(value, Fraction):
        return value
    if isinstance(value, Span) and value.ends:
        return value.amount
    shown = value if isinstance(value, Moment) else f"A number of {value.unit}"
    raise ToolError(f"{shown} stands where a plain number is needed.")


def add(left: Value, right: Value, sign: int = 1) -> Value:
    match left, right:
        case Moment(), Moment() if sign < 0:
            return between(right, left)
        case Moment(has_date=False), Moment(has_date=False):
            raise ToolError("Clock times cannot be added. Write lengths as 1 hour + 30 minutes.")
        case Moment(has_time=False), Fraction():
            return _shift(left, Span(right * sign, "days"))
        case Moment(), Span():
            return _shift(left, Span(right.amount * sign, right.unit))
        case Span() | Fraction(), Moment() if sign > 0:
            return add(right, left)
        case Span(), Span():
            unit = min(left.unit, right.unit, key=[*SECONDS, *MONTHS].index)
            total = convert(left, unit).amount + sign * convert(right, unit).amount
            return Span(numbers.bounded(total), unit)
    return numbers.bounded(numbers.add(as_number(left), sign * as_number(right)))


def multiply(left: Value, right: Value) -> Value:
    for span, factor in (left, right), (right, left):
        if isinstance(span, Span) and not span.ends:
            return Span(numbers.bounded(span.amount * as_number(factor)), span.unit)
    return numbers.bounded(as_number(left) * as_number(right))


def divide(left: Value, right: Value) -> Value:
    if isinstance(left, Span) and isinstance(right, Span):
        return numbers.bounded(convert(left, right.unit).amount / right.amount)
    return multiply(left, 1 / as_number(right))


def absolute(value: Value) -> Value:
    if not isinstance(value, Span):
        return abs(as_number(value))
    ends = value.ends[::-1] if value.ends and value.amount < 0 else value.ends
    return Span(abs(value.amount), value.unit, ends)


def between(start: Value, end: Value) -> Span:
    if not (isinstance(start, Moment) and isinstance(end, Moment)):
        raise ToolError("Two dates or two clock times are needed.")
    if start.has_date != end.has_date:
        raise ToolError(f"Only one of {start} and {end} has a date. Time zones are not known.")
    unit = "hours" if start.has_time and end.has_time else "days"
    seconds = (end.at - start.at) // timedelta(seconds=1)
    return Span(Fraction(seconds, SECONDS[unit]), unit, (start, end))


def until(start: Value, end: Value) -> Span:
    """As `between`, but 22:00 to 6:00 passes midnight."""
    span = between(start, end)
    if isinstance(end, Moment) and not end.has_date and span.amount < 0:
        return between(start, replace(end, at=end.at + timedelta(days=1)))
    return span


def convert(value: Value, unit: str) -> Span:
    if not isinstance(value, Span):
        return Span(as_number(value), unit)
    for sizes in SECONDS, MONTHS:
        if value.unit in sizes and unit in sizes:
            return Span(value.amount * sizes[value.unit] / sizes[unit], unit, value.ends)
    if not value.ends:
        raise ToolError("Months and years vary in length. Add each part to a date by itself.")
    if unit in SECONDS:
        return convert(between(*value.ends), unit)
    return Span(_months(*(end.at for end in value.ends)) / MONTHS[unit], unit, value.ends)


def _months(start: datetime, end: datetime) -> Fraction:
    """Whole calendar months, and the share of the next one."""
    if end < start:
        return -_months(end, start)
    whole = (end.year - start.year) * 12 + end.month - start.month
    whole -= _add_months(start, whole) > end
    last, following = _add_months(start, whole), _add_months(start, whole + 1)
    return whole + Fraction((end - last).days, (following - last).days)


def _add_months(start: datetime, months: int) -> datetime:
    year, month = divmod(start.year * 12 + start.month - 1 + months, 12)
    return start.replace(year, month + 1, min(start.day, calendar.monthrange(year, month + 1)[1]))


def _shift(moment: Moment, span: Span) -> Moment:
    has_time = moment.has_time or span.unit in ("seconds", "minutes", "hours")
    step = "months" if span.unit in MONTHS else "seconds" if has_time else "days"
    count = convert(span, step).amount
    if count.denominator != 1:
        raise ToolError(f"Only a whole number of {step} can be added to {moment}.")
    try:
        if step == "months":
            return replace(moment, at=_add_months(moment.at, int(count)))
        return Moment(moment.at + timedelta(**{step: int(count)}), moment.has_date, has_time)
    except (OverflowError, ValueError):
        raise ToolError("The date is outside the years 1 to 9999.") from None
