import contextlib
import functools
import math
import operator
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwell.errors import ToolError
from stepwell.tools.calculator import evaluate
from tests.support.model import Reply
from tests.tools.conftest import parsed

EXACT = {
    "0.1+0.2": "0.3",
    "3--5": "8",
    "1/3*3": "1",
    "2^3^2": "512",
    "-2**2": "-4",
    "2^-2": "0.25",
    "2^100": "1267650600228229401496703205376",
    "（３＋４）×２÷７＝？": "2",
    "1,234,567.5 * 2": "2469135",
    "$1,000 − 1_000": "0",
    "200*15%": "30",
    "15% of 200": "30",
    "200 + 10%": "220",
    "80 - 25%": "60",
    "1000*(1 - 20% - 30%)": "500",
    "5% + 5%": "0.1",
    "50% - 10": "-9.5",
    "10 % 3": "1",
    "10%3": "1",
    "7 % -3": "-2",
    "7 // 2 + 7 mod 2": "4",
    "3x4": "12",
    "2(3+4)": "14",
    "5! + 2²": "124",
    "√16 + sqrt(1,000,000)": "1004",
    "|3-8.5|": "5.5",
    "1.5万 + 1e3": "16000",
    "round(2.675, 2)": "2.68",
    "round(-2.5)": "-3",
    "round(1250, -2)": "1300",
    "max(5,100)": "100",
    "sum([1, 2, 3]) + mean(1, 2)": "7.5",
    "comb(52, 5) + gcd(12, 18)": "2598966",
    "log10(1000)": "3",
    "1^(10^100)": "1",
    "0*-1": "0",
    "0x10 + 0b11 + 0o17 + 0XfF": "289",
    "0 x 10 + 1920x1080 + 3 x -2": "2073594",
    "12,34,567 + 1": "1234568",
    "mean(1,2,3) + max(10,20,30) + min(4, 5)": "36",
    "pow(2,100) - 2^100": "0",
    "max($1,$250)": "250",
    "round((1,234.567), 2)": "1234.57",
    "3萬 + 1億": "100030000",
    "1/2 of 10 + (1/2)(4)": "7",
    "20%-5%": "0.15",
    "100-20-5": "75",
    "30-10-15": "5",
    "2000-50-30": "1920",
    "1200/12/4": "25",
    "2027 - 1 - 2": "2024",
    "2000 / 4 / 5": "100",
    "20270102 * 2": "40540204",
    "1.05-1e-05-1,050": "-1048.95001",
}
ROUNDED = {
    "1/3": "0.333333333333333",
    "10^20/3": "33333333333333333333.3333",
    "sqrt(2)": "1.4142135623731",
    "sqrt(2)^2 - 2": "0",
    "sin(pi)": "0",
    "cos(60°)": "0.5",
    "degrees(asin(0.5))": "30",
    "acos(-1)": "3.14159265358979",
    "floor(log(8, 2))": "3",
    "math.log(e)": "1",
    "(-8)^(1/3)": "-2",
    "1000*(1+0.05/365)^(365*30)": "4481.22868852452",
    "2^3000": "1.23023192216112e+903",
}
REFUSED = {
    "1/0": "Division by zero",
    "5 % 0": "Division by zero",
    "0^-1": "Division by zero",
    "tan(pi/2)": "Division by zero",
    "9**9**9": "too large",
    "0.5^(9^9)": "too small",
    "99999999!": "too large",
    "1e999999999": "too large",
    "1e99999999999999999999999": "too large",
    "exp(10^9)": "too large",
    "comb(10^9, 10^8)": "too large",
    "round(1, 10^9)": "too large",
    "sqrt(-1)": "no real result",
    "ln(0)": "no real result",
    "2.5!": "whole number",
    "__import__('os')": "Expected a number",
    "price * 2": "'price' is not a number",
    "max(1,000, 2)": "one number or several",
    "pow(2)": "does not take 1",
    "(1+2": "Expected '\\)' at the end",
    "": "Expected a number",
    "(" * 500 + "1" + ")" * 500: "nested deeper",
    "1+" * 5000 + "1": "longer than",
    "2x - 3": "Expected an operator",
    "0x1g": "base 16",
    "0b12": "base 16",
    "5 km + 300 m": "'km' is not a number",
    "$5 + €3": "different currencies",
    "€1.200 + €300": "€1.200 is ambiguous",
    "1:30 + 2:45": "Write lengths as",
}
AMBIGUOUS = [
    "mean(1,250,1,750)", "sum(12,500,13,750)", "sum(1,250 + 300)", "max(1,500,2)", "log(2,500)",
    "round(1,234)", "mean(1,5, 2,5)", "mean([1,250,1,750])", "max（1，250，900）", "sum(1,23,456)",
    "1,5 + 1", "1.234,56 * 2", "1.000.000 / 2", "1 000 + 1", "1'000 + 1", "2 1/2", "0,500 * 2",
    "2e", "2e + 3", "1.5 E+3", "6/2(1+2)", "1/2pi", "0xff ^ 2", "20% 50", "15%(200)", "7%-3",
    "5%%", "max(1.000,5, 2)", "3 of 5", "25° - 18°",
]  # fmt: skip


