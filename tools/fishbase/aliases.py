"""Every name by which a species, a group or a country can be asked for."""

import html
import re
from collections import Counter
from collections.abc import Collection, Iterator

from babel import Locale

from stepwell.tools.fishbase.index import Kind
from stepwell.tools.fishbase.spelling import HAN, fold, plain
from stepwell.tools.fishbase.tables import Row, Tables

Name = tuple[int, Kind, str]

RANKS = ("Genus", "Family", "Order", "Class")

_STATUS_KINDS = {
    "accepted name": Kind.ACCEPTED,
    "provisionally accepted name": Kind.ACCEPTED,
    "synonym": Kind.SYNONYM,
    "ambiguous synonym": Kind.AMBIGUOUS,
}
_CHINESE_LANGUAGES = ("mandarin chinese", "chinese", "cantonese", "min nan")
# Everyday names that neither FishBase nor the Unicode locale data gives.
_EVERYDAY_COUNTRIES = {
    "CN": ("Mainland China", "PRC", "中国大陆", "中华人民共和国"),
    "GB": ("Britain", "Great Britain"),
    "HK": ("香港", "中国香港"),
    "MO": ("Macao", "澳门", "中国澳门"),
    "TW": ("中国台湾",),
    "US": ("United States of America", "U.S.", "U.S.A."),
}


def latin_names(tables: Tables) -> list[Name]:
    needed = ("SpecCode", "SynGenus", "SynSpecies")
    return [
        (
            row["SpecCode"],
            _STATUS_KINDS.get(row.get("Status", "").lower(), Kind.DOUBTFUL),
            f"{row['SynGenus']} {row['SynSpecies']}",
        )
        for row in tables.read("synonyms", *needed) or tables.read("taxamatch", *needed)
    ]


def common_names(tables: Tables, fao: list[Row]) -> Iterator[Name]:
    """English and Chinese names, those best to show first."""
    for row in fao:
        if "SpecCode" in row:
            for name in (*_fao_names(row.get("Chinese", "")), *_fao_names(row.get("English", ""))):
                yield row["SpecCode"], Kind.COMMON, name
    rows = tables.read("comnames", "SpecCode")
    for row in sorted(rows, key=lambda row: not row.get("PreferredName")):
        name, language = row.get("ComName", ""), row.get("Language", "english").lower()
        if language in _CHINESE_LANGUAGES:
            # Han characters that decayed to "?" survive as character references.
            if "?" in name or not HAN.search(name):
                name = row.get("UnicodeText") or name
        elif language != "english":
            continue
        if name and "?" not in name:
            kind = Kind.DOUBTFUL if row.get("Misspelling") else Kind.COMMON
            yield row["SpecCode"], kind, html.unescape(name)


def _fao_names(cell: str) -> list[str]:
    """FAO puts a second name in brackets: "Anchoveta(=Peruvian anchovy)", "大口鲶(南方鲶)"."""
    if both := re.fullmatch(rf"(.+?) ?\((?:= ?(.+ .+)|({HAN.pattern}{{3,}}))\)", cell):
        return [both[1], both[2] or both[3]]
    return [name.strip() for name in cell.split("，") if name.strip() and "?" not in name]


def country_name(country: Row) -> str:
    return str(country.get("GSI_Name", country["PAESE"]))


def country_keys(countries: list[Row]) -> dict[str, str]:
    """Each country's name by search key: FishBase's spellings, ISO codes, English and Chinese."""
    locales = [Locale.parse(name).territories for name in ("en", "zh_Hans", "zh_Hant")]
    keys = {fold(country["PAESE"]): country_name(country) for country in countries}
    # In code order, as the Channel Islands repeat the ISO code of the United Kingdom.
    for country in sorted(countries, key=lambda country: country["C_Code"]):
        iso = country.get("ISO2Alpha", "")
        names = [country_name(country), iso, country.get("ISO3Alpha")]
        names += [*_EVERYDAY_COUNTRIES.get(iso, ()), *(locale.get(iso) for locale in locales)]
        for name in filter(None, names):
            keys.setdefault(fold(name), country_name(country))
    return keys


def group_keys(species: Collection[Row], fao: list[Row]) -> list[tuple[str, str]]:
    """Pairs of a search key and a genus, family, order or class, the largest groups first."""
    sizes = Counter(fish[rank] for fish in species for rank in RANKS if rank in fish)
    families = {(fish.get("CommonName", ""), fish.get("Family", "")) for fish in species}
    names = {(group, group) for group in sizes}
    names |= {(plain(english), family) for english, family in families}
    names |= {
        (row["Chinese"], row.get("Scientific", "").capitalize())
        for row in fao
        if row.get("Chinese", "").endswith(("科", "目"))
    }
    keys = {(fold(name), group) for name, group in names if name and group in sizes}
    return sorted(keys, key=lambda pair: (-sizes[pair[1]], pair))
