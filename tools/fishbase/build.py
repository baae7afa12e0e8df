"""Joining FishBase's tables into the index."""

import sqlite3
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import orjson

from stepwell.errors import StepwellError
from stepwell.tools.fishbase import aliases
from stepwell.tools.fishbase.aliases import Name
from stepwell.tools.fishbase.index import FORMAT, SCHEMA, About, Kind
from stepwell.tools.fishbase.record import heaviest, iucn_code, longest, waters
from stepwell.tools.fishbase.spelling import HAN, fold
from stepwell.tools.fishbase.tables import Row, Tables

Species = dict[int, Row]
Presence = list[tuple[int, str, str]]

# Any other status (questionable, misidentification, error, stray, ...) is no proof of presence.
_PRESENCE = {
    "endemic": "endemic",
    "native": "native",
    "introduced": "introduced",
    "established": "introduced",
    "reintroduced": "native",
    "": "recorded",
    "extirpated": "extirpated",
}
_STRONGEST_FIRST = list(dict.fromkeys(_PRESENCE.values()))


def build_index(folder: Path, target: Path, release: str) -> About:
    """Write a new index at `target` from the parquet tables in `folder`."""
    tables = Tables(folder)
    species = _read_species(tables)
    latin = aliases.latin_names(tables)
    # The FAO list also covers SeaLifeBase, whose ids are other animals'.
    fao = [row for row in tables.read("isscaap") if row.get("DB", "FB").upper() == "FB"]
    names = [name for name in (*latin, *aliases.common_names(tables, fao)) if name[0] in species]
    for code, kind, name in names:
        if kind is Kind.COMMON and HAN.search(name):
            species[code].setdefault("Chinese", name)
    countries = tables.read("countref", "C_Code", "PAESE")
    country_keys = aliases.country_keys(countries)
    presence = _presence(_country_rows(tables, species, latin, countries, country_keys), species)
    about = About(uuid.uuid4().hex, release, len(species), tables.lacked)
    contents: dict[str, Iterable[Sequence[object]]] = {
        "about": [[orjson.dumps(about)]],
        "countries": country_keys.items(),
        "groups": aliases.group_keys(species.values(), fao),
        "presence": presence,
        "names": _name_rows(species, names, presence),
        "species": map(_filters, species.values()),
        "facts": ((code, orjson.dumps(fish)) for code, fish in species.items()),
    }
    with closing(sqlite3.connect(target)) as db, db:
        db.executescript(f"PRAGMA journal_mode = OFF; PRAGMA user_version = {FORMAT}; {SCHEMA}")
        for table, rows in contents.items():
            slots = ", ".join("?" for _ in db.execute(f"PRAGMA table_info({table})"))
            db.executemany(f"INSERT INTO {table} VALUES ({slots})", rows)
    return about


def _read_species(tables: Tables) -> Species:
    """One row a species, with the columns of every table that describes it."""
    rows = tables.read("species", "SpecCode", "Genus", "Species")
    # Codes 0 and 1 are placeholders.
    species = {row["SpecCode"]: row for row in rows if row["SpecCode"] > 1}
    if not species:
        raise StepwellError(
            "The species table has no rows with SpecCode, Genus and Species: use FishBase's own."
        )
    genera = {(row["GenCode"], row.get("GenName")): row for row in tables.read("genera", "GenCode")}
    families = {row["FamCode"]: row for row in tables.read("families", "FamCode")}
    for fish in species.values():
        fish["Name"] = f"{fish['Genus']} {fish['Species']}"
        # The genus's family wins: where tables differ in age, it is the one `families` agrees with.
        fish |= genera.get((fish.get("GenCode"), fish["Genus"]), {})
        fish |= families.get(fish.get("FamCode"), {})
    stocks = tables.read("stocks", "SpecCode")
    stocks.sort(key=lambda row: row.get("Level", "").lower() != "species in general")
    _join_first(species, stocks)
    for table in ("ecology", "estimate", "reproduc", "morphdat"):
        rows = [row for row in tables.read(table, "SpecCode") if row["SpecCode"] in species]
        rows.sort(key=lambda row: row.get("StockCode") != species[row["SpecCode"]].get("StockCode"))
        _join_first(species, rows)
    return species


