"""What a function's name and its arguments mean."""

import functools
import re
from fractions import Fraction

from stepwell.errors import ToolError
from stepwell.tools.calculator import dates, numbers, times
from stepwell.tools.calculator.cursor import GROUPED
from stepwell.tools.calculator.times import Moment, Span, Value

# Each language and database has its own name for these, and its own order of arguments.
OF_TIME = re.compile(
    r"(?P<unit>(?:second|minute|hour|day|week|month|year)s?)(?:_?(?:between|diff(?:erence)?))?"
    r"|(?:date|time)_?(?:dif|diff|difference)|diff|difference"
    r"|(?P<sum>(?:time|relative)delta|date_?add|add_?days|date(?:time)?|weekday)"
)
TAKE_ANGLES = ("sin", "cos", "tan", "degrees")
# With these, f(1,234) is as sensible as f(1, 234).
TAKE_ONE_OR_TWO = ("round", "log", "sum")


def is_known(name: str) -> bool:
    return name in numbers.OF_ONE or name in numbers.OF_SEVERAL or bool(OF_TIME.fullmatch(name))


def check_commas(name: str, arguments: list[str]) -> None:
    """Refuse where a comma between two arguments, as they are written, may be part of a number."""
    written = ",".join(arguments)
    is_spaced = any(argument.startswith(" ") for argument in arguments[1:])
    comma = -1
    for argument in arguments[:-1]:
        comma += len(argument) + 1
        left = re.search(r"(?<![\d.])[\d.]*\d$", argument)
        if not (left and written[comma + 1 : comma + 2].isdigit()):
            continue
        grouped = GROUPED.match(written, comma - len(left[0]))
        could_be_one = len(arguments) > 2 or name in TAKE_ONE_OR_TWO or written[comma + 1] == "0"
        if is_spaced or (grouped and could_be_one):
            shown = grouped[0] if grouped else left[0] + re.split(r"[^\d,]|, ", written[comma:])[0]
            raise ToolError(
                f"{shown[:40]} is ambiguous: it could be one number or several. Inside a function,"
                " write numbers with no commas, and put a space after each comma between them."
            )


def apply(name: str, values: list[Value]) -> Value:
    if name == "abs":
        return times.absolute(*values)
    plain = [times.as_number(value) for value in values]
    if name in numbers.OF_ONE:
        return Fraction(numbers.OF_ONE[name](*plain))
    try:
        return Fraction(numbers.OF_SEVERAL[name](*plain))
    except TypeError:
        raise ToolError(f"{name} does not take {len(values)} argument(s).") from None


def apply_to_times(name: re.Match[str], values: list[Value], unit: str | None) -> Value:
    """`unit` is one that stood alone among the arguments, as in datediff('day', a, b)."""
    unit = dates.unit_named(name["unit"]) if name["unit"] else unit
    has_moment = any(isinstance(value, Moment) for value in values)
    if name["sum"] and values and (has_moment or name[0].endswith("delta")):
        parts: list[Value] = [
            Span(v, unit or "days") if isinstance(v, Fraction) else v for v in values
        ]
        if len(values) <= 1 + has_moment or parts == values:
            return functools.reduce(times.add, parts)
    elif len(values) == 2 and not name["sum"]:
        span = times.absolute(times.between(*values))
        return times.convert(span, unit) if unit else span
    elif len(values) == 1 and name["unit"] and unit:
        return times.convert(values[0], unit)
    raise ToolError(f"{name[0]} does not take these arguments.")
