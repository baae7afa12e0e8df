"""A position in a formula, and the numbers that are written there."""

import re
from decimal import Decimal
from fractions import Fraction

from stepwell.errors import ToolError
from stepwell.tools.calculator import numbers

BASED = re.compile(r"0(?:x(?:_?[0-9a-f])+|b(?:_?[01])+|o(?:_?[0-7])+)(?![\w.])")
NUMBER = re.compile(r"(?:\d+(?:_\d+)*(?:\.(?![a-df-z])\d*)?|\.\d+)(?:e[+-]?\d+)?")
# In threes, or as in India: 12,34,567.
GROUPED = re.compile(r"(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?!\d)(?:\.\d*)?")
RUNS_ON = re.compile(r"[\d_.,']*[.,' ]\d[\d.,]*")


class Cursor:
    """The text is in lower case, with single spaces."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.commas_separate = False

    def peek(self, token: str | re.Pattern[str]) -> re.Match[str] | None:
        pattern = re.compile(re.escape(token)) if isinstance(token, str) else token
        return pattern.match(self.text, self.at)

    def take(self, token: str | re.Pattern[str]) -> str | None:
        if not (match := self.peek(token)):
            return None
        self.move_to(match.end())
        return match[0]

    def move_to(self, end: int) -> None:
        self.at = end + self.text.startswith(" ", end)

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.confusion(f"'{token}'")

    def confusion(self, expected: str) -> ToolError:
        rest = self.text[self.at : self.at + 20]
        return ToolError(f"Expected {expected} at " + (f"'{rest}'." if rest else "the end."))

    def number(self) -> Fraction:
        if self.text.startswith(("0x", "0b", "0o"), self.at):
            return self._based()
        if not (match := (not self.commas_separate and self.peek(GROUPED)) or self.peek(NUMBER)):
            raise self.confusion("a number")
        digits, more = match[0], RUNS_ON.match(self.text, match.end())
        if more and not (self.commas_separate and more[0].startswith(",")):
            raise ToolError(
                f"{(digits + more[0])[:40]} is ambiguous. Write each number with a point for"
                " decimals and no other separator, and put a sign between two numbers."
            )
        if re.fullmatch(r"0\d", digits) and re.search("[-/]", self.text):
            raise ToolError(
                f"{digits} is ambiguous: it looks like part of a date. Write a whole date as"
                " YYYY-MM-DD, and a number with no zero in front."
            )
        if abs(int(digits.partition("e")[2] or 0)) > numbers.MAX_DIGITS:
            raise OverflowError
        self.move_to(match.end())
        return numbers.bounded(Fraction(Decimal(digits.replace(",", ""))))

    def _based(self) -> Fraction:
        if not (digits := self.take(BASED)):
            raise self.confusion("a whole number in base 16, 8 or 2")
        if "^" in self.text:
            raise ToolError(f"^ is ambiguous beside {digits[:40]}. Write ** for a power.")
        return numbers.bounded(Fraction(int(digits, 0)))
