"""`search_places`: Google Maps through SerpApi, near a place that the result names."""

import re
from typing import Any
from urllib.parse import urlencode

from pydantic import Field

from stepwell.errors import ToolError
from stepwell.settings import Settings
from stepwell.tools.contract import Conduct, Hints, Result, Tool
from stepwell.tools.shapes import Arguments, shorten, size_of, without
from stepwell.tools.web import EXAMPLES
from stepwell.tools.web.serpapi import ask_serpapi

# What models write in place of leaving the argument out.
NO_PLACE = re.compile(
    r"((near(by)?|around|my|your|the|user|user's|current|location|position|area|here|me|home"
    r"|local|unknown|none|null|n/a)[ _]*)*|[我的当前位置附近这里周边本地家用户]*",
    re.IGNORECASE,
)
PLACE_IN_QUERY = re.compile(r"(.+?) (?:in|near|around) ([A-Z].*|me$)")


class PlaceSearch(Arguments):
    query: str = Field(min_length=1, max_length=300)
    near: str = Field("", max_length=300)
    limit: int = Field(3, ge=1, le=20)


def make_tool(settings: Settings) -> Tool:
    async def search_places(query: str, near: str = "", limit: int = 3) -> Result:
        what, where = _split(query, near)
        if not (where := where or settings.home_location or ""):
            raise ToolError("No location is known. Ask the user where to search.")
        # Maps takes a location parameter only with a zoom level, but reads one in the query.
        params = {"engine": "google_maps", "type": "search", "q": f"{what} near {where}"}
        reply = await ask_serpapi(settings, **params)
        found = reply.get("local_results") or [reply.get("place_results") or {}]
        places = [_describe(place) for place in found if place.get("title")][:limit]
        result: Result = {"near": where, "sources": places}
        while len(places) > 1 and size_of(result) > settings.tool_result_chars:
            places.pop()
            result["cut"] = True
        return result if places else result | {"found": "No results. Try other words."}

    return Tool(
        name="search_places",
        description="Find or recommend places to eat, drink, shop, stay or visit, with ratings"
        " and addresses. A wish for any food, drink or service is a request to find a place for it."
        " Give near only if the user named a place.",
        args_schema=PlaceSearch,
        coroutine=search_places,
        hints=Hints(EXAMPLES, view=without("url", "cite")),
        conduct=Conduct(is_independent=True),
        lacks="" if settings.serpapi_api_key else "SERPAPI_API_KEY",
    )


def _split(query: str, near: str) -> tuple[str, str]:
    """What to find, and where, if anywhere was named."""
    if NO_PLACE.fullmatch(near.strip()) and (both := PLACE_IN_QUERY.fullmatch(query)):
        query, near = both.groups()
    return query, "" if NO_PLACE.fullmatch(near.strip()) else near.strip()


def _describe(place: dict[str, Any]) -> Result:
    kind, hours = place.get("type"), place.get("hours") or place.get("open_state")
    if isinstance(hours, list):
        week = (f"{day[:3]} {times}" for entry in hours for day, times in entry.items())
        hours = place.get("open_state") or "; ".join(week)
    fields = {
        "title": place["title"],
        "type": kind[0] if isinstance(kind, list) and kind else kind,
        "rating": place.get("rating"),
        "reviews": place.get("reviews"),
        "address": place.get("address"),
        "hours": hours,
        "phone": place.get("phone"),
    }
    kept = {k: shorten(v, 200) if isinstance(v, str) else v for k, v in fields.items() if v}
    return kept | {"url": _link(place)}


def _link(place: dict[str, Any]) -> str:
    if cid := place.get("data_cid"):
        return f"https://maps.google.com/?{urlencode({'cid': cid})}"
    if place_id := place.get("place_id"):
        return f"https://www.google.com/maps/place/?{urlencode({'q': f'place_id:{place_id}'})}"
    words = f"{place['title']} {place.get('address', '')}".strip()
    return f"https://www.google.com/maps/search/?{urlencode({'api': 1, 'query': words})}"
