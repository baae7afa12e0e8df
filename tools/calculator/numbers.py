"""The calculator's arithmetic: exact fractions, and 60 digits where no exact result exists.

Everything here runs inside `CONTEXT`, whose `Inexact` flag records that something was rounded.
"""

import decimal
import math
import statistics
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

from stepwell.errors import ToolError

MAX_DIGITS = 1_000
MAX_BITS = int(MAX_DIGITS * math.log2(10))
SHOWN_DIGITS = 15
NOISE = Fraction(1, 10**50)
CONTEXT = decimal.Context(
    prec=60,
    Emax=MAX_DIGITS,
    Emin=-MAX_DIGITS,
    traps=[decimal.Overflow, decimal.Underflow, decimal.DivisionByZero, decimal.InvalidOperation],
)
PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494459230781640628")


def pi() -> Fraction:
    return Fraction(+PI)


def e() -> Fraction:
    return Fraction(Decimal(1).exp())


def is_rounded() -> bool:
    return decimal.getcontext().flags[decimal.Inexact]


def bounded(value: Fraction) -> Fraction:
    """Round a fraction that has grown too long. One that is too large overflows here."""
    return value if _bits(value) <= MAX_BITS else Fraction(_decimal(value))


def add(left: Fraction, right: Fraction) -> Fraction:
    total = left + right
    # What is left of sqrt(2)^2 - 2 is rounding, not a result.
    return Fraction(0) if is_rounded() and abs(total) < abs(left) * NOISE else total


def power(base: Fraction, exponent: Fraction) -> Fraction:
    if base == 0 and exponent < 0:
        raise ZeroDivisionError
    if exponent.denominator == 1 and (_bits(base) - 1) * abs(exponent) <= MAX_BITS:
        return base**exponent.numerator
    if base < 0 and exponent.denominator % 2:
        return power(-base, exponent) * (-1 if exponent.numerator % 2 else 1)
    return Fraction(_decimal(base) ** _decimal(exponent))


def factorial(value: Fraction) -> Fraction:
    if value > MAX_DIGITS:
        raise OverflowError
    return Fraction(math.factorial(_whole(value)))


def show(value: Fraction) -> str:
    """Decimal text: every digit of an exact result that fits a message, or else 15 of them."""
    with decimal.localcontext(prec=400) as trial:
        number = _decimal(value).normalize()
    if trial.flags[decimal.Inexact]:
        context = decimal.getcontext()
        whole_digits = number.adjusted() + 1
        context.prec = max(SHOWN_DIGITS, whole_digits + 4) if whole_digits < 40 else SHOWN_DIGITS
        context.flags[decimal.Inexact] = True
        number = number.normalize()
    is_plain = -30 < number.adjusted() < (40 if is_rounded() else 400)
    return format(number, "f" if is_plain else "e")


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _decimal(value: Fraction) -> Decimal:
    return Decimal(value.numerator) / value.denominator


def _whole(value: Fraction) -> int:
    if (settled := _settled(value)).denominator != 1:
        raise ToolError(f"{show(value)} stands where a whole number is needed.")
    return settled.numerator


def _settled(value: Fraction) -> Fraction:
    """Remove rounding noise where it would flip a result, as in floor(log(8, 2))."""
    return round(value, 45) if is_rounded() else value


def _round(value: Fraction, places: Fraction = Fraction(0)) -> Fraction:
    # Halves go away from zero, as at school and at the till; Python's go to the even digit.
    scale = power(Fraction(10), Fraction(_whole(places)))
    rounded = math.floor(_settled(abs(value) * scale) + Fraction(1, 2)) / scale
    return rounded if value >= 0 else -rounded


def _log(value: Fraction, base: Fraction = Fraction(10)) -> Fraction:
    if value <= 0 or base <= 0:
        raise ValueError
    return Fraction(_decimal(value).log10()) / Fraction(_decimal(base).log10())


def _sin(angle: Fraction) -> Fraction:
    if abs(angle) > 10**30:
        raise OverflowError
    half_turns = round(angle / pi())
    term = total = x = _decimal(add(angle, -half_turns * pi()))
    for n in range(2, 70, 2):
        term *= -x * x / (n * (n + 1))
        total += term
        if abs(term) <= abs(total).scaleb(-60):
            break
    return Fraction(-total if half_turns % 2 else total)


def _cos(angle: Fraction) -> Fraction:
    return _sin(add(angle, pi() / 2))


def _angle(rise: Fraction, run: Fraction) -> Fraction:
    """atan2: two Newton steps take the float's 16 digits past 60."""
    if not (scale := max(abs(rise), abs(run))):
        raise ValueError
    angle = Fraction(math.atan2(rise / scale, run / scale))
    for _ in range(2):
        sin, cos = _sin(angle), _cos(angle)
        angle = Fraction(_decimal(add(angle, (rise * cos - run * sin) / (run * cos + rise * sin))))
    return angle


def _sqrt(value: Fraction) -> Fraction:
    return Fraction(_decimal(value).sqrt())


def _count(choose: Callable[[int, int], int], n: Fraction, k: Fraction) -> int:
    if min(k, n - k if choose is math.comb else k) * _bits(n) > 10 * MAX_BITS:
        raise OverflowError
    return choose(_whole(n), _whole(k))


CONSTANTS = {"pi": pi, "π": pi, "e": e}
OF_ONE: dict[str, Callable[[Fraction], Fraction | Decimal | int]] = {
    "abs": abs,
    "sqrt": _sqrt,
    "cbrt": lambda x: power(x, Fraction(1, 3)),
    "exp": lambda x: _decimal(x).exp(),
    "ln": lambda x: _log(x, e()),
    "lg": _log,
    "log10": _log,
    "log2": lambda x: _log(x, Fraction(2)),
    "floor": lambda x: math.floor(_settled(x)),
    "ceil": lambda x: math.ceil(_settled(x)),
    "int": lambda x: math.trunc(_settled(x)),
    "factorial": factorial,
    "sin": _sin,
    "cos": _cos,
    "tan": lambda x: _sin(x) / _cos(x),
    "asin": lambda x: _angle(x, _sqrt(add(Fraction(1), -x * x))),
    "acos": lambda x: _angle(_sqrt(add(Fraction(1), -x * x)), x),
    "atan": lambda x: _angle(x, Fraction(1)),
    "radians": lambda x: x * pi() / 180,
    "degrees": lambda x: x * 180 / pi(),
}
OF_SEVERAL: dict[str, Callable[..., Fraction | int]] = {
    "round": _round,
    "log": _log,
    "pow": power,
    "mod": lambda x, y: x % y,
    "atan2": _angle,
    "comb": lambda n, k: _count(math.comb, n, k),
    "perm": lambda n, k: _count(math.perm, n, k),
    "gcd": lambda *values: math.gcd(*map(_whole, values)),
    "lcm": lambda *values: math.lcm(*map(_whole, values)),
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
    "sum": lambda *values: sum(values),
    "mean": lambda *values: statistics.mean(values),
    "avg": lambda *values: statistics.mean(values),
    "median": lambda *values: statistics.median(values),
}
