"""`get_weather`: the current weather, the forecast and past days, from Open-Meteo."""

import asyncio
from collections.abc import Mapping
from contextlib import nullcontext
from datetime import date as Date
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from stepwell.clock import user_now
from stepwell.errors import ToolError
from stepwell.per_loop import PerLoop
from stepwell.settings import Settings
from stepwell.tools.calculator.moments import days_named_in, read_date
from stepwell.tools.contract import Conduct, Hints, Result, Tool
from stepwell.tools.shapes import Arguments, without
from stepwell.tools.web import EXAMPLES
from stepwell.tools.web.geocoding import ask_open_meteo, find_place
from stepwell.tools.web.namesakes import Place, full_name, is_country

# The data's licence asks for this link wherever it is shown.
SOURCE = {"title": "Open-Meteo", "url": "https://open-meteo.com/"}
# The free service queues about five forecasts for one address, and refuses any more.
FORECASTS_AT_ONCE = 4
# The forecast takes dates from 92 days back, though it may have dropped their data, to 15 ahead.
DAYS_BACK, DAYS_AHEAD = 92, 15
FIRST_DAY = Date(1940, 1, 1)
# The public service keeps its archive on another host. A server of one's own has both.
ARCHIVES = {"https://api.open-meteo.com": "https://archive-api.open-meteo.com"}
CURRENT = {
    "temperature": "temperature_2m",
    "weather": "weather_code",
    "feels_like": "apparent_temperature",
    "humidity": "relative_humidity_2m",
    "wind": "wind_speed_10m",
}
DAILY = {
    "weather": "weather_code",
    "low": "temperature_2m_min",
    "high": "temperature_2m_max",
    "rain_percent": "precipitation_probability_max",
}
PAST = {name: DAILY[name] for name in ("weather", "low", "high")} | {
    "precipitation_mm": "precipitation_sum"
}
WMO_CODES: dict[object, str] = {
    0: "clear", 1: "mostly clear", 2: "partly cloudy", 3: "overcast", 45: "fog", 48: "rime fog",
    51: "light drizzle", 53: "drizzle", 55: "dense drizzle",
    56: "light freezing drizzle", 57: "dense freezing drizzle",
    61: "light rain", 63: "rain", 65: "heavy rain",
    66: "light freezing rain", 67: "heavy freezing rain",
    71: "light snow", 73: "snow", 75: "heavy snow", 77: "snow grains",
    80: "light showers", 81: "showers", 82: "heavy showers",
    85: "light snow showers", 86: "heavy snow showers",
    95: "thunderstorm", 96: "strong thunderstorm", 99: "severe thunderstorm",
}  # fmt: skip


class Forecast(Arguments):
    city: str = Field(max_length=200)
    days: int = Field(3, ge=0, le=16)
    date: str = Field("", max_length=60, description="First day, as YYYY-MM-DD, if not today.")

    @model_validator(mode="before")
    @classmethod
    def _one_day_for_a_date(cls, given: object) -> object:
        return {"days": 1} | given if isinstance(given, dict) and given.get("date") else given


def make_tool(settings: Settings) -> Tool:
    async def get_weather(city: str, days: int = 3, date: str = "") -> Result:
        place = await find_place(settings.geocoding_url, city)
        zone = place.get("timezone")
        today = (datetime.now(ZoneInfo(zone)) if zone else user_now()).date()
        first = today if date.strip().lower() in ("", "now") else read_date(date, today)
        if first == today:
            found = await _from_now(settings.weather_url, place, days)
        else:
            found = await _from_date(settings.weather_url, place, first, max(days, 1), today)
        if is_country(place):
            found["note"] = "This is for one point in the middle of the country."
        return {"place": full_name(place), **found, "sources": [SOURCE]}

    return Tool(
        name="get_weather",
        description="Current weather and forecast for one city, or its weather on a date.",
        args_schema=Forecast,
        coroutine=get_weather,
        hints=Hints(EXAMPLES, choices={"date": days_named_in}, view=_with_days_named),
        conduct=Conduct(main_field="temperature", is_independent=True),
    )


