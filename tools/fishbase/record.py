"""A species' columns put into words, with units, in the sections of FishBase's own page."""

from collections.abc import Mapping
from typing import Any

from stepwell.tools.fishbase.spelling import plain

Facts = Mapping[str, Any]

IUCN = {
    "EX": "Extinct",
    "EW": "Extinct in the Wild",
    "CR": "Critically Endangered",
    "EN": "Endangered",
    "VU": "Vulnerable",
    "NT": "Near Threatened",
    "CD": "Conservation Dependent",
    "LC": "Least Concern",
    "DD": "Data Deficient",
    "NE": "Not Evaluated",
    "NA": "Not Applicable",
}
_LENGTH_TYPES = {
    "TL": "TL (total length)",
    "SL": "SL (standard length)",
    "FL": "FL (fork length)",
    "WD": "WD (disc width)",
    "DL": "DL (disc length)",
}
_WATERS = {"Fresh": "freshwater", "Brack": "brackish", "Saltwater": "marine"}
_USES = {
    "Importance": "fisheries",
    "UsedforAquaculture": "aquaculture",
    "Aquarium": "aquarium",
    "UsedasBait": "bait",
    "PriceCateg": "price",
}
_COUNTS = {
    "dorsal spines": ("DorsalSpinesMin", "DorsalSpinesMax"),
    "dorsal soft rays": ("DorsalSoftRaysMin", "DorsalSoftRaysMax"),
    "anal spines": ("AnalFinSpinesMin", "AnalFinSpinesMax"),
    "anal soft rays": ("Araymin", "Araymax"),
    "vertebrae": ("VertebraeTotalMin", "VertebraeTotalMax"),
}


def sections(fish: Facts) -> dict[str, str]:
    """The text of each section, which is empty where FishBase knows nothing."""
    return {
        "distribution": plain(fish.get("StockDefs", "")),
        "size": _size(fish),
        "environment": _environment(fish),
        "conservation": _join(
            _say("IUCN Red List: {}", threat(fish)),
            _say("assessed {}", fish.get("IUCN_DateAssessed", "")[:10]),
            _say("CITES {}", fish.get("CITES_Code")),
            _say("CMS {}", fish.get("CMS")),
        ),
        "classification": _classification(fish),
        "human_uses": _join(
            *(f"{use}: {fish[column]}" for column, use in _USES.items() if column in fish),
            "gamefish" if fish.get("GameFish") else "",
        ),
        "threat_to_humans": fish.get("Dangerous", "").lower(),
        "biology": _prose(
            fish.get("Comments"),
            _say("eats {}", fish.get("Herbivory2", "").split(" (troph")[0]),
            _say("feeding: {}", fish.get("FeedingType")),
        ),
        "description": _prose(
            fish.get("AddChars"),
            _say("body {}", fish.get("BodyShapeI")),
            *(_say(f"{part} {{}}", _span(fish, *columns)) for part, columns in _COUNTS.items()),
        ),
        "life_cycle": _prose(
            fish.get("AddInfos"),
            _say("reproduction: {}", fish.get("ReproMode")),
            _say("fertilization: {}", fish.get("Fertilization")),
            fish.get("RepGuild1", ""),
        ),
        "model_estimates": _estimates(fish),
    }


def waters(fish: Facts) -> list[str]:
    # True is 1 in some dumps and -1 in others.
    return [water for column, water in _WATERS.items() if fish.get(column)]


def longest(fish: Facts) -> tuple[float | None, str]:
    """The greatest length of either sex, in cm, and how it was measured."""
    if fish.get("LengthFemale", 0) > fish.get("Length", 0):
        return fish["LengthFemale"], fish.get("LTypeMaxF", "")
    return fish.get("Length") or None, fish.get("LTypeMaxM", "")


def heaviest(fish: Facts) -> float | None:
    """The greatest weight of either sex, in g."""
    return max(fish.get("Weight", 0), fish.get("WeightFemale", 0)) or None


