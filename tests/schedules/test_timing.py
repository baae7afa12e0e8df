from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.errors import ToolError
from stepwell.tools.schedules.timing import read_when

# The evening before New York's clocks jump from 02:00 to 03:00. In UTC it is the next day.
NOW = datetime.fromisoformat("2027-03-13T21:00:00-05:00")
ZONE = "America/New_York"
FIRST = {
    "2027-03-14T08:00": "03-14T08:00-04:00",
    "2027-03-14 8:00 AM": "03-14T08:00-04:00",
    "2027-03-14T08:00:00Z": "03-14T08:00+00:00",
    "2027-03-15T08:00:00.000+08:00": "03-15T08:00+08:00",
    "2027-03-14T02:30": "03-14T03:30-04:00",
    "2027-11-07T01:30": "11-07T01:30-04:00",
    "2027年3月14日 08:00": "03-14T08:00-04:00",
    "tomorrow at 8am": "03-14T08:00-04:00",
    "08:00": "03-14T08:00-04:00",
    "22:15": "03-13T22:15-05:00",
    "in 20 minutes": "03-13T21:20-05:00",
    "In an hour and 5 min": "03-13T22:05-05:00",
    "in 1.5 hours": "03-13T22:30-05:00",
    "+1h30m": "03-13T22:30-05:00",
    "PT20M": "03-13T21:20-05:00",
    "20分钟后": "03-13T21:20-05:00",
    "in 12 hours": "03-14T10:00-04:00",
    "0 8 * * *": "03-14T08:00-04:00",
    "`0  8 ? * MON-FRI`": "03-15T08:00-04:00",
    "30 2 * * *": "03-14T03:00-04:00",
    "Friday 17:00": "03-19T17:00-04:00",
    "9am on Sunday": "03-14T09:00-04:00",
    "next Saturday 22:00": "03-20T22:00-04:00",
    "下周一 上午9:00": "03-15T09:00-04:00",
    "明早 7:20": "03-14T07:20-04:00",
    "今晚9点半": "03-13T21:30-05:00",
    "every day 06:45": "03-14T06:45-04:00",
    "every weekday at 5:30 pm": "03-15T17:30-04:00",
    "every Tuesday and Thursday 7am": "03-16T07:00-04:00",
    "每周五下午3点": "03-19T15:00-04:00",
    "Friday 17:00 - 90 minutes": "03-19T15:30-04:00",
    "every Thursday 19:20 - 1 hour": "03-18T18:20-04:00",
    "2027年3月19日周五15:00": "03-19T15:00-04:00",
    "2027-03-19 (Fri) 15:00": "03-19T15:00-04:00",
    "2027-03-15T09:00-04:00": "03-15T09:00-04:00",
    "三天后下午三点十五": "03-16T15:15-04:00",
    "明天15点": "03-14T15:00-04:00",
    "周二上午十点一刻": "03-16T10:15-04:00",
    "明天下午两点二十": "03-14T14:20-04:00",
    "明天凌晨12点半": "03-14T00:30-05:00",
    "一个半小时后": "03-13T22:30-05:00",
    "in half an hour": "03-13T21:30-05:00",
    "tonight 10pm": "03-13T22:00-05:00",
    "tomorrow at noon": "03-14T12:00-04:00",
    "Monday at 7 in the evening": "03-15T19:00-04:00",
    "大后天 9:00": "03-16T09:00-04:00",
    "@daily": "03-14T00:00-05:00",
}
REFUSED = {
    "2027-03-13T20:59": r"in the past: it is now Saturday, 2027-03-13 at 21:00 \(America/New_York",
    "in 0 minutes": "in the past",
    "* * * * * *": "at most once a minute",
    "0 25 * * *": "not valid",
    "0 0 30 2 *": "not valid|never comes",
    "2027-03-20": "no time of day",
    "2027-02-30T08:00": "does not exist",
    "2027-03-14 08:00 PST": "not understood",
    "9999-12-31T23:59": "out of range",
    "2040-01-01T08:00": "ten years",
    "in 2 months": "write the time itself",
    "明晚12点": "not understood",
    "every Monday 00:10 - 1 hour": "earlier day",
    "every 7 minutes": "must divide 60",
    "every 2 days": "not understood",
    "今晚1点": "in doubt",
    "每天晚上2点": "in doubt",
    "明天9点": "before or after noon",
    "every last Friday 17:00": "not understood",
    "2027-03-19 09:00-10:00": "a span",
    "every morning": "cron expression",
    "every tomorrow 9:00": "not understood",
    "every 1:30": "not understood",
    "": "not understood",
}


def test_times_delays_and_crons_are_read_in_the_users_zone():
    for written, first in FIRST.items():
        assert read_when(written, ZONE, NOW).first == datetime.fromisoformat(f"2027-{first}"), (
            written
        )


def test_a_repeat_runs_on_just_the_days_that_it_names():
    crons = {
        "每周六、日早上8点": "0 8 * * 6,0",
        "每周一、三、五下午3点": "0 15 * * 1,3,5",
        "每周一至五 9:00": "0 9 * * 1,2,3,4,5",
        "每晚9点": "0 21 * * *",
        "每天早上八点": "0 8 * * *",
        "every morning at 8": "0 8 * * *",
        "every Friday evening at 7:30": "30 19 * * 5",
        "every 15 minutes": "*/15 * * * *",
        "每两小时": "0 */2 * * *",
        "every Fri-Mon 9:00": "0 9 * * 5,6,0,1",
        "every Monday to Wednesday and Sundays at 7am": "0 7 * * 1,2,3,0",
    }
    assert {written: read_when(written, ZONE, NOW).when for written in crons} == crons


def test_what_cannot_be_kept_is_refused_with_the_reason():
    for written, reason in REFUSED.items():
        with pytest.raises(ToolError, match=reason):
            read_when(written, ZONE, NOW)


def test_the_words_for_approval_stay_the_same_while_a_person_thinks():
    words = {
        "0 8 * * *": f"At 08:00 every day, starting on Sunday, 2027-03-14 at 08:00 ({ZONE}).",
        "* * * * *": "Every minute, starting at the next such minute (America/New_York).",
        "in 90 minutes": "Runs once, 1 hour 30 minutes from now.",
        "2027-03-15T12:00Z": "Runs once, on Monday, 2027-03-15 at 08:00 (America/New_York).",
    }
    for now in (NOW, NOW + timedelta(minutes=7)):
        assert {written: read_when(written, ZONE, now).words for written in words} == words


PIECES = [*"0189 -:/*,TZ+?L#", "2027-03-14", "in ", "days", "tomorrow", "pm", "* * ", "9999", "P"]
PIECES += [*"每周天晚十点半、", "every ", "night", "小时"]


@settings(max_examples=100)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_a_time_ahead_or_a_clear_error(written):
    try:
        assert read_when(written, ZONE, NOW).first > NOW
    except ToolError as error:
        assert str(error).endswith(".")
