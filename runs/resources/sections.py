"""The `store` and `checkpointer` sections of a `langgraph.json`."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from stepwell.errors import SettingsError
from stepwell.runs.catalog import GraphConfig
from stepwell.runs.records import TtlStrategy

Minutes = Annotated[float, Field(gt=0, strict=True)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: object) -> object:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data

    @classmethod
    def read(cls, config: GraphConfig) -> Self:
        try:
            return cls.model_validate(config.sections)
        except ValidationError as error:
            problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        cause = {
            "extra_forbidden": "is not a known key: correct it, or take it out",
            "missing": "is missing",
            "model_type": "must be an object",
            "string_pattern_mismatch": "must be provider:model, or ./file.py:name",
        }.get(problem["type"], f"is wrong: {problem['msg'].lower()}")
        raise SettingsError(f'In the config, "{key}" {cause}.')


class IndexSection(Section):
    dims: Annotated[int, Field(gt=0)]
    embed: Annotated[str, Field(pattern=r"^.+:.+$")]
    fields: list[str] = []


class _TtlSection(Section):
    # A misspelt key would decide what is deleted, and when.
    model_config = ConfigDict(extra="forbid")

    default_ttl: Minutes | None = None
    # Expiry looks every few seconds, in small batches, so it needs neither.
    sweep_interval_minutes: float | None = None
    sweep_limit: int | None = None


class _ItemTtlSection(_TtlSection):
    refresh_on_read: bool = True
    # An expired item is never shown.
    omit_expired: bool = True


class _ThreadTtlSection(_TtlSection):
    strategy: TtlStrategy = "delete"


class _StoreSection(Section):
    index: IndexSection | None = None
    ttl: _ItemTtlSection | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, data: object) -> object:
        return {k: v for k, v in data.items() if v != {}} if isinstance(data, dict) else data


class _CheckpointerSection(Section):
    ttl: _ThreadTtlSection | None = None


class StorageSections(Section):
    store: _StoreSection | None = None
    checkpointer: _CheckpointerSection | None = None
