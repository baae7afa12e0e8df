from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from stepwell.errors import ToolError
from tests.support.loopback import Loopback, Response
from tests.tools.conftest import use

# Their dates always differ, so at least one of them differs from this machine's.
ZONES = {"Kiritimati": "Pacific/Kiritimati", "Alofi": "Pacific/Niue"}


def today(city="Alofi"):
    return datetime.now(ZoneInfo(ZONES[city])).date()


def answer(request):
    """With the service's limits: the forecast takes old dates for which it holds only nulls."""
    query, is_archive = request.query, request.path == "/v1/archive"
    if request.path == "/v1/search":
        place = {"name": query["name"], "latitude": 1, "longitude": 2, "population": 10**6}
        return {"results": [place | {"timezone": ZONES[query["name"]], "feature_code": "PPLC"}]}
    first, last = (date.fromisoformat(query[name]) for name in ("start_date", "end_date"))
    if is_archive:
        is_allowed = first.year >= 1940 and last <= today() and "probability" not in query["daily"]
    else:
        is_allowed = (today() - first).days <= 93 and (last - today()).days <= 15
    if not is_allowed:
        return Response({"error": True, "reason": "out of allowed range"}, 400)
    days = [first + timedelta(n) for n in range((last - first).days + 1)]
    values = [day.day if is_archive or (today() - day).days < 60 else None for day in days]
    return {
        "daily": {"time": list(map(str, days))} | dict.fromkeys(query["daily"].split(","), values)
    }


@pytest.fixture
def meteo(monkeypatch, no_clock_strikes):
    with Loopback(answer) as server:
        monkeypatch.setenv("STEPWELL_WEATHER_URL", server.url)
        monkeypatch.setenv("STEPWELL_GEOCODING_URL", server.url)
        yield server


async def dates_of(written, city="Alofi", **more):
    result = await use("get_weather", city=city, date=written, **more)
    return {
        part: [d["date"] for d in result[part]] for part in result.keys() & {"past", "forecast"}
    }


async def test_a_past_day_comes_from_the_archive_of_the_server_that_is_set(meteo):
    result = await use("get_weather", city="Alofi", date="2019-03-02")
    day = {"weather": "partly cloudy", "low": 2, "high": 2, "precipitation_mm": 2}
    assert result["past"] == [{"date": "2019-03-02", **day}]
    assert meteo.requests[-1].path == "/v1/archive"


async def test_dates_are_read_as_people_spell_them(meteo):
    spellings = (
        "2019/3/14|2019.03.14|20190314|14.03.2019|3/14/2019|March 14, 2019|the 14th of March 2019|"
        "Thursday, 14 Mar 2019|2019年3月14日|２０１９－０３－１４|2019-03-14T23:00:00+08:00"
    )
    for written in spellings.split("|"):
        assert await dates_of(written) == {"past": ["2019-03-14"]}, written


@pytest.mark.parametrize("city", ZONES)
async def test_days_count_from_the_date_at_the_place(meteo, city):
    words = {"Yesterday": -1, "前天": -2, "the day before yesterday": -2, "10 days ago": -10}
    for written, days in words.items():
        assert await dates_of(written, city) == {"past": [str(today(city) + timedelta(days))]}
    assert await dates_of("明天", city) == {"forecast": [str(today(city) + timedelta(1))]}


async def test_a_span_is_whole_where_the_forecast_has_dropped_days_and_across_today(meteo):
    days = [str(today() + timedelta(n)) for n in range(-62, 16)]
    assert await dates_of(days[0], days=6) == {"past": days[:6]}
    assert await dates_of(days[61], days=3) == {"past": days[61:62], "forecast": days[62:64]}
    assert await dates_of(days[-1], days=5) == {"forecast": days[-1:]}


async def test_a_date_out_of_range_or_in_doubt_is_refused_with_the_reason(meteo):
    reasons = {
        "1939-12-31": "runs from 1940-01-01",
        "in 16 days": f"to {today() + timedelta(15)}",
        "03/04/2019": "ambiguous",
        "March 4": "full year",
        "2019-02-30": "does not exist",
        "a week before yesterday": "YYYY-MM-DD",
        "2019-03-01 to 2019-03-05": "one date",
    }
    for written, reason in reasons.items():
        with pytest.raises(ToolError, match=reason):
            await dates_of(written)
