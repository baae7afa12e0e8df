"""`get_weather`: the current weather and the forecast, from Open-Meteo."""

import asyncio
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from pydantic import Field

from stepwell.errors import ToolError
from stepwell.per_loop import PerLoop
from stepwell.settings import Settings
from stepwell.tools.contract import Conduct, Example, Hints, Result, Tool
from stepwell.tools.shapes import Arguments
from stepwell.tools.web.geocoding import ask_open_meteo, find_place
from stepwell.tools.web.namesakes import full_name, is_country

# The data's licence asks for this link wherever it is shown.
SOURCE = {"title": "Open-Meteo", "url": "https://open-meteo.com/"}
# The free service queues about five forecasts for one address, and refuses any more.
FORECASTS_AT_ONCE = 4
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

EXAMPLES = [
    Example(
        "Add up the temperatures in Oslo and Rome.",
        ["Oslo", "Rome", "sum"],
        [
            ("get_weather", {"city": "Oslo"}),
            ("get_weather", {"city": "Rome"}),
            ("calculate", {"expression": "{{call1}} + {{call2}}"}),
        ],
        rank=10,
    ),
    Example(
        "查下利马的气温，算算离 25 度差多少，记到 gap.txt",
        ["利马", "相减", "gap.txt"],
        [
            ("get_weather", {"city": "利马"}),
            ("calculate", {"expression": "25 - {{call1}}"}),
            ("write_file", {"path": "gap.txt", "content": "{{call2}}"}),
        ],
        rank=10,
    ),
]


class Forecast(Arguments):
    city: str = Field(max_length=200)
    days: int = Field(3, ge=0, le=16)


def make_tool(settings: Settings) -> Tool:
    async def get_weather(city: str, days: int = 3) -> Result:
        place = await find_place(settings.geocoding_url, city)
        query = {
            "latitude": place["latitude"],
            "longitude": place["longitude"],
            "current": ",".join(CURRENT.values()),
            "daily": ",".join(DAILY.values()),
            "timezone": "auto",
            # A model that wants tomorrow asks for one day, and the service counts today.
            "forecast_days": max(days, 2),
        }
        async with await _slots.get() as slots, slots:
            body = await ask_open_meteo(f"{settings.weather_url}/v1/forecast", query)
        now, forecast = _current(body), _forecast(body.get("daily") or {})[: max(days, 2)]
        if "temperature" not in now and not forecast:
            raise ToolError(f"Open-Meteo has no weather for {full_name(place)}.")
        if is_country(place):
            now["note"] = "This is for one point in the middle of the country."
        return {"place": full_name(place), **now, "forecast": forecast, "sources": [SOURCE]}

    return Tool(
        name="get_weather",
        description="Current weather and forecast for one city.",
        args_schema=Forecast,
        coroutine=get_weather,
        hints=Hints(EXAMPLES),
        conduct=Conduct(main_field="temperature", is_independent=True),
    )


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


def _forecast(daily: dict[str, list[float | str | None]]) -> list[Result]:
    rows = (dict(zip(daily, row, strict=True)) for row in zip(*daily.values(), strict=False))
    return [{"date": row["time"], **day} for row in rows if (day := _renamed(row, DAILY))]


def _renamed(values: Mapping[str, float | str | None], names: dict[str, str]) -> Result:
    found = {ours: values[its] for ours, its in names.items() if values.get(its) is not None}
    if "weather" in found:
        found["weather"] = WMO_CODES.get(found["weather"], "unknown")
    return found
