"""The two tools that every graph gets. This folder is copied beside each server under test."""

from langchain_core.tools import tool

TEMPERATURES = {"Lisbon": 21.5, "Oslo": 13.25}


@tool
async def get_weather(city: str) -> dict:
    """The current weather and the forecast for a city."""
    now = TEMPERATURES[city]
    days = [{"day": day, "low": now - 5, "high": now + 2, "sky": "cloudy"} for day in (1, 2, 3)]
    return {"city": city, "temperature": now, "unit": "C", "humidity": 60, "forecast": days}


@tool
async def calculate(expression: str) -> str:
    """Subtract one number from another, written as `a - b`."""
    left, right = expression.split(" - ")
    return str(float(left) - float(right))


TOOLS = [get_weather, calculate]
