"""From a name to one species in the index, or else to candidates."""

import re
from collections import defaultdict
from typing import NamedTuple

from stepwell.tools.contract import Result
from stepwell.tools.fishbase.index import Index, Kind
from stepwell.tools.fishbase.record import sections
from stepwell.tools.fishbase.results import Topic, not_found, species_result
from stepwell.tools.fishbase.spelling import HAN, fold, looks_like_author, read_id, split_binomial
from stepwell.tools.fishbase.vocabulary import species_vocabulary

MOST_CANDIDATES = 6
MOST_COUNTRIES = 12

_PARTS = re.compile(f"{HAN.pattern}+|(?:(?!{HAN.pattern})[^()/])+")
_EVERYDAY = (Kind.ENGLISH, Kind.COMMON)
_EXPLANATIONS = {
    Kind.ACCEPTED: "{} is the newer valid name of this species.",
    Kind.SYNONYM: "{} is a synonym of this species.",
    Kind.COMMON: "{} is a common name of this species.",
}


class Match(NamedTuple):
    code: int
    kind: int
    name: str


def lookup(index: Index, name: str, topic: Topic) -> Result:
    release = index.about.release
    if (code := read_id(name)) is not None:
        if index.facts(code):
            return _species(index, code, topic)
        return not_found(f"FishBase has no species with the id {code}.", release)
    matches = _matches(index, name) or _matches_of_parts(index, name)
    if chosen := _only_meaning(matches):
        return _species(index, chosen.code, topic, _explain(index, chosen, matches))
    if matches:
        note = f"{name} is ambiguous, or has been used wrongly."
    elif matches := _members(index, name):
        note = f"{name} is a group, not one species: find_fish lists and counts its species."
    elif index.rows("SELECT 1 FROM countries WHERE key = ? LIMIT 1", fold(name)):
        note = f"{name} is a country, not a species: find_fish lists and ranks its fishes."
    else:
        matches, note = _near(index, name), f"The FishBase index has no species named {name}."
        if "comnames" in index.about.lacked and not split_binomial(name):
            note += " It has few common names, so a Latin name may work."
    if candidates := _labels(index, matches):
        note += " Ask the user which candidate is meant, if any."
    return not_found(note, release, candidates)


def _exact(index: Index, key: str) -> list[Match]:
    rows = index.rows("SELECT id, kind, name FROM names WHERE key = ? ORDER BY kind, rowid", key)
    return [Match(*row) for row in rows]


def _matches(index: Index, name: str) -> list[Match]:
    key = fold(name)
    if matches := _exact(index, key) or _without_author(index, name):
        return matches
    # "whale sharks" and "鲤鱼" are no misspellings, but a Latin name with a stray "s" is one.
    singular = _exact(index, re.sub("(?:s|鱼)$", "", key))
    return [match for match in singular if match.kind in _EVERYDAY]


def _without_author(index: Index, name: str) -> list[Match]:
    if not (parts := split_binomial(name)):
        return []
    binomial, rest = parts
    third, _, after = rest.partition(" ")
    for latin, author in ((f"{binomial} {third}", after), (binomial, rest)):
        matches = [match for match in _exact(index, fold(latin)) if match.kind not in _EVERYDAY]
        if matches and _is_author(index, author, matches[0].code):
            return matches
    return []


def _is_author(index: Index, text: str, code: int) -> bool:
    known = fold(index.facts(code).get("Author", "")).split()
    is_known = all(any(name.startswith(word) for name in known) for word in fold(text).split())
    return is_known or looks_like_author(text)


def _matches_of_parts(index: Index, name: str) -> list[Match]:
    """For two names at once, such as "草鱼 (Ctenopharyngodon idella)"."""
    parts = [_matches(index, part.strip()) for part in _PARTS.findall(name) if fold(part)]
    matches = [match for part in parts for match in part]
    meant = {chosen.code for part in parts if (chosen := _only_meaning(part))}
    has_latin = any(match.kind <= Kind.ACCEPTED for match in matches)
    if len(meant) == 1 and (has_latin or all(meant & {m.code for m in part} for part in parts)):
        return sorted((match for match in matches if match.code in meant), key=lambda m: m.kind)
    return [match._replace(kind=Kind.DOUBTFUL) for match in matches]


