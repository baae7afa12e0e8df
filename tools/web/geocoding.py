"""From a place's name to the place that a person means, or else to a question.

Open-Meteo's geocoder holds towns, countries and landmarks, but no regions. It matches the start
of a name, among the main names and those of one language, and does not say which name matched.
"""

import asyncio
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from stepwell.errors import ToolError
from stepwell.tools.language import HAN, convert_script, language_of
from stepwell.tools.web import namesakes
from stepwell.tools.web.http import fetch
from stepwell.tools.web.namesakes import CITY, Candidate, Fit, Place, fit_of, is_country, ranked
from stepwell.tools.web.regions import SHORT_WORDS, Atlas, bare, language_in, load_atlas, plain

# The service's maximum. It cuts its list to this length before it applies a region.
MOST_PLACES = 100
MOST_SPLITS = 5


async def find_place(url: str, written: str) -> Place:
    """The place for "City", with or without its region and country. Raises where in doubt."""
    atlas = await asyncio.to_thread(load_atlas)
    similar: list[Candidate] = []
    for name, within in _readings(written):
        found = await _candidates(url, atlas, name)
        similar = similar or found
        inside = [each for each in found if each.weight and namesakes.lies_in(atlas, each, within)]
        if not inside and within and f"{name}, {within[0]}" == written and len(within[0]) > 2:
            # The service may know more names for a region than we do.
            inside = await _search(url, [written], language_of(name), [name])
            inside = [each for each in inside if each.weight]
        namesakes.refuse_region(atlas, name, within, inside)
        if inside:
            return namesakes.choose(name, within, inside).place
    advice = "Try the city's name alone, in English. For a region, give a city in it."
    advice = f"Similar places: {namesakes.listed(similar)}." if similar else advice
    raise ToolError(f"The place '{written}' was not found. {advice}")


async def ask_open_meteo(url: str, params: Mapping[str, object]) -> dict[str, Any]:
    reply = await fetch("Open-Meteo", url, params=params)
    body = reply.json()
    if reply.status != 200 or body.get("error"):
        raise ToolError(f"Open-Meteo refused the request: {body.get('reason', reply.status)}")
    return body


def _readings(written: str) -> Iterator[tuple[str, list[str]]]:
    """Each way to take the text as a name and what it lies in, likeliest first."""
    parts = re.split(r"[,、()]", unicodedata.normalize("NFKC", written))
    if not (parts := [" ".join(part.split()) for part in parts if plain(part)]):
        return
    name, *within = parts
    yield name, within
    if HAN.search(name):
        name = name.replace(" ", "")
        for length in range(2, min(len(name) - 1, 2 + MOST_SPLITS)):
            yield name[-length:], [name[:-length], *within]
    else:
        words = name.split()
        for length in range(len(words) - 1, 0, -1)[:MOST_SPLITS]:
            yield " ".join(words[:length]), [*words[length:], *within]
    if within:
        yield parts[-1], parts[:-1]


async def _candidates(url: str, atlas: Atlas, name: str) -> list[Candidate]:
    """The places that the name may stand for, likeliest first."""
    language, english = language_of(name), atlas.in_english(name)
    names = [name, english] if english and plain(english) != plain(name) else [name]
    found = await _search(url, [*_spellings(name), *names[1:]], language, names)
    if english and language != "en":
        # Only the English records show which of them bears the English name.
        found += await _search(url, [english], "en", [english])
    elif language == "en" and not (found and found[0].fit is Fit.EXACT and found[0].people >= CITY):
        # München is Munich's name only in German.
        homes = [region.country for region in atlas.regions_named(name)]
        homes += [each.country for each in found[:5]]
        local = [code for code in dict.fromkeys(map(language_in, homes)) if code != "en"]
        searches = (_search_at_home(url, name, code) for code in local[:3] if code)
        found += [each for more in await asyncio.gather(*searches) for each in more]
    # A country counts only under one of its real names, or its size would beat any town.
    countries = {region.code for region in atlas.regions_named(name) if region.kind == "nation"}
    return ranked(
        Candidate(each.place, Fit.EXACT if each.country in countries else Fit.FIRST_LETTERS)
        if is_country(each.place) and each.fit is not Fit.EXACT
        else each
        for each in found
    )


def _spellings(name: str) -> list[str]:
    if HAN.search(name):
        # Two characters match only exactly, and a city may be stored as 南京市 or as 東京.
        short = bare(convert_script(name, "t2s"))
        return [name, short, f"{short}市", convert_script(short, "s2t")]
    first, _, rest = name.partition(" ")
    for short, long in SHORT_WORDS.items():
        if rest and first.lower().rstrip(".") in (short, long):
            return [start + rest for start in (f"{short} ", f"{short}. ", f"{long} ", f"{long}-")]
    return [name]


async def _search_at_home(url: str, name: str, language: str) -> list[Candidate]:
    found = await _search(url, [name], language, [name])
    return [c for c in found if c.fit is Fit.EXACT and language_in(c.country) == language]


async def _search(url: str, texts: list[str], language: str, names: list[str]) -> list[Candidate]:
    options = {"count": MOST_PLACES, "language": language}
    queries = [{"name": text, **options} for text in dict.fromkeys(texts)]
    bodies = await asyncio.gather(*(ask_open_meteo(f"{url}/v1/search", q) for q in queries))
    places = (place for body in bodies for place in body.get("results") or ())
    located = (place for place in places if "latitude" in place and "longitude" in place)
    return ranked(Candidate(place, fit_of(place.get("name", ""), names)) for place in located)
