"""`calculate`: arithmetic as people and models write it."""

import asyncio
import decimal
import operator
import re
from collections.abc import Callable
from fractions import Fraction

from stepwell.errors import ToolError
from stepwell.tools import numbers
from stepwell.tools.contract import Conduct, Result, Tool
from stepwell.tools.shapes import Arguments

MAX_CHARS = 4_000
MAX_DEPTH = 60

# Not NFKC, which would turn 2² into 22.
PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "×✕·⋅∗÷∕−–—。[]【】", "*****//---.()()", "$¥￥€£"
)
RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
NUMBER = re.compile(r"(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[+-]?\d+)?")
GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d*)?")
NAME = re.compile(r"(?:math\.)?(?:log10|log2|atan2|[a-z]+|π)")
SUM = re.compile(r"[+-]")
# A % before an operand is a remainder, and so is "7 % -3". Any other is a percentage.
REMAINDER = r"%(?=\s*(?!of\b|x\b)[\d.(a-zπ√])|(?<=\s)%(?=\s*-[\d.(])"
PRODUCT = re.compile(rf"\*|//|/|x(?![a-z])|of\b|mod\b|{REMAINDER}|(?=[(a-zπ√])")
POWER = re.compile(r"\^|\*\*")
SUFFIX = re.compile(rf"!(?!!)|°|[‰万亿]|(?!{REMAINDER})%")
SCALES: dict[str, Fraction | int] = {
    "%": Fraction(1, 100),
    "‰": Fraction(1, 1000),
    "万": 10**4,
    "亿": 10**8,
}
DIVISIONS: dict[str, Callable[[Fraction, Fraction], Fraction | int]] = {
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "mod": operator.mod,
}


class Calculation(Arguments):
    expression: str


def make_tool() -> Tool:
    async def calculate(expression: str) -> Result:
        return await asyncio.to_thread(evaluate, expression)

    return Tool(
        name="calculate",
        description="Do exact arithmetic, such as (3+4)*2 or abs(-5).",
        args_schema=Calculation,
        coroutine=calculate,
        conduct=Conduct(main_field="result", figures_in="expression", takes_formula=True),
    )


def evaluate(expression: str) -> Result:
    if len(expression) > MAX_CHARS:
        raise ToolError(f"The expression is longer than the limit of {MAX_CHARS} characters.")
    text = re.sub("⁻?[⁰¹²³⁴-⁹]+", lambda run: "^" + run[0].translate(RAISED), expression)
    parser = _Parser(text.translate(PLAIN).lower().strip().rstrip("=? "))
    try:
        with decimal.localcontext(numbers.CONTEXT):
            result: Result = {"result": numbers.show(parser.read_all())}
            return result | ({"rounded": True} if numbers.is_rounded() else {}) | parser.notes
    except ZeroDivisionError:
        raise ToolError("Division by zero has no result.") from None
    except (OverflowError, decimal.Overflow, decimal.Underflow):
        limit = numbers.MAX_DIGITS
        raise ToolError(f"A number is too large or too small: over {limit} digits.") from None
    except (ValueError, decimal.InvalidOperation):
        raise ToolError("The expression has no real result, like sqrt(-1) or ln(0).") from None


