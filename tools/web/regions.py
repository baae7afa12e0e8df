"""The names of countries, their regions and the best-known cities, from ISO 3166 and the CLDR.

The geocoder cannot search for a region, and knows a city by few names.
"""

import functools
import gettext
import re
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stepwell.tools.language import HAN, convert_script

if TYPE_CHECKING:
    from babel import Locale

LOCALES = ("en", "zh_CN", "zh_TW", "ja", "ko", "ru", "de", "es", "fr", "it", "pt", "nl")
# Names that neither source has.
EVERYDAY_NAMES = {
    "US": "USA|America", "GB": "UK|Britain|Great Britain", "AE": "UAE", "KR": "Korea",
    "NL": "Holland", "TR": "Turkey", "US-CA": "加州", "IT-21": "Piedmont", "IT-25": "Lombardy",
    "IT-52": "Tuscany", "FR-BRE": "Brittany", "FR-NOR": "Normandy", "BE-VLG": "Flanders",
    "ES-NC": "Navarre", "NL-ZH": "South Holland", "HK": "香港", "MO": "Macau|澳门",
}  # fmt: skip
# The geocoder keeps one Chinese name for a place, which need not be the usual one.
CITIES = {
    "北京": "Beijing", "天津": "Tianjin", "重庆": "Chongqing", "广州": "Guangzhou",
    "深圳": "Shenzhen", "南京": "Nanjing", "杭州": "Hangzhou", "成都": "Chengdu", "武汉": "Wuhan",
    "西安": "Xi'an", "大阪": "Osaka", "京都": "Kyoto", "华盛顿": "Washington",
}  # fmt: skip
KIND_OF_PLACE = re.compile(
    r"(?:特别行政区|特别市|(?:[壮回]族|维吾尔)?自治区|[省市州县区都府邦]"
    r"| sheng| shi|(?: \w+zu| uygur)? zizhiqu)$"
)
SHORT_WORDS = {"st": "saint", "ste": "sainte", "ft": "fort", "mt": "mount"}
# These are a town and its surroundings, and nobody takes their names for regions.
LOCAL_KIND = re.compile("parish|municipal|district|city|town|borough|commune|council|unitary")


@dataclass(frozen=True)
class Region:
    code: str
    """US for a country, and US-FL for a part of it."""
    kind: str
    keys: frozenset[str]
    is_nested: bool = False

    @property
    def country(self) -> str:
        return self.code[:2]

    @property
    def is_wide(self) -> bool:
        return not LOCAL_KIND.search(self.kind)


class Atlas:
    def __init__(self) -> None:
        from babel import Locale

        locales = [Locale.parse(code) for code in LOCALES]
        self._country_names = locales[0].territories
        self._regions: dict[str, list[Region]] = defaultdict(list)
        self._countries = {country.code: country for country in _countries(locales)}
        for region in (*self._countries.values(), *_subdivisions()):
            for key in region.keys:
                self._regions[key].append(region)
        self._cities = CITIES | {
            plain(zone["city"]): name.rpartition("/")[2].replace("_", " ")
            for locale in locales
            for name, zone in locale.time_zones.items()
            if "city" in zone
        }

    def regions_named(self, name: str) -> list[Region]:
        found = (region for key in sorted(keys_of(name)) for region in self._regions.get(key, ()))
        return list(dict.fromkeys(found))

    def in_english(self, city: str) -> str | None:
        return self._cities.get(plain(city)) or self._cities.get(plain(bare(city)))

    def describe(self, region: Region) -> str:
        country = self._country_names.get(region.country, region.country)
        return "a country" if region.kind == "nation" else f"a region of {country}"

    def labels(self, country: str, names: Iterable[str] = ()) -> set[str]:
        """Every name and code of the country, and of its regions that have these names."""
        known = self._countries.get(country)
        labels = {country.lower(), *(known.keys if known else ())}
        for name in names:
            labels |= keys_of(name) | set(map(plain, name.split(",")))
            for region in self.regions_named(name):
                if region.country == country:
                    labels |= {region.code[3:].lower(), *region.keys}
        return labels - {""}


_loading = threading.Lock()
_atlas = functools.cache(Atlas)


def load_atlas() -> Atlas:
    """Blocks for a moment the first time."""
    with _loading:
        return _atlas()


def language_in(country: str) -> str | None:
    from babel.languages import get_official_languages

    languages = get_official_languages(country, de_facto=True)
    return languages[0].partition("_")[0] if languages else None


def plain(name: str) -> str:
    """The name without case, accents, spaces or punctuation, and in simplified Chinese."""
    if HAN.search(name):
        name = convert_script(name, "t2s")
    first, *rest = re.split(r"[ .-]", unicodedata.normalize("NFKD", name).casefold(), maxsplit=1)
    return "".join(filter(str.isalnum, "".join([SHORT_WORDS.get(first, first), *rest])))


def bare(name: str) -> str:
    """南京 for 南京市, but 广州 for 广州."""
    short = KIND_OF_PLACE.sub("", name.lower())
    return name[: len(short)] if len(short) > 1 else name


def keys_of(name: str) -> set[str]:
    return set(map(plain, {name, bare(name)})) - {""}


def _countries(locales: list["Locale"]) -> Iterator[Region]:
    import pycountry

    for country in pycountry.countries:
        code = country.alpha_2
        names = {locale.territories.get(code, "") for locale in locales}
        names |= {getattr(country, field, "") for field in ("name", "official_name", "common_name")}
        names |= set(EVERYDAY_NAMES.get(code, "").split("|"))
        yield Region(code, "nation", frozenset(map(plain, names)) - {""})


def _subdivisions() -> Iterator[Region]:
    import pycountry

    catalogues = [
        gettext.translation("iso3166-2", pycountry.LOCALES_DIR, [code], fallback=True)
        for code in LOCALES
    ]
    for part in pycountry.subdivisions:
        kind = part.type.lower()
        written = {part.name, *(catalogue.gettext(part.name) for catalogue in catalogues)}
        # Such as "Catalunya [Cataluña]" and "Madrid, Comunidad de".
        names = {name.strip("] ") for each in written for name in each.split(",")[0].split("[")}
        names |= set(EVERYDAY_NAMES.get(part.code, "").split("|"))
        keys = {key for name in names for key in keys_of(name)}
        if kind in ("state", "province"):
            keys |= {plain(f"{bare(part.name)} {kind}"), plain(f"{kind} of {bare(part.name)}")}
        yield Region(part.code, kind, frozenset(keys), bool(part.parent_code))
