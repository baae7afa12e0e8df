"""The shapes of a result. Only one that answers has `sources`."""

from collections.abc import Mapping, Sequence
from typing import Literal

from stepwell.tools.contract import Result

SYNC = "run `stepwell fishbase sync`"

Topic = Literal["all", "distribution", "size", "ecology", "conservation", "uses", "description"]

_TOPICS = {
    "distribution": ("distribution", "countries", "environment"),
    "size": ("size",),
    "ecology": ("environment", "biology", "life_cycle", "model_estimates"),
    "conservation": ("conservation",),
    "uses": ("human_uses", "threat_to_humans"),
    "description": ("size", "classification", "description"),
}
# The most asked-for come first, because a long result is cut from the end.
SECTIONS = (
    "distribution",
    "size",
    "environment",
    "conservation",
    "countries",
    "classification",
    "human_uses",
    "threat_to_humans",
    "biology",
    "description",
    "life_cycle",
    "model_estimates",
)


def source(name: str, code: int) -> dict[str, str]:
    """A citation names FishBase itself, whichever mirror the facts came through."""
    return {"title": f"FishBase: {name}", "url": f"https://www.fishbase.se/summary/{code}"}


def species_result(
    names: Mapping[str, str | int], sections: Mapping[str, str], release: str, topic: Topic
) -> Result:
    """`names` holds at least `name` and `id`. Empty names and sections are left out."""
    wanted = _TOPICS.get(topic, SECTIONS)
    told = {section: sections[section] for section in wanted if sections.get(section)}
    return {
        "found": True,
        **{field: value for field, value in names.items() if value},
        "release": release,
        **(told or {str(topic): "FishBase has no data on this."}),
        "sources": [source(str(names["name"]), int(names["id"]))],
    }


def not_found(note: str, release: str, candidates: Sequence[str] = ()) -> Result:
    return {"found": False, "note": note, "candidates": list(candidates), "release": release}
