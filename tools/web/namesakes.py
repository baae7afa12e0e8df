"""Which of the places that share a name a person means, and when to ask."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Required, TypedDict

from stepwell.errors import ToolError
from stepwell.tools.web.regions import Atlas, Region, bare, keys_of, plain


class Place(TypedDict, total=False):
    """A result of the geocoder."""

    latitude: Required[float]
    longitude: Required[float]
    name: str
    population: int | None
    feature_code: str
    country_code: str
    country: str
    admin1: str
    timezone: str


METROPOLIS, CITY, TOWN, VILLAGE = 1_000_000, 100_000, 10_000, 2_000
SEAT_PEOPLE = {"PPLC": 2_000_000, "PPLA": 500_000, "PPLA2": 20_000}
LEVELS = ("admin1", "admin2", "admin3", "admin4", "country")
KINDS = {"state", "province", "county", "region", "the", "in", *"省市州县区的"}


class Fit(Enum):
    """How a place's name fits what was written, and how much of its population counts for it."""

    EXACT = 1.0
    FIRST_WORDS = 0.1
    """Frankfurt am Main for Frankfurt."""
    OTHER_NAME = 0.05
    """Mumbai for Bombay."""
    FIRST_LETTERS = 0.0
    """Romania for Roma."""


@dataclass(frozen=True)
class Candidate:
    place: Place
    fit: Fit

    @property
    def people(self) -> int:
        return self.place.get("population") or 0

    @property
    def kind(self) -> str:
        return str(self.place.get("feature_code", "PPL"))

    @property
    def country(self) -> str:
        return str(self.place.get("country_code", ""))

    @property
    def weight(self) -> float:
        seat = SEAT_PEOPLE.get(self.kind, 0) if self.fit is Fit.EXACT else 0
        return max(self.people, seat, 1) * self.fit.value


def full_name(place: Place) -> str:
    parts = (place.get("name"), place.get("admin1"), place.get("country"))
    return ", ".join(dict.fromkeys(filter(None, parts)))


def is_country(place: Place) -> bool:
    return str(place.get("feature_code")).startswith(("PCL", "CONT"))


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Each place once, as it was first found, with the best fit of any of its names."""
    best: dict[object, Candidate] = {}
    for each in candidates:
        spot = each.place["latitude"], each.place["longitude"], each.kind
        first = best.setdefault(spot, each)
        if each.fit.value > first.fit.value:
            best[spot] = Candidate(first.place, each.fit)
    return sorted(best.values(), key=lambda each: (each.weight, each.people), reverse=True)


def fit_of(found: str, names: list[str]) -> Fit:
    wanted = {key for name in names for key in keys_of(name)}
    if wanted & keys_of(found):
        return Fit.EXACT
    if wanted & {plain(found[: gap.start()]) for gap in re.finditer(r"[ /-]", found)}:
        return Fit.FIRST_WORDS
    return Fit.FIRST_LETTERS if plain(found).startswith(tuple(wanted)) else Fit.OTHER_NAME


def lies_in(atlas: Atlas, candidate: Candidate, within: list[str]) -> bool:
    names = (str(name) for level in LEVELS if (name := candidate.place.get(level)))
    return not within or _is_made_of(within, atlas.labels(candidate.country, names))


def _is_made_of(words: list[str], labels: set[str]) -> bool:
    """Whether the words are nothing but labels, as "New Hampshire USA" is, and a postcode."""
    text = "".join(plain(re.sub(r"\S*\d\S*", "", word)) for word in words)
    ends = {0}
    for at in range(len(text)):
        if at in ends:
            ends |= {at + len(label) for label in labels | KINDS if text.startswith(label, at)}
    return len(text) in ends and text not in KINDS


def refuse_region(atlas: Atlas, name: str, within: list[str], found: list[Candidate]) -> None:
    """Raise if the name may well mean a region, and not one of the places found."""
    regions = [
        region
        for region in atlas.regions_named(name)
        if not within or _is_made_of(within, atlas.labels(region.country))
    ]
    if within and found:
        regions = [region for region in regions if region.country == found[0].country]
    if bare(name) != name and name.endswith(("省", "州")):
        found = [each for each in found if plain(each.place.get("name", "")) == plain(name)]
    # A region that is named after its own town stands for that town.
    rivals = [r for r in regions if r.is_wide and not any(_is_named_after(r, c) for c in found)]
    if not rivals or (found and _outranks(found[0], rivals, regions)):
        return
    rivals += [region for region in regions if region.kind == "nation"]
    meanings = " or ".join(list(dict.fromkeys(map(atlas.describe, rivals)))[:3])
    cities = [each for each in found if each.people >= CITY and each.weight >= TOWN]
    other = f"It may also be: {listed(cities)}." if cities else "For a town, add its region."
    raise ToolError(f"'{name}' is {meanings}. Ask the user which city they mean. {other}")


def choose(name: str, within: list[str], found: list[Candidate]) -> Candidate:
    """The first of the places, unless it is too obscure or has an equal in another country."""
    best = found[0]
    exact = [each for each in found if each.fit is Fit.EXACT]
    if is_country(best.place):
        return next((c for c in exact if (c.kind, c.country) == ("PPLC", best.country)), best)
    if within:
        return best
    abroad = [each for each in exact if each.country != best.country]
    if equals := [each for each in abroad if each.people >= max(best.people / 2, CITY)]:
        raise ToolError(f"'{name}' may be {listed([best, *equals])}. Ask the user which they mean.")
    # Villages and suburbs are often named after a famous land far away, which has no record.
    least = TOWN if abroad else VILLAGE if best.kind.startswith("PPL") else 0
    if best.kind not in ("PPLC", "PPLA") and best.people < (CITY if best.kind == "PPLX" else least):
        raise ToolError(
            f"Only small places are called '{name}': {listed(found)}. If the user means one of"
            " them, give its full name. If they mean a region, ask which city."
        )
    return best


def _outranks(best: Candidate, rivals: list[Region], regions: list[Region]) -> bool:
    is_its_own = any(_is_named_after(region, best) for region in regions)
    if best.people >= METROPOLIS and not is_country(best.place):
        return is_its_own or best.fit is Fit.EXACT
    if any(rival.kind == "state" and rival.country != best.country for rival in rivals):
        return False
    return is_country(best.place) or (is_its_own and (best.people >= CITY or best.kind == "PPLC"))


def _is_named_after(region: Region, candidate: Candidate) -> bool:
    """As far as the two sources can be compared."""
    least = CITY if region.kind == "state" else TOWN
    if candidate.country != region.country or candidate.weight < least:
        return False
    if candidate.fit is Fit.FIRST_WORDS and candidate.people < METROPOLIS:
        return False  # Oklahoma City
    if region.is_nested or region.kind == "nation" or candidate.kind in ("PPLC", "PPLA"):
        return True
    return any(key in plain(candidate.place.get("admin1", "")) for key in region.keys)


def listed(candidates: list[Candidate]) -> str:
    return "; ".join(dict.fromkeys(full_name(each.place) for each in candidates[:5]))
