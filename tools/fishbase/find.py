"""Questions across species: filters, an order and the total."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stepwell.errors import ToolError
from stepwell.tools.contract import Result
from stepwell.tools.fishbase import record
from stepwell.tools.fishbase.arguments import FindArguments
from stepwell.tools.fishbase.index import Index
from stepwell.tools.fishbase.results import not_found, source
from stepwell.tools.fishbase.spelling import fold
from stepwell.tools.fishbase.vocabulary import Vocabulary

MOST_SPECIES = 50

_ORDERS = {
    "longest": "length_cm DESC",
    "shortest": "length_cm",
    "heaviest": "weight_g DESC",
    "oldest": "age_years DESC",
    "deepest": "depth_m DESC",
    "name": "name",
}
_ZONES = ("demersal", "benthopelagic", "bathydemersal", "bathypelagic")
_HABITATS = {
    "freshwater": ("freshwater", "fresh water", "fresh", "淡水"),
    "brackish": ("brackish water", "brackish", "咸淡水", "半咸水"),
    "marine": ("marine", "saltwater", "salt water", "seawater", "sea", "ocean", "海水", "海洋"),
    "reef-associated": ("reef associated", "coral reef", "reef", "珊瑚礁"),
    "pelagic-neritic": ("pelagic neritic",),
    "pelagic-oceanic": ("pelagic oceanic",),
    "pelagic": ("pelagic",),
    **{zone: (zone,) for zone in _ZONES},
}
_CHINESE_THREATS = {
    "EX": "灭绝",
    "EW": "野外灭绝",
    "CR": "极危",
    "EN": "濒危",
    "VU": "易危",
    "NT": "近危",
    "LC": "无危",
    "DD": "数据缺乏",
}
_THREATS = {
    "CR EN VU": ("threatened", "受威胁"),
    **{
        code: (words.lower(), code.lower(), _CHINESE_THREATS.get(code, code.lower()))
        for code, words in record.IUCN.items()
    },
}


class Filter(NamedTuple):
    words: str
    sql: str
    values: Sequence[object]


class UnknownValue(Exception):
    def __init__(self, what: str, value: str, candidates: Sequence[str]) -> None:
        super().__init__(f"{value} names no single {what} in FishBase.")
        self.candidates = candidates


def find(index: Index, asked: FindArguments) -> Result:
    release = index.about.release
    try:
        filters = list(_filters(index, asked))
    except UnknownValue as unknown:
        return not_found(str(unknown), release, unknown.candidates)
    words = "; ".join(each.words for each in filters) or "all species"
    where = " AND ".join(each.sql for each in filters) or "1"
    order = f"{_ORDERS[asked.sort]} NULLS LAST, name, id"
    codes = index.column(
        f"SELECT id FROM species WHERE {where} ORDER BY {order}",
        *(value for each in filters for value in each.values),
    )
    if not codes:
        note = f"The index has no species that matches: {words}."
        if lacked := [table for table in index.about.lacked if "." not in table]:
            note += f" It lacks the tables {', '.join(lacked)}."
        return not_found(note, release) | {"total": 0}
    limit = min(asked.limit, MOST_SPECIES) if asked.limit > 0 else FindArguments().limit
    if asked.offset >= len(codes):
        raise ToolError(f"The offset is past the end: {len(codes)} species match.")
    end = asked.offset + limit
    fishes = [index.facts(code) for code in codes[asked.offset : end]]
    return {
        "found": True,
        "filters": words,
        "total": len(codes),
        **({"next_offset": end} if end < len(codes) else {}),
        "order": "by name" if asked.sort == "name" else f"{asked.sort} first",
        "release": release,
        "species": [_row(fish, asked) for fish in fishes],
        "sources": [source(fish["Name"], fish["SpecCode"]) for fish in fishes],
    }


def _filters(index: Index, asked: FindArguments) -> Iterator[Filter]:
    if asked.family:
        group = _named(index, "groups", "family, genus, order or class", asked.family)
        yield Filter(group, '? IN (genus, family, "order", class)', [group])
    if asked.country:
        country = _named(index, "countries", "country", asked.country)
        present = "SELECT id FROM presence WHERE country = ? AND status != 'extirpated'"
        yield Filter(f"found in {country}", f"id IN ({present})", [country])
    if asked.habitat:
        yield from _habitat_filters(asked.habitat)
    if asked.threat:
        codes = " ".join(_terms(asked.threat, _THREATS, "IUCN status")).split()
        yield Filter(f"IUCN {' or '.join(codes)}", f"iucn IN ({','.join('?' * len(codes))})", codes)
    if cm := asked.min_length_cm:
        yield Filter(f"max length at least {record.number(cm)} cm", "length_cm >= ?", [cm])
    if cm := asked.max_length_cm:
        yield Filter(f"max length at most {record.number(cm)} cm", "length_cm <= ?", [cm])


def _named(index: Index, table: str, what: str, value: str) -> str:
    key = fold(value).removeprefix("the ")
    query = f"SELECT name FROM {table} WHERE key IN (?, ?)"
    names = index.column(query, key, fold(value))
    if len(set(names)) == 1:
        return str(names[0])
    keys = Vocabulary(index.column(f"SELECT key FROM {table} ORDER BY rowid"))
    names += [name for near in keys.near(key) for name in index.column(query, near, near)]
    raise UnknownValue(what, value, list(dict.fromkeys(names))[:8])


def _habitat_filters(value: str) -> Iterator[Filter]:
    text, only = re.subn(r"\b(?:only|strictly)\b|仅|纯", " ", fold(value))
    habitats = _terms(text, _HABITATS, "habitat")
    is_either = bool(re.search(r"\bor\b|或", text))
    words = (" or " if is_either else " and ").join(habitats)
    sql = (" OR " if is_either else " AND ").join(["instr(' ' || habitat, ?)"] * len(habitats))
    yield Filter(words, f"({sql})", [f" {habitat}" for habitat in habitats])
    if only:
        for water in ("freshwater", "brackish", "marine"):
            if water not in habitats:
                yield Filter(f"not {water}", "NOT instr(habitat, ?)", [water])


def _terms(value: str, meanings: dict[str, tuple[str, ...]], what: str) -> list[str]:
    """The meanings of all the words in a value. One word left over makes it unknown."""
    known = {word: meaning for meaning, words in meanings.items() for word in words}
    # Longest first: "critically endangered" holds "endangered".
    choices = "|".join(sorted(known, key=len, reverse=True))
    pattern = re.compile(f"(?<![a-z])(?:{choices})(?![a-z])")
    text = fold(value)
    terms = list(dict.fromkeys(known[word] for word in pattern.findall(text)))
    rest = re.sub(r"\b(?:and|or|iucn|fish|fishes|species)\b|[或和鱼类 ]", "", pattern.sub("", text))
    if rest or not terms:
        raise UnknownValue(what, value, [words[0] for words in meanings.values()])
    return terms


def _row(fish: record.Facts, asked: FindArguments) -> Result:
    row = {
        "name": fish["Name"],
        "english_name": fish.get("FBname"),
        "chinese_name": fish.get("Chinese"),
        "max_length": record.length_text(*record.longest(fish)),
        "max_weight": record.weight_text(record.heaviest(fish)),
        "max_age_years": asked.sort == "oldest" and fish.get("LongevityWild"),
        "max_depth_m": asked.sort == "deepest" and fish.get("DepthRangeDeep"),
        "water": asked.habitat and ", ".join(record.waters(fish)),
        "iucn": asked.threat and record.threat(fish),
    }
    return {k: float(record.number(v)) if isinstance(v, float) else v for k, v in row.items() if v}
