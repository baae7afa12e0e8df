"""From a place's name to the place that a person most likely means, through Open-Meteo."""

import asyncio
import re
import unicodedata
from typing import Any

from stepwell.errors import ToolError
from stepwell.tools.http import fetch
from stepwell.tools.language import HAN, language_of

Place = dict[str, Any]

# The service's maximum. It cuts its list to this length before it applies a region.
MOST_PLACES = 100
CITY_PEOPLE = 1_000_000
SEAT_PEOPLE = {"PPLC": 2_000_000, "PPLA": 500_000, "PPLA2": 20_000}
REGION_FIRST = re.compile(r"(中国|.{2,}?(?:省|自治区|市(?=.+[区县]$)))(.{2,})")
# The service matches two characters only exactly, and stores these cities under longer names or
# in another script. Their Chinese names alone find villages or nothing.
ENGLISH_NAMES = {
    "北京": "Beijing", "上海": "Shanghai", "天津": "Tianjin", "重庆": "Chongqing",
    "广州": "Guangzhou", "深圳": "Shenzhen", "南京": "Nanjing", "杭州": "Hangzhou",
    "成都": "Chengdu", "武汉": "Wuhan", "西安": "Xi'an", "香港": "Hong Kong", "澳门": "Macau",
    "台北": "Taipei", "东京": "Tokyo", "大阪": "Osaka", "京都": "Kyoto", "首尔": "Seoul",
    "曼谷": "Bangkok", "迪拜": "Dubai", "伦敦": "London", "巴黎": "Paris", "柏林": "Berlin",
    "罗马": "Rome", "纽约": "New York", "悉尼": "Sydney", "开罗": "Cairo",
}  # fmt: skip
SHORT_FORMS = {
    "uk": "gb", "usa": "us", "america": "us", "uae": "ae", "korea": "kr", "al": "alabama",
    "ak": "alaska", "az": "arizona", "ar": "arkansas", "ca": "california", "co": "colorado",
    "ct": "connecticut", "de": "delaware", "dc": "districtofcolumbia", "fl": "florida",
    "ga": "georgia", "hi": "hawaii", "id": "idaho", "il": "illinois", "in": "indiana",
    "ia": "iowa", "ks": "kansas", "ky": "kentucky", "la": "louisiana", "me": "maine",
    "md": "maryland", "ma": "massachusetts", "mi": "michigan", "mn": "minnesota",
    "ms": "mississippi", "mo": "missouri", "mt": "montana", "ne": "nebraska", "nv": "nevada",
    "nh": "newhampshire", "nj": "newjersey", "nm": "newmexico", "ny": "newyork",
    "nc": "northcarolina", "nd": "northdakota", "oh": "ohio", "ok": "oklahoma",
    "or": "oregon", "pa": "pennsylvania", "ri": "rhodeisland", "sc": "southcarolina",
    "sd": "southdakota", "tn": "tennessee", "tx": "texas", "ut": "utah", "vt": "vermont",
    "va": "virginia", "wa": "washington", "wv": "westvirginia", "wi": "wisconsin",
    "wy": "wyoming",
}  # fmt: skip


async def find_place(url: str, written: str) -> Place:
    """The best match for "City" or "City, region or country"."""
    name, regions = _split(written)
    found = await _candidates(url, name)
    if not found and " " in name:
        name, region = name.rsplit(" ", 1)
        found, regions = await _candidates(url, name), [region, *regions]
    matching = [place for place in found if all(_lies_in(place, region) for region in regions)]
    if not matching and regions and len(regions[0]) > 1:
        # The service knows more names for a region than it returns. It ignores a single letter.
        matching = await _search(url, [f"{name}, {regions[0]}"], language_of(name))
    if matching:
        return matching[0]
    others = "; ".join(dict.fromkeys(map(full_name, found[:5])))
    advice = f"Similar places: {others}." if others else "Try the city's name alone, in English."
    raise ToolError(f"The place '{written}' was not found. {advice}")


def full_name(place: Place) -> str:
    parts = (place.get(level) for level in ("name", "admin1", "country"))
    return ", ".join(dict.fromkeys(filter(None, parts)))


async def ask_open_meteo(url: str, params: dict[str, Any]) -> dict[str, Any]:
    reply = await fetch("Open-Meteo", url, params=params)
    body = reply.json()
    if reply.status != 200 or body.get("error"):
        raise ToolError(f"Open-Meteo refused the request: {body.get('reason', reply.status)}")
    return body


async def _candidates(url: str, name: str) -> list[Place]:
    """The places of that name, likeliest first."""
    if not HAN.search(name):
        found = await _search(url, [name], language_of(name))
        return sorted(found, key=lambda place: _weight(place, name), reverse=True)
    short = name.removesuffix("市")
    found = await _search(url, [short, f"{short}市"], language_of(name))
    if short in ENGLISH_NAMES and all(_people(place) < CITY_PEOPLE for place in found):
        found += await _search(url, [ENGLISH_NAMES[short]], "zh")
    return sorted(found, key=_people, reverse=True)


def _split(written: str) -> tuple[str, list[str]]:
    parts = [part.strip() for part in unicodedata.normalize("NFKC", written).split(",")]
    name, *regions = filter(None, parts) if any(parts) else [""]
    while nested := REGION_FIRST.fullmatch(name):
        name, regions = nested[2], [nested[1], *regions]
    return name, regions


async def _search(url: str, names: list[str], language: str) -> list[Place]:
    queries = [{"name": name, "count": MOST_PLACES, "language": language} for name in names]
    bodies = await asyncio.gather(*(ask_open_meteo(f"{url}/v1/search", q) for q in queries))
    places = (place for body in bodies for place in body.get("results") or ())
    return [place for place in places if "latitude" in place and "longitude" in place]


def _people(place: Place) -> int:
    return max(place.get("population") or 1, SEAT_PEOPLE.get(place.get("feature_code", ""), 1))


def _weight(place: Place, name: str) -> int:
    # Names match by prefix and by alias: Bath must beat Bathinda, and Mumbai a village of Bombay.
    return _people(place) * (100 if _plain(place.get("name", "")) == _plain(name) else 1)


def _lies_in(place: Place, region: str) -> bool:
    wanted = (_plain(region), SHORT_FORMS.get(_plain(region)))
    levels = ("country", "country_code", "admin1", "admin2")
    return any(_plain(place.get(level, "")) in wanted for level in levels)


def _plain(name: str) -> str:
    letters = filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold())
    return "".join(letters).removesuffix("市").removesuffix("省")