def _only_meaning(matches: list[Match]) -> Match | None:
    if not matches or (best := matches[0]).kind in (Kind.AMBIGUOUS, Kind.DOUBTFUL):
        return None
    rivals = (Kind.SYNONYM, Kind.AMBIGUOUS) if best.kind == Kind.SYNONYM else (best.kind,)
    return None if any(m.kind in rivals and m.code != best.code for m in matches) else best


def _explain(index: Index, chosen: Match, matches: list[Match]) -> str:
    is_shown = chosen.name == index.facts(chosen.code).get("Chinese")
    note = "" if is_shown else _EXPLANATIONS.get(Kind(chosen.kind), "").format(chosen.name)
    others = [index.facts(match.code)["Name"] for match in matches if match.code != chosen.code]
    if others and chosen.kind > Kind.ACCEPTED:
        note += f" The name has also been used for {_some(others, 3)}."
    return note.strip()


def _members(index: Index, name: str) -> list[Match]:
    """The largest species of the genus, family, order or class that has this name."""
    query = """SELECT id, ?, name FROM species WHERE ? IN (genus, family, "order", class)
        ORDER BY length_cm DESC LIMIT ?"""
    return [
        Match(*row)
        for group in index.column("SELECT name FROM groups WHERE key = ? LIMIT 1", fold(name))
        for row in index.rows(query, Kind.LATIN, group, MOST_CANDIDATES)
    ]


def _near(index: Index, name: str) -> list[Match]:
    binomial, rest = split_binomial(name) or ("", "")
    key = fold(binomial if looks_like_author(rest) else name)
    # "G. morhua" is found by its epithet.
    keys = species_vocabulary(index).near(re.sub("^[a-z] ", "", key))
    # A name may have words after it, as in "Salmo trutta eggs" and "草鱼的分布".
    ends = [end for end in range(len(key) - 1, 1, -1) if key[end] == " " or HAN.match(key[end])]
    keys += [key[:end] for end in ends]
    return [match for near in keys for match in _exact(index, near)]


def _labels(index: Index, matches: list[Match]) -> list[str]:
    labels: dict[int, str] = {}
    for match in matches:
        if len(labels) == MOST_CANDIDATES:
            break
        fish = index.facts(match.code)
        names = {fold(name): name for name in (match.name, fish.get("FBname", "")) if name}
        names.pop(fold(fish["Name"]), None)
        label = f"{fish['Name']} ({'; '.join(names.values())})" if names else fish["Name"]
        labels.setdefault(match.code, label)
    return list(labels.values())


def _species(index: Index, code: int, topic: Topic, note: str = "") -> Result:
    fish = index.facts(code)
    names = {
        "name": fish["Name"],
        "author": fish.get("Author"),
        "english_name": fish.get("FBname"),
        "chinese_name": fish.get("Chinese"),
        "id": code,
        "note": note,
    }
    told = sections(fish) | {"countries": _countries(index, code, every=topic == "distribution")}
    return species_result(names, told, index.about.release, topic)


def _countries(index: Index, code: int, *, every: bool) -> str:
    groups = defaultdict(list)
    query = "SELECT status, country FROM presence WHERE id = ? ORDER BY status != 'native', 1, 2"
    for status, country in index.rows(query, code):
        groups[status].append(country)
    parts = [
        f"{status} in {_some(names, len(names) if every else MOST_COUNTRIES)}"
        for status, names in groups.items()
    ]
    if not every and any(len(names) > MOST_COUNTRIES for names in groups.values()):
        parts.append("topic distribution lists all")
    return "; ".join(parts)


def _some(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
