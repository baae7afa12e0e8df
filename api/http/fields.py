"""The pieces that requests are made of."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, TypeVar

import orjson
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from stepwell.runs.matching import MAX_ID_CHARS, is_id
from stepwell.runs.records import Json, Page

TEN_YEARS_MINUTES = 10 * 365 * 24 * 60
_MOST_FIELDS = 100
_passed_over: set[str] = set()
_ESCAPED_NUL = re.compile(rb"(?<!\\)(?:\\\\)*+\\u0000")


def _refuse_nul(value: object) -> object:
    # PostgreSQL can neither store nor search for one.
    if rb"\u0000" in (text := orjson.dumps(value)) and _ESCAPED_NUL.search(text):
        raise ValueError("it may not hold a NUL character")
    return value


def _check_id(text: str) -> str:
    if not is_id(text):
        raise ValueError("an id is printable text with no slash")
    return text


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _split_query(values: str | list[str]) -> list[str]:
    # Clients repeat the parameter, join with commas, send a JSON list, or send it empty.
    given = [values] if isinstance(values, str) else values
    return [word for value in given for word in re.findall(r'[^\[\]",\s][^\]",]*', value)]


Member = TypeVar("Member")
# Describing each of a million wrong members would take seconds.
Many = Annotated[list[Member], Field(fail_fast=True)]
Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_CHARS), AfterValidator(_check_id)]
Text = Annotated[str, AfterValidator(_refuse_nul)]
Searchable = Annotated[Json, AfterValidator(_refuse_nul)]
Limit = Annotated[int, Field(ge=1, le=1000)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Minutes = Annotated[float, Field(gt=0, le=TEN_YEARS_MINUTES)]
OneOrMany = BeforeValidator(_as_list)
QueryList = BeforeValidator(_split_query)


def passed_over(option: str, value: object) -> Literal[False]:
    """Warn, once, that an option which clients send has no effect."""
    if value and option not in _passed_over and len(_passed_over) < _MOST_FIELDS:
        _passed_over.add(option)
        logging.getLogger("stepwell.api").warning("The option %.80r has no effect.", option)
    return False


def examples(*bodies: Json) -> ConfigDict:
    """A model's config with request bodies that `/docs` offers to send."""
    return ConfigDict(json_schema_extra={"examples": list(bodies)})


class Body(BaseModel):
    """A request's body. Null stands for "not given", and an unknown option is refused by name."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        if len(data) > _MOST_FIELDS:
            raise ValueError("it has far more fields than there are options")
        return {key: value for key, value in data.items() if cls.is_given(key, value)}

    @classmethod
    def is_given(cls, key: str, value: object) -> bool:
        """Whether a field asks for anything."""
        return value is not None

    def given(self) -> Json:
        """The fields that the request set, as plain data."""
        return self.model_dump(exclude_unset=True)


class Paged(Body):
    limit: Limit = 10
    offset: Count = 0

    def page(self, sort_by: str = "created_at", order: Literal["asc", "desc"] = "desc") -> Page:
        """The page, with the one extra row that `next_page` expects."""
        return Page(self.limit + 1, self.offset, sort_by, order, spare=1)


class Config(Body):
    """The part of LangChain's run config that a request may set."""

    configurable: Json = {}
    tags: Many[str] = []
    metadata: Searchable = {}
    run_name: str | None = None
    recursion_limit: Annotated[Count, Field(ge=1)] | None = None
    max_concurrency: Annotated[Count, Field(ge=1)] | None = None

    @classmethod
    def is_given(cls, key: str, value: object) -> bool:
        # Clients pass on whole configs of their own, with callbacks, ids and the like.
        return value is not None and (
            key in cls.model_fields or passed_over(f"config.{key}", value)
        )


class Checkpoint(Body):
    """A point in the history of a thread, or of one of its subgraphs."""

    thread_id: str | None = Field(
        default=None,
        description="The thread in the path is the one that counts.",
    )
    checkpoint_id: Text | None = None
    checkpoint_ns: Text = ""
    checkpoint_map: Annotated[dict[Text, Text], Field(fail_fast=True)] | None = None

    def given(self) -> Json:
        return self.model_dump(exclude_unset=True, exclude={"thread_id"})


class AtCheckpoint(Body):
    checkpoint: Checkpoint | None = Field(
        default=None, description="Where to start from, if not the latest checkpoint."
    )
    checkpoint_id: Text | None = Field(
        default=None, description="Short for `checkpoint.checkpoint_id`."
    )

    def position(self) -> Json | None:
        """The checkpoint in the form that the engine takes."""
        position = self.checkpoint.given() if self.checkpoint else {}
        if self.checkpoint_id:
            position["checkpoint_id"] = self.checkpoint_id
        return position or None


class Send(Body):
    node: str
    input: object = Field(default=None, validation_alias=AliasChoices("input", "args"))
    lg_name: Literal["Send"] = Field(default="Send", exclude=True)


class RunCommand(Body):
    """Answers an interrupt, changes the state, or picks the next nodes."""

    resume: object = None
    update: Json | Many[tuple[str, object]] | None = None
    goto: str | Send | Many[str | Send] | None = None
    lg_name: Literal["Command"] = Field(
        default="Command", exclude=True, description="The tag that LangGraph.js adds."
    )


def selected(rows: Sequence[Mapping[str, object]], fields: Sequence[str]) -> list[Json]:
    """The rows with only the fields named, or whole if none is."""
    return [{name: row.get(name) for name in fields or row} for row in rows]