def _with_days_named(result: Result) -> Result:
    """A small model cannot tell from its date which day is tomorrow."""
    result = without("sources")(result)
    near = ("today", "tomorrow", "the day after tomorrow") if "temperature" in result else ()
    for place, day in enumerate(result.get("forecast", ())):
        names = [*near[place : place + 1], f"{Date.fromisoformat(day.pop('date')):%A %Y-%m-%d}"]
        facts = ", ".join(f"{name} {value}" for name, value in day.items())
        result["forecast"][place] = f"{', '.join(names)}: {facts}"
    return result


async def _from_now(url: str, place: Place, days: int) -> Result:
    # A model that wants tomorrow asks for one day, and the service counts today.
    days, current = max(days, 2), ",".join(CURRENT.values())
    body = await _ask(f"{url}/v1/forecast", place, DAILY, current=current, forecast_days=days)
    now, forecast = _current(body), _days(body, DAILY)[:days]
    if "temperature" not in now and not forecast:
        raise ToolError(f"Open-Meteo has no weather for {full_name(place)}.")
    return now | {"forecast": forecast}


async def _from_date(url: str, place: Place, first: Date, days: int, today: Date) -> Result:
    horizon = today + timedelta(DAYS_AHEAD)
    if not FIRST_DAY <= first <= horizon:
        raise ToolError(f"There is no weather for {first}: it runs from {FIRST_DAY} to {horizon}.")
    last = min(first + timedelta(days - 1), horizon)
    wanted = [str(first + timedelta(day)) for day in range((last - first).days + 1)]
    fields = (PAST if first < today else {}) | (DAILY if last >= today else {})
    rows: dict[str, Result] = {}
    body: dict[str, Any] = {}
    if (today - first).days <= DAYS_BACK:
        body = await _ask(f"{url}/v1/forecast", place, fields, start_date=first, end_date=last)
        rows = {row["date"]: row for row in _days(body, fields)}
    if gaps := [day for day in wanted if day < str(today) and "high" not in rows.get(day, ())]:
        archive = f"{ARCHIVES.get(url, url)}/v1/archive"
        body = await _ask(archive, place, PAST, start_date=gaps[0], end_date=gaps[-1])
        rows |= {row["date"]: row for row in _days(body, PAST)}
    if not (found := [rows[day] for day in wanted if day in rows]):
        raise ToolError(f"Open-Meteo has no weather for {full_name(place)} on {first}.")
    parts = {
        "past": [row for row in found if row["date"] < str(today)],
        "forecast": [row for row in found if row["date"] >= str(today)],
        "no_data": [day for day in wanted if day not in rows],
    }
    return {"unit": _current(body)["unit"]} | {name: part for name, part in parts.items() if part}


async def _ask(url: str, place: Place, daily: dict[str, str], **query: object) -> dict[str, Any]:
    query |= {"latitude": place["latitude"], "longitude": place["longitude"]}
    query |= {"daily": ",".join(daily.values()), "timezone": "auto"}
    async with await _slots.get() as slots, slots:
        return await ask_open_meteo(url, {name: str(value) for name, value in query.items()})


async def _new_slots() -> nullcontext[asyncio.Semaphore]:
    return nullcontext(asyncio.Semaphore(FORECASTS_AT_ONCE))


_slots = PerLoop(_new_slots)


def _current(body: dict[str, Any]) -> Result:
    units = body.get("current_units") or {}
    now = _renamed(body.get("current") or {}, CURRENT)
    for name in now.keys() & {"humidity", "wind"}:
        now[name] = f"{now[name]} {units.get(CURRENT[name], '')}".strip()
    daily_unit = (body.get("daily_units") or {}).get(DAILY["high"], "°C")
    return now | {"unit": units.get(CURRENT["temperature"], daily_unit)}


def _days(body: dict[str, Any], names: dict[str, str]) -> list[Result]:
    daily = body.get("daily") or {}
    rows = (dict(zip(daily, row, strict=True)) for row in zip(*daily.values(), strict=False))
    return [{"date": row["time"], **day} for row in rows if (day := _renamed(row, names))]


def _renamed(values: Mapping[str, float | str | None], names: dict[str, str]) -> Result:
    found = {ours: values[its] for ours, its in names.items() if values.get(its) is not None}
    if "weather" in found:
        found["weather"] = WMO_CODES.get(found["weather"], "unknown")
    return found
