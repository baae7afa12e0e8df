from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwell.errors import ToolError
from stepwell.tools.calculator import evaluate
from tests.support.model import Reply
from tests.tools.conftest import parsed

SPELLINGS = [
    "{0}", "'{0}'", '"{0}"', "({0})", "{0.year}/{0.month}/{0.day}", "{0:%Y/%m/%d}",
    "{0.year}-{0.month}-{0.day}", "{0.year}.{0.month}.{0.day}", "{0.year}年{0.month}月{0.day}日",
    "{0.day} {0:%b %Y}", "{0:%d-%b-%Y}", "{0:%B} {0.day}th, {0.year}", "{0:%b}. {0.day} {0.year}",
    "{0.day}th of {0:%B %Y}", "date({0.year},{0.month},{0.day})", "date('{0}')",
    "datetime.date({0.year}, {0.month}, {0.day})",
]  # fmt: skip
DIFFERENCES = [
    "{b} - {a}", "{b}-{a}", "({b} - {a}).days", "abs({a} - {b})", "abs({a} - {b}).days",
    "|{a} - {b}|", "days({b} - {a})", "days({a}, {b})", "days_between({b}, {a})",
    "DATEDIFF({b}, {a})", "datediff('day', {a}, {b})", 'DATEDIF({a}, {b}, "D")', "{a} to {b}",
    "days from {a} to {b}", "days between {a} and {b}", "{b} - {a} in days", "从{a}到{b}",
    "({b} - {a}) / 1 day", "({b} - {a}) / timedelta(days=1)",
]  # fmt: skip
RESULTS = {
    "2027-01-02 + 45": "2027-02-16",
    "2027/1/2 + 2*3 weeks - 1 day": "2027-02-12",
    "2027年1月2日＋100天": "2027-04-12",
    "2027-01-31 + 1 month": "2027-02-28",
    "2028-02-29 - 1 year": "2027-02-28",
    "2027-01-02 + 1 year 2 months": "2028-03-02",
    "30 days before 2027-01-02": "2026-12-03",
    "date(2027, 1, 2) + timedelta(weeks=1, days=2)": "2027-01-11",
    "date_add('2027-01-02', 30)": "2027-02-01",
    "25/12/2027 - 12/24/2027": "1",
    "1776-07-04 - 1776/7/1": "3",
    "2027-02-06 - 2027-01-02 + 1": "36",
    "(2027-02-06 - 2027-01-02) / 7": "5",
    "weeks_between(2027-01-02, 2027-02-06)": "5",
    "floor(years_between(1990-05-01, 2027-04-30))": "36",
    "2027-01-15 to 2027-04-15 in months": "3",
    "14:30 - 9:15": "5.25",
    "10pm to 6am in minutes": "480",
    "23:30 + 1 hour 45 minutes": "01:15",
    "2027-01-02T22:00 + 3 hours": "2027-01-03 01:00",
    "2027-01-03 06:00 - 2027-01-02 12:00am": "30",
}
REFUSED = {
    "02/06/2027 - 01/02/2027": "2027-06-02 if the day comes first, or 2027-02-06",
    "6.2.2027 + 1": "ambiguous",
    "2027-02-30 - 2027-01-02": "does not exist",
    "2027-13-01": "does not exist",
    "Feb 29, 2027 + 1": "does not exist",
    "25:00 - 9:00": "does not exist",
    "2027-1-2": "a date, or arithmetic.*a space on each side",
    "2000/4/5 + 30": "a date, or arithmetic",
    "20270206 - 20270102": "a date, or arithmetic",
    "12/25/26 - 11/20/26": "full year",
    "Feb 6 - Jan 2": "full year",
    "2月6日 - 1月2日": "full year",
    "02/06 - 01/02": "part of a date",
    "2027 - 02 - 06": "part of a date",
    "2027-12 - 2026-11": "YYYY-MM is ambiguous",
    "2027-02-06T08:00Z - 2027-01-02T08:00Z": "write only: 2027-02-06 08:00 - 2027-01-02 08:00",
    "16:10": "a clock time, or a ratio",
    "9:30 + 45": "10 minutes",
    "2027-01-02 + 2027-02-06": "write only: 2027-02-06 - 2027-01-02",
    "count_days(2027-01-02, 2027-02-06)": "write only: 2027-02-06 - 2027-01-02",
    "2027-01-02 * 2": "plain number",
    "2027-01-02 + 5 business days": "'business' is not",
    "2027-01-02 + 1.5 months": "whole number of months",
    "2027-01-02T10:00-05:00": "Time zones",
    "2027-01-02 + 9000 years": "outside the years",
    "1 month in days": "vary in length",
}
DATES = st.dates(date(1900, 1, 1), date(2099, 12, 31))


@given(DATES, DATES, st.sampled_from(SPELLINGS), st.sampled_from(SPELLINGS))
def test_dates_in_any_spelling_are_subtracted(a, b, first, second):
    result = evaluate(f"{first.format(a)} - {second.format(b)}")
    assert (result["result"], result["unit"]) == (str((a - b).days), "days")


@given(DATES, st.sampled_from(SPELLINGS), st.integers(-9999, 9999))
def test_days_are_added_to_a_date(start, spelling, days):
    end = start + timedelta(days)
    result = evaluate(f"{spelling.format(start)} {days:+} days")
    assert result == {"result": str(end), "weekday": f"{end:%A}"}


@pytest.mark.parametrize("form", DIFFERENCES)
def test_a_difference_is_written_in_many_ways(form):
    for spelling in SPELLINGS:
        a, b = spelling.format(date(2027, 1, 2)), spelling.format(date(2027, 2, 6))
        assert evaluate(form.format(a=a, b=b))["result"] == "35", spelling


def test_dates_times_and_lengths_of_time_combine():
    assert {expression: evaluate(expression)["result"] for expression in RESULTS} == RESULTS


def test_today_is_known():
    before = date.today()
    result = evaluate("today + 1 week")["result"]
    assert result in {str(day + timedelta(7)) for day in (before, date.today())}


@pytest.mark.parametrize("expression", REFUSED)
def test_a_doubtful_date_is_never_arithmetic(expression):
    with pytest.raises(ToolError, match=REFUSED[expression]):
        evaluate(expression)


PIECES = "2027-01-02|9999-12-31|0001-01-01|9:30|now|3|1e99|0| days| months|h|days(|abs(|timedelta("


@given(st.lists(st.sampled_from([*PIECES.split("|"), *"+-*/^%(),' ", " to ", " in years"])))
def test_any_text_with_dates_gives_a_result_or_a_tool_error(pieces):
    try:
        assert evaluate("".join(pieces))["result"]
    except ToolError as error:
        assert str(error).endswith(".")


async def test_the_model_is_told_a_difference_in_words_and_can_use_a_date_again(play):
    expressions = ["2027-01-02 - 2027-02-06", "2027-10-02 + 10 days", "{{call2}} + 1"]
    calls = [("calculate", {"expression": expression}) for expression in expressions]
    results = await play("How many days from 2027-01-02 to 2027-02-06?", Reply(calls=calls))
    assert parsed(results[0])["result"] == "-35"
    assert [parsed(result)["result"] for result in results[1:]] == ["2027-10-12", "2027-10-13"]
    assert parsed(results[0])["note"] == "from 2027-01-02 to 2027-02-06 is 35 days"