def iucn_code(fish: Facts) -> str:
    """Two capitals, also for the older "LR/nt" and "N.E."."""
    return str(fish.get("IUCN_Code", "")).upper().removeprefix("LR/").replace(".", "")


def threat(fish: Facts) -> str:
    code = iucn_code(fish)
    return f"{IUCN[code]} ({code})" if code in IUCN else code


def length_text(cm: float | None, kind: str) -> str:
    return f"{number(cm)} cm {_LENGTH_TYPES.get(kind.upper(), '(type not given)')}" if cm else ""


def weight_text(grams: float | None) -> str:
    if not grams:
        return ""
    return f"{number(grams / 1000)} kg" if grams >= 1000 else f"{number(grams)} g"


def number(value: float, digits: int = 6) -> str:
    """Without float32's noise, and without an exponent."""
    return f"{float(f'{value:.{digits}g}'):.10f}".rstrip("0").rstrip(".")


def _size(fish: Facts) -> str:
    male = length_text(fish.get("Length"), fish.get("LTypeMaxM", ""))
    female = length_text(fish.get("LengthFemale"), fish.get("LTypeMaxF", ""))
    common = length_text(fish.get("CommonLength"), fish.get("LTypeComM", ""))
    return _join(
        _say("max length {}", length_text(*longest(fish))),
        f"males or unsexed to {male}, females to {female}" if male and female else "",
        _say("common length {}", common),
        _say("max weight {}", weight_text(heaviest(fish))),
        _say("max age {} years", fish.get("LongevityWild") or None),
        _say("max age in captivity {} years", fish.get("LongevityCaptive") or None),
    )


def _environment(fish: Facts) -> str:
    return _join(
        ", ".join(waters(fish)),
        *(fish.get(column, "") for column in ("DemersPelag", "AnaCat", "EnvTemp")),
        _say("depth {} m", _span(fish, "DepthRangeShallow", "DepthRangeDeep")),
        _say("temperature {} °C", _span(fish, "TempMin", "TempMax")),
        _say("pH {}", _span(fish, "pHMin", "pHMax")),
    )


def _classification(fish: Facts) -> str:
    return _join(
        _say("class {}", fish.get("Class")),
        _say("order {}", fish.get("Order")),
        _say("family {}", fish.get("Family")) + _say(" ({})", plain(fish.get("CommonName", ""))),
        _say("genus name from: {}", plain(fish.get("Etymology", ""))),
    )


def _estimates(fish: Facts) -> str:
    formula = ""
    if fish.get("a") and fish.get("b"):
        formula = f"weight in g = {number(fish['a'], 4)} * (TL in cm)^{number(fish['b'], 3)}"
    error = _say(" ± {} se", fish.get("seTroph"), 2) if "Troph" in fish else ""
    return _join(
        _say("trophic level {}", fish.get("Troph"), 3) + error,
        _say("resilience {}", fish.get("Resilience", "").lower()),
        _say("fishing vulnerability {} of 100", fish.get("Vulnerability"), 4),
        _say("preferred temperature {} °C", _span(fish, "TempPrefMin", "TempPrefMax")),
        _say("growth K {} per year", fish.get("K"), 3),
        formula,
        _say("phylogenetic diversity PD50 {}", fish.get("PD50"), 5),
    )


def _span(fish: Facts, low: str, high: str) -> str:
    if low in fish and high in fish:
        return " to ".join(dict.fromkeys((number(fish[low]), number(fish[high]))))
    return _say("from {}", fish.get(low)) or _say("up to {}", fish.get(high))


def _say(template: str, value: str | float | None, digits: int = 6) -> str:
    if value is None or value == "":
        return ""
    return template.format(value if isinstance(value, str) else number(value, digits))


def _join(*parts: str) -> str:
    return "; ".join(filter(None, parts))


def _prose(text: str | None, *facts: str) -> str:
    listed = _join(*facts)
    return f"{plain(text or '')} {listed[:1].upper()}{listed[1:]}".strip()