def _join_first(species: Species, rows: list[Row]) -> None:
    for code, row in {row["SpecCode"]: row for row in reversed(rows)}.items():
        if code in species:
            species[code] = row | species[code]


def _country_rows(
    tables: Tables, species: Species, latin: list[Name], countries: list[Row], keys: dict[str, str]
) -> Iterator[tuple[int, str | None, str]]:
    """Each record of a species in a country, with FishBase's status for it."""
    names = {row["C_Code"].zfill(3): aliases.country_name(row) for row in countries}
    if rows := tables.read("country", "SpecCode", "C_Code"):
        for row in rows:
            status = row.get("Status", "")
            is_unsure = row.get("CurrentPresence", "").lower() in ("absent", "possible")
            if not is_unsure or status.lower() == "extirpated":
                yield row["SpecCode"], names.get(row["C_Code"].zfill(3)), status
        return
    codes = {name: code for code, kind, name in latin if kind is Kind.ACCEPTED}
    codes |= {fish["Name"]: code for code, fish in species.items()}
    extract = tables.read("country_status_by_name", "Species", "country")
    places = {name: keys.get(fold(name)) for name in {row["country"] for row in extract}}
    statuses = {
        (codes.get(row["Species"]), places[row["country"]]): row.get("Status", "")
        for row in extract
    }
    covered = {code for code, _ in statuses}
    for row in tables.read("countfao", "SpecCode", "C_Code"):
        code, country = row["SpecCode"], names.get(row["C_Code"].zfill(3))
        # `countfao` has no status, and keeps rows that the full table has withdrawn.
        if (code, country) in statuses or code not in covered:
            yield code, country, statuses.get((code, country), "")


def _presence(rows: Iterable[tuple[int, str | None, str]], species: Species) -> Presence:
    """One status for each species and country, where several stocks may each have their own."""
    best: dict[tuple[int, str], str] = {}
    for code, country, stated in rows:
        if code in species and country and (status := _PRESENCE.get(stated.lower())):
            known = best.get((code, country), status)
            best[code, country] = min(known, status, key=_STRONGEST_FIRST.index)
    return sorted((code, country, status) for (code, country), status in best.items())


def _name_rows(
    species: Species, names: list[Name], presence: Presence
) -> list[tuple[str, int, int, str]]:
    """Names of the best-known species first, which is the order in which candidates are offered."""
    own = [(code, Kind.LATIN, fish["Name"]) for code, fish in species.items()]
    own += [(code, Kind.ENGLISH, f["FBname"]) for code, f in species.items() if "FBname" in f]
    rows: dict[tuple[str, int], tuple[str, int, int, str]] = {}
    for code, kind, name in sorted(own + names, key=lambda name: name[1]):
        if key := fold(name):
            rows.setdefault((key, code), (key, code, int(kind), name))
    fame = Counter(code for _, code in rows) + Counter(code for code, _, _ in presence)
    for code, fish in species.items():
        fame[code] *= {"highly commercial": 9, "commercial": 3}.get(fish.get("Importance", ""), 1)
    return sorted(rows.values(), key=lambda row: -fame[row[1]])


def _filters(fish: Row) -> tuple[object, ...]:
    return (
        fish["SpecCode"],
        fish["Name"],
        *(fish.get(rank) for rank in aliases.RANKS),
        " ".join([*waters(fish), fish.get("DemersPelag", "").lower()]),
        iucn_code(fish),
        longest(fish)[0],
        heaviest(fish),
        fish.get("LongevityWild") or None,
        fish.get("DepthRangeDeep"),
    )
