"""Recursive descent, one method for each level of precedence, calculating as it reads."""

import re
from fractions import Fraction

from stepwell.errors import ToolError
from stepwell.tools.calculator import dates, functions, numbers, times
from stepwell.tools.calculator.cursor import Cursor
from stepwell.tools.calculator.dates import UNIT
from stepwell.tools.calculator.times import Span, Value, as_number

MAX_DEPTH = 60

NAME = re.compile(r"(?:math\.|datetime\.)?(?:log10|log2|atan2|[a-z][a-z_]*|π)")
SUM = re.compile(r"[+-]")
QUOTE = re.compile("['\"]")
LEAD = re.compile(rf"(?:({UNIT}) )?(?:from|between)\b|从")
LINK = re.compile(r"(?:to|until|and|after|from|before)\b|[到至]")
TARGET = re.compile(rf"(?:in |to |\.)({UNIT})")
LENGTH = re.compile(UNIT)
LONE_UNIT = re.compile(rf"(?:unit ?= ?)?['\"]?({UNIT})['\"]? ?(?=[,)])")
KEYWORD = re.compile(rf"({UNIT}) ?=")
WORD = r"(?:to|until|and|after|from|before|in|of|x)\b"
# A % before an operand is a remainder, and so is "7 % -3". Any other is a percentage.
REMAINDER = rf"%(?= ?(?!{WORD}|x\d)[\d.(a-zπ√])|(?<= )%(?= ?-[\d.(])"
PERCENT_OR_REMAINDER = re.compile(r"(?<! )%(?: [\d.]| ?[(π√]|-[\d.]+(?![\d.]| ?%))|% ?%")
# The x of 2x - 3 is an unknown.
TIMES = r"x(?= ?[\d.(√π])|(?<= )x(?= (?:-[\d.]|[a-z]))"
PRODUCT = re.compile(rf"\*|//|/|{TIMES}|of\b|mod\b|{REMAINDER}|(?!{WORD})(?=[(a-zπ√])")
BARE_E = re.compile(r"e(?![a-z]| ?(?:\^|\*\*))")
POWER = re.compile(r"\^|\*\*")
SUFFIX = re.compile(rf"!(?!!)|°|[‰万亿]|(?!{REMAINDER})%")
POWERS_OF_TEN = {"%": -2, "‰": -3, "万": 4, "亿": 8}
DIVISIONS = ("/", "//", "%", "mod")


