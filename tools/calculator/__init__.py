"""`calculate`: arithmetic and dates as people and models write them.

A formula gets its one sensible reading, or an error that says how to write each of several.
"""

import asyncio
import decimal
import re
from datetime import date
from pathlib import Path

from stepwell.errors import ToolError
from stepwell.tools.calculator import dates, numbers, times
from stepwell.tools.calculator.parser import Parser
from stepwell.tools.contract import Conduct, Hints, Nudge, Result, Tool
from stepwell.tools.shapes import Arguments

MAX_CHARS = 4_000

# Not NFKC, which would turn 2² into 22.
PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "×✕·⋅∗÷∕−–—‐‑。[]【】‘’“”`萬億￥", "*****//-----.()()''\"\"'万亿¥"
)
RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
CURRENCY = re.compile("[$¥€£]")
EUROS_WITH_A_POINT = re.compile(r"€ ?[1-9]\d{0,2}\.\d{3}(?!\d)|(?<!\d)[1-9]\d{0,2}\.\d{3} ?€")

_WORDS = (*numbers.OF_ONE, *numbers.OF_SEVERAL, *dates.UNITS, "pi", "e", "today", "now", "weekday")


def _with_day_named(result: Result) -> Result:
    """Left in a field of its own, or in English alone, a small model guesses the weekday."""
    if (day := result.get("weekday")) and re.fullmatch(r"\d{4}-\d\d-\d\d", result["result"]):
        place = date.fromisoformat(result["result"]).weekday()
        return {"result": f"{result['result']} {day} 星期{'一二三四五六日'[place]}"}
    return result


HINTS = Hints(
    Path(__file__).with_name("examples.toml"),
    is_general=True,
    view=_with_day_named,
    # Left free, it makes up functions.
    formula_piece=r"[-+*/^%!.,: 0-9]|\{\{call[0-9](\.[a-z_0-9]+)*\}\}|" + "|".join(_WORDS),
    figures_in="expression",
    for_stray_figure=Nudge(
        "calculate",
        "Do not work a figure out yourself. Call calculate with a formula of the numbers above.",
        "不要心算。请调用 calculate，算式里只写上面的数字和加减乘除。",
    ),
)


class Calculation(Arguments):
    expression: str


def make_tool() -> Tool:
    async def calculate(expression: str) -> Result:
        return await asyncio.to_thread(evaluate, expression)

    return Tool(
        name="calculate",
        description="Do exact arithmetic, such as (3+4)*2 or abs(-5),"
        " also on dates: 2025-03-09 - 2024-12-25, today + 6 weeks.",
        args_schema=Calculation,
        coroutine=calculate,
        hints=HINTS,
        conduct=Conduct(main_field="result", takes_formula=True, is_independent=True),
    )


def evaluate(expression: str) -> Result:
    text = _plain(expression)
    found = dates.find_in(text)
    try:
        return _calculate(Parser(text, found))
    except ToolError as error:
        if not found:
            raise
        raise ToolError(f"{error} {dates.advice(found)}") from None


def _plain(expression: str) -> str:
    if len(expression) > MAX_CHARS:
        raise ToolError(f"The expression is longer than the limit of {MAX_CHARS} characters.")
    text = re.sub("⁻?[⁰¹²³⁴-⁹]+", lambda run: "^" + run[0].translate(RAISED), expression)
    text = text.translate(PLAIN).lower()
    if len(set(CURRENCY.findall(text))) > 1:
        raise ToolError("The amounts are in different currencies. Use a rate, and numbers only.")
    if amount := EUROS_WITH_A_POINT.search(text):
        raise ToolError(
            f"{amount[0]} is ambiguous. Leave out the point if it marks thousands, or else the €."
        )
    return " ".join(CURRENCY.sub(" ", text).split()).rstrip("=? ")


def _calculate(parser: Parser) -> Result:
    try:
        with decimal.localcontext(numbers.CONTEXT):
            result = times.describe(parser.read_all())
            result |= {"rounded": True} if numbers.is_rounded() else {}
    except ZeroDivisionError:
        raise ToolError("Division by zero has no result.") from None
    except (OverflowError, decimal.Overflow, decimal.Underflow):
        limit = numbers.MAX_DIGITS
        raise ToolError(f"A number is too large or too small: over {limit} digits.") from None
    except (ValueError, decimal.InvalidOperation):
        raise ToolError("The expression has no real result, like sqrt(-1) or ln(0).") from None
    notes = list(dict.fromkeys(parser.notes))[:3]
    return result | ({"note": "; ".join(notes)} if notes else {})