def test_exact_results_have_every_digit():
    results = {expression: evaluate(expression) for expression in EXACT}
    assert {expression: result["result"] for expression, result in results.items()} == EXACT
    assert not any("rounded" in result for result in results.values())


def test_rounded_results_say_so():
    results = {expression: evaluate(expression) for expression in ROUNDED}
    assert {expression: result["result"] for expression, result in results.items()} == ROUNDED
    assert all(result["rounded"] for result in results.values())


@pytest.mark.parametrize("expression", REFUSED, ids=lambda text: text[:20])
def test_what_has_no_result_names_the_cause(expression):
    with pytest.raises(ToolError, match=REFUSED[expression]):
        evaluate(expression)


@pytest.mark.parametrize("expression", AMBIGUOUS)
def test_a_formula_with_two_readings_is_refused(expression):
    with pytest.raises(ToolError, match="is ambiguous"):
        evaluate(expression)


def test_a_reading_that_could_surprise_is_stated():
    assert "base 10" in evaluate("log(100)")["note"]
    assert "1 + b/100" in evaluate("200+10%")["note"]
    assert "radians" in evaluate("sin(30)")["note"]


def combine(left, sign, right):
    values = {"+": left[1] + right[1], "-": left[1] - right[1], "*": left[1] * right[1]}
    return f"({left[0]}{sign}{right[0]})", values[sign]


@given(
    st.recursive(
        st.decimals(-(10**6), 10**6, places=3).map(lambda n: (f"{n:,}", Fraction(n))),
        lambda inner: st.builds(combine, inner, st.sampled_from("+-*"), inner),
        max_leaves=10,
    )
)
def test_arithmetic_agrees_with_fractions(case):
    assert Fraction(evaluate(case[0])["result"]) == case[1]


@given(
    st.sampled_from([("sum", sum), ("max", max), ("min", min)]),
    st.lists(st.integers(0, 999) | st.integers(0, 10**7), min_size=2, max_size=5),
    st.sampled_from(["{}", "{:,}", "{:_}", "{:#x}", "{:#b}", "${:,}", "{:,.2f}", "{:.7e}"]),
    st.sampled_from([",", ", ", "，", " , "]),
)
def test_a_list_of_numbers_is_read_right_or_refused(function, values, form, comma):
    try:
        result = evaluate(f"{function[0]}({comma.join(map(form.format, values))})")
    except ToolError as error:
        assert "ambiguous" in str(error)
        assert "," in form or " " not in comma
    else:
        assert result["result"] == str(function[1](values))


@given(st.lists(st.integers(1, 40) | st.integers(1000, 2100), min_size=3, max_size=5), st.data())
def test_a_chain_of_whole_numbers_is_never_another_number(values, data):
    sign, apply = data.draw(st.sampled_from([("-", operator.sub), ("/", operator.truediv)]))
    right = pytest.approx(functools.reduce(apply, values))
    assert float(evaluate(f" {sign} ".join(map(str, values)))["result"]) == right
    with contextlib.suppress(ToolError):
        result = evaluate(sign.join(map(str, values)))
        assert "weekday" in result or float(result["result"]) == right


@given(st.sampled_from(["sin", "cos", "atan", "exp"]), st.floats(-50, 50, allow_subnormal=False))
def test_functions_agree_with_floats(name, value):
    result = float(evaluate(f"{name}({value!r})")["result"])
    assert result == pytest.approx(getattr(math, name)(value), rel=1e-11, abs=1e-13)


@given(st.lists(st.sampled_from([*"0123456789.,+-*/^%!()| e°√²", "max(", "sin(", "log(", "pi"])))
def test_any_text_gives_a_number_or_a_tool_error(pieces):
    try:
        Fraction(evaluate("".join(pieces))["result"])
    except ToolError as error:
        assert str(error).endswith(".")


async def test_a_negative_result_is_used_whole_by_the_next_call(play):
    expressions = ["3-8", "3-{{call1}}", "{{call1}}^2"]
    calls = [("calculate", {"expression": expression}) for expression in expressions]
    results = await play("Work it out.", Reply(calls=calls))
    assert [parsed(result)["result"] for result in results] == ["-5", "8", "25"]