class Parser(Cursor):
    def __init__(self, text: str, found: dict[int, dates.Found]) -> None:
        super().__init__(text)
        self.found = found
        self.depth = 0
        self.calls: list[str] = []
        self.percentage = (0, 0)
        self.notes: list[str] = []

    def read_all(self) -> Value:
        value = self._phrase()
        if self.at < len(self.text):
            raise self.confusion("an operator")
        if isinstance(value, times.Moment) and ":" in self.text and len(self.text) <= 5:
            raise ToolError(f"{self.text} is ambiguous: a clock time, or a ratio.")
        return value

    def _phrase(self) -> Value:
        """A sum, or "days from a to b", "3 days before a", "a - b in weeks"."""
        unit = self._unit(LEAD)
        value = self._sum()
        if not self.peek(TARGET) and (link := self.take(LINK)):
            if link in ("after", "from", "before") and isinstance(value, Span):
                value = times.add(self._sum(), value, -1 if link == "before" else 1)
            elif link in ("after", "from", "before"):
                raise ToolError(f"'{link}' needs a length of time before it, such as 3 days.")
            else:
                value = self._noted(times.until(value, self._sum()))
        unit = self._unit(TARGET) or unit
        return times.convert(value, unit) if unit else value

    def _sum(self) -> Value:
        total, is_share = self._term()
        # 200 + 10% is 220, as on a calculator, but 1 - 20% - 30% and 5% + 5% add up shares.
        adds_shares = is_share or total == 1
        while sign := self.take(SUM):
            term, is_share = self._term()
            if is_share and not adds_shares:
                term = times.multiply(total, term)
                self.notes.append("a + b% was read as a * (1 + b/100)")
            total = self._noted(times.add(total, term, 1 if sign == "+" else -1))
        return total

    def _term(self) -> tuple[Value, bool]:
        """A product, and whether it is nothing but a percentage."""
        start, previous = self.at, None
        value = self._signed()
        while (sign := self.take(PRODUCT)) is not None:
            self._check_product(self.text[start : self.at], previous, sign)
            value, previous = _product(value, sign, self._signed()), sign
        return value, self.percentage == (start, self.at)

    def _check_product(self, written: str, previous: str | None, sign: str) -> None:
        if not sign and previous in DIVISIONS and not self._is_at_unknown_name():
            raise ToolError("a/b(c) is ambiguous. Write a/(b*c) or (a/b)*c.")
        if not sign and self.peek(BARE_E):
            raise ToolError("A number before e is ambiguous. Write 2e3 for 2000, or 2*e.")
        if sign == "of" and re.fullmatch(r"[\d,]+ ?of ?", written):
            raise ToolError("'a of b' is ambiguous. Write a/b, a*b or a% of b.")

    def _is_at_unknown_name(self) -> bool:
        name = self.peek(NAME)
        return bool(name and name[0] not in numbers.CONSTANTS and not functions.is_known(name[0]))

    def _signed(self) -> Value:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ToolError(f"The expression is nested deeper than the limit of {MAX_DEPTH}.")
        if sign := self.take(SUM):
            value = times.multiply(self._signed(), Fraction(-1 if sign == "-" else 1))
        elif self.take("√"):
            value = functions.apply("sqrt", [self._signed()])
        else:
            value = self._measured(self._suffixed())
            if self.take(POWER):
                value = numbers.power(as_number(value), as_number(self._signed()))
        self.depth -= 1
        return numbers.bounded(value) if isinstance(value, Fraction) else value

    def _measured(self, value: Value) -> Value:
        """The value with its unit of time, as in "2 hours 30 minutes" and "(a - b).days"."""
        if self.peek(".") and isinstance(value, Span) and (unit := self._unit(TARGET)):
            return times.convert(value, unit)
        if not (word := self.take(LENGTH)):
            return value
        value = times.convert(value, dates.unit_named(word))
        while self.text[self.at : self.at + 1].isdigit():
            amount = self.number()
            if not (word := self.take(LENGTH)):
                raise self.confusion("a unit of time")
            value = times.add(value, Span(amount, dates.unit_named(word)))
        return value

    def _suffixed(self) -> Value:
        start = self.at
        value = self._operand()
        while not self.peek(PERCENT_OR_REMAINDER):
            if not (suffix := self.take(SUFFIX)):
                return value
            value = numbers.bounded(self._with_suffix(as_number(value), suffix))
            if suffix == "%":
                self.percentage = (start, self.at)
        raise ToolError("% is ambiguous here. Write 'a mod b', 'a% * b' or 'a% - b'.")

    def _with_suffix(self, value: Fraction, suffix: str) -> Fraction:
        if suffix == "!":
            return numbers.factorial(value)
        if suffix != "°":
            return value * Fraction(10) ** POWERS_OF_TEN[suffix]
        if not (self.calls and self.calls[-1] in functions.TAKE_ANGLES):
            raise ToolError("° is ambiguous outside sin, cos and tan. Leave it out.")
        return value * numbers.pi() / 180

    def _operand(self) -> Value:
        if self.at in self.found:
            moment, end = self.found[self.at]
            self.move_to(end)
            return moment
        if self.take("("):
            return self._enclosed(")")
        if quote := self.take(QUOTE):
            return self._enclosed(quote)
        if self.take("|"):
            return times.absolute(self._enclosed("|"))
        if name := self.take(NAME):
            return self._named(name)
        return self.number()

    def _named(self, written: str) -> Value:
        name = written.rpartition(".")[2]
        if name in numbers.CONSTANTS:
            return numbers.CONSTANTS[name]()
        if not functions.is_known(name):
            raise ToolError(f"'{name[:40]}' is not a number or a known function. Use numbers only.")
        self.expect("(")
        self.calls.append(name)
        if of_time := functions.OF_TIME.fullmatch(name):
            value = self._noted(functions.apply_to_times(of_time, *self._times()))
        else:
            value = functions.apply(name, self._arguments(written, name))
        self.calls.pop()
        return value

    def _arguments(self, written: str, name: str) -> list[Value]:
        start = self.at
        values = [self._enclosed(")")] if name in numbers.OF_ONE else self._list(name)
        if written == "math.log" and len(values) == 1:
            values.append(numbers.e())
        elif name == "log" and len(values) == 1:
            self.notes.append("log is to base 10; ln is the natural logarithm")
        elif name in ("sin", "cos", "tan") and re.fullmatch(r"[\d) ]+", self.text[start : self.at]):
            self.notes.append("the angle was read in radians; for degrees, write ° after it")
        return values

    def _enclosed(self, closer: str) -> Value:
        """What stands between an opening mark that was just read and its partner."""
        outer, self.commas_separate = self.commas_separate, False
        value = self._phrase()
        self.commas_separate = outer
        self.expect(closer)
        return value

    def _list(self, name: str) -> list[Value]:
        """The arguments after a bracket that was just read. They may be a list: sum([1, 2])."""
        is_wrapped = re.match(r"\([^()]*,[^()]*\) ?\)", self.text[self.at :]) and self.take("(")
        outer, self.commas_separate = self.commas_separate, True
        values: list[Value] = []
        written, start = [], self.at
        while not values or self.take(","):
            values.append(self._phrase())
            written.append(self.text[start : self.at])
            start = self.at + 1
        self.commas_separate = outer
        functions.check_commas(name, written)
        for _ in range(2 if is_wrapped else 1):
            self.expect(")")
        return values

    def _times(self) -> tuple[list[Value], str | None]:
        """The arguments of a function of time, and a unit that stands alone among them."""
        outer, self.commas_separate = self.commas_separate, False
        values: list[Value] = []
        unit = None
        while not (values or unit) or self.take(","):
            if lone := self._unit(LONE_UNIT):
                unit = lone
            else:
                keyword = self._unit(KEYWORD)
                value = self._phrase()
                values.append(times.convert(value, keyword) if keyword else value)
        self.commas_separate = outer
        self.expect(")")
        return values, unit

    def _unit(self, pattern: re.Pattern[str]) -> str | None:
        """Reads the pattern if it is next, and gives the unit in its first group."""
        if not (match := self.peek(pattern)):
            return None
        self.move_to(match.end())
        return dates.unit_named(match[1]) if match[1] else None

    def _noted(self, value: Value) -> Value:
        if isinstance(value, Span) and value.ends:
            self.notes.append(times.in_words(*value.ends))
        return value


def _product(left: Value, sign: str, right: Value) -> Value:
    if sign not in DIVISIONS:
        return times.multiply(left, right)
    if sign == "/":
        return times.divide(left, right)
    whole, rest = divmod(as_number(left), as_number(right))
    return numbers.bounded(Fraction(whole) if sign == "//" else rest)