class _Parser:
    """Recursive descent, one method for each level of precedence, calculating as it reads."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.depth = 0
        self.commas_separate = False
        self.percentage = (0, 0)
        self.notes: Result = {}

    def read_all(self) -> Fraction:
        value = self._sum()
        if self.at < len(self.text):
            raise self._confusion("an operator")
        return value

    def _sum(self) -> Fraction:
        total, is_share = self._term()
        # 200 + 10% is 220, as on a calculator, but 1 - 20% - 30% and 5% + 5% add up shares.
        adds_shares = is_share or total == 1
        while sign := self._take(SUM):
            term, is_share = self._term()
            if is_share and not adds_shares:
                term *= total
                self.notes = {"note": "a + b% was read as a * (1 + b/100)"}
            total = numbers.bounded(numbers.add(total, term if sign == "+" else -term))
        return total

    def _term(self) -> tuple[Fraction, bool]:
        """A product, and whether it is nothing but a percentage."""
        start = self.at
        value = self._signed()
        while (sign := self._take(PRODUCT)) is not None:
            apply = DIVISIONS.get(sign, operator.mul)
            value = numbers.bounded(Fraction(apply(value, self._signed())))
        return value, self.percentage == (start, self.at)

    def _signed(self) -> Fraction:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ToolError(f"The expression is nested deeper than the limit of {MAX_DEPTH}.")
        if sign := self._take(SUM):
            value = self._signed() * (-1 if sign == "-" else 1)
        elif self._take("√"):
            value = Fraction(numbers.OF_ONE["sqrt"](self._signed()))
        else:
            value = self._suffixed()
            if self._take(POWER):
                value = numbers.power(value, self._signed())
        self.depth -= 1
        return numbers.bounded(value)

    def _suffixed(self) -> Fraction:
        start = self.at
        value = self._operand()
        while suffix := self._take(SUFFIX):
            if suffix == "!":
                value = numbers.factorial(value)
            else:
                value *= numbers.pi() / 180 if suffix == "°" else SCALES[suffix]
            if suffix == "%":
                self.percentage = (start, self.at)
            value = numbers.bounded(value)
        return value

    def _operand(self) -> Fraction:
        if self._take("("):
            return self._enclosed(commas_separate=False)[0]
        if self._take("|"):
            value = abs(self._sum())
            self._expect("|")
            return value
        if name := self._take(NAME):
            return self._named(name)
        return self._number()

    def _number(self) -> Fraction:
        grouped = GROUPED.match(self.text, self.at)
        if grouped and self.commas_separate and (",0" in grouped[0] or ", " in self.text):
            raise ToolError(
                f"{grouped[0]} could be one number or several. Inside a function, "
                "leave out thousands separators and put a space after each comma."
            )
        digits = self._take(GROUPED if grouped and not self.commas_separate else NUMBER)
        if not digits:
            raise self._confusion("a number")
        if abs(int(digits.partition("e")[2] or 0)) > numbers.MAX_DIGITS:
            raise OverflowError
        return numbers.bounded(Fraction(decimal.Decimal(digits.replace(",", ""))))

    def _named(self, written: str) -> Fraction:
        name = written.removeprefix("math.")
        if name in numbers.CONSTANTS:
            return numbers.CONSTANTS[name]()
        if name not in numbers.OF_ONE and name not in numbers.OF_SEVERAL:
            raise ToolError(f"'{name[:40]}' is not a number or a known function. Use numbers only.")
        self._expect("(")
        if name in numbers.OF_ONE:
            return Fraction(numbers.OF_ONE[name](*self._enclosed(commas_separate=False)))
        values = self._enclosed(commas_separate=True)
        if written == "math.log" and len(values) == 1:
            values.append(numbers.CONSTANTS["e"]())
        elif name == "log" and len(values) == 1:
            self.notes = {"note": "log is to base 10; ln is the natural logarithm"}
        try:
            return Fraction(numbers.OF_SEVERAL[name](*values))
        except TypeError:
            raise ToolError(f"{name} does not take {len(values)} argument(s).") from None

    def _enclosed(self, *, commas_separate: bool) -> list[Fraction]:
        """What stands between a bracket that was just read and its partner."""
        if commas_separate and re.match(r"\([^()]*,[^()]*\)\s*\)", self.text[self.at :]):
            self._expect("(")  # A list, as in sum([1, 2]).
            values = self._enclosed(commas_separate=True)
        else:
            outer, self.commas_separate = self.commas_separate, commas_separate
            values = [self._sum()]
            while commas_separate and self._take(","):
                values.append(self._sum())
            self.commas_separate = outer
        self._expect(")")
        return values

    def _take(self, token: str | re.Pattern[str]) -> str | None:
        pattern = re.compile(re.escape(token)) if isinstance(token, str) else token
        if not (match := pattern.match(self.text, self.at)):
            return None
        self.at = match.end()
        while self.text[self.at : self.at + 1].isspace():
            self.at += 1
        return match[0]

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise self._confusion(f"'{token}'")

    def _confusion(self, expected: str) -> ToolError:
        rest = self.text[self.at : self.at + 20]
        return ToolError(f"Expected {expected} at " + (f"'{rest}'." if rest else "the end."))
