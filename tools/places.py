"""`search_places`: Google Maps through SerpApi, near a place that the user chose."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from langchain_core.messages import BaseMessage
from pydantic import Field

from stepwell.errors import ToolError
from stepwell.settings import Settings
from stepwell.tools.contract import Args, Conduct, Result, Tool
from stepwell.tools.language import HAN
from stepwell.tools.provenance import was_given
from stepwell.tools.serpapi import ask_serpapi
from stepwell.tools.shapes import Arguments, shorten, size_of

# What models write in place of leaving the argument out.
NO_PLACE = re.compile(
    r"((near(by)?|around|my|your|the|user|user's|current|location|position|area|here|me|home"
    r"|local|unknown|none|null|n/a)[ _]*)*|[我的当前位置附近这里周边本地家用户]*",
    re.IGNORECASE,
)
PLACE_IN_QUERY = re.compile(r"(.+?) (?:in|near|around) ([A-Z].*|me$)")
FILLER = re.compile(r"\b(downtown|central|city|cent(er|re)|near|the|area|of)\b|附近|市中心")


class PlaceSearch(Arguments):
    query: str = Field(min_length=1, max_length=300)
    near: str = Field("", max_length=300)
    limit: int = Field(3, ge=1, le=20)


def make_tool(settings: Settings) -> Tool:
    home = settings.home_location or ""

    async def search_places(query: str, near: str = "", limit: int = 3) -> Result:
        what, where = _split(query, near)
        if not (where := where or home):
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

    def vet(args: Args, messages: Sequence[BaseMessage]) -> None:
        _, where = _split(str(args["query"]), str(args.get("near", "")))

        def names(text: str) -> bool:
            return _mentions(text, where)

        finders = {"in_question": names, "in_result": names, "in_arguments": names}
        if where and not names(home) and not was_given(messages, "search_places", **finders):
            otherwise = "leave near out to search near their home" if home else "ask them where"
            raise ToolError(
                f"The user did not write '{where}'. Copy the place in their own words."
                f" If they named none, {otherwise}."
            )

    return Tool(
        name="search_places",
        description="Find or recommend places to eat, drink, shop, stay or visit, with ratings"
        " and addresses. A wish for any food, drink or service is a request to find a place for it."
        " Give near only if the user named a place.",
        args_schema=PlaceSearch,
        coroutine=search_places,
        conduct=Conduct(vet=vet),
    )


def _split(query: str, near: str) -> tuple[str, str]:
    """What to find, and where, if anywhere was named."""
    if NO_PLACE.fullmatch(near.strip()) and (both := PLACE_IN_QUERY.fullmatch(query)):
        query, near = both.groups()
    return query, "" if NO_PLACE.fullmatch(near.strip()) else near.strip()


def _mentions(text: str, place: str) -> bool:
    """Whether the text holds most of the place's own name. A model may add its region."""
    name = FILLER.sub(" ", _folded(place).split(",")[0])
    words = re.findall(r"\w+", HAN.sub(" ", name))
    folded = _folded(text)
    found = [word for word in words if re.search(rf"(?<![a-z]){word}(?![a-z])", folded)]
    # Chinese has no spaces, and two characters make a name.
    pairs = re.findall(f"(?=({HAN.pattern}{{2}}))", name)
    return 2 * len(found) > len(words) or any(pair in folded for pair in pairs)


def _folded(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold()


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
