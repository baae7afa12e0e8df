"""The tools' arguments. A small model reads this schema, so it is short and forgiving."""

from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from stepwell.tools.fishbase.results import Topic
from stepwell.tools.shapes import Arguments

Sort = Literal["longest", "shortest", "heaviest", "oldest", "deepest", "name"]
Text = Annotated[str, Field(max_length=200)]

_SORT_WORDS = {
    **dict.fromkeys(("largest", "biggest", "size", "length"), "longest"),
    "smallest": "shortest",
    "weight": "heaviest",
    "age": "oldest",
    "depth": "deepest",
}


def _read_topic(value: object) -> str:
    # Every section is a right answer to a topic that we do not know.
    topic = str(value).strip().lower()
    return topic if topic in get_args(Topic) else "all"


def _read_sort(value: object) -> str:
    word = str(value).strip().lower()
    return _SORT_WORDS.get(word, word)


class LookupArguments(Arguments):
    name: Text
    topic: Annotated[Topic, BeforeValidator(_read_topic)] = "all"


class FindArguments(Arguments):
    model_config = ConfigDict(allow_inf_nan=False)

    family: Text = Field(default="", description="Latin family, genus, order or class")
    country: Text = ""
    habitat: Text = Field(default="", description="freshwater, brackish, marine or reef")
    threat: Text = Field(default="", description="IUCN status, or threatened")
    min_length_cm: float = Field(default=0, ge=0)
    max_length_cm: float = Field(default=0, ge=0)
    sort: Annotated[Sort, BeforeValidator(_read_sort)] = "longest"
    limit: int = 5
    offset: int = Field(default=0, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        blanks = ("", "none", "null", "any", "all")
        return {key: v for key, v in given.items() if str(v).strip().lower() not in blanks}
