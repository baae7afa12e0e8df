"""The `http` section of a `langgraph.json`."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import AfterValidator, AliasChoices, BaseModel, Field, ValidationError

from stepwell.errors import SettingsError
from stepwell.runs.catalog import GraphConfig
from stepwell.runs.config_keys import pass_over

# Where a path leads to the same data under another name, it goes too.
_DISABLED_PATHS = {
    "disable_assistants": r"/assistants",
    "disable_threads": r"/threads(?!/[^/]+/runs(/|$))",
    "disable_runs": r"/runs|/threads/[^/]+/(runs|commands)|/v1",
    "disable_store": r"/store",
    "disable_mcp": r"/mcp",
    "disable_meta": r"/openapi\.json|/info|/metrics|/docs",
    "disable_ui": r"/console|/$",
    "disable_event_streaming": r"/threads/[^/]+/(commands|stream/events)",
}
_KEY_HEADERS = ("x-api-key", "x-tenant-id", "x-service-key")


def _check_prefix(prefix: str) -> str:
    if prefix and not prefix.startswith("/"):
        raise ValueError("it must start with a slash")
    return prefix.rstrip("/")


class Cors(BaseModel, extra="forbid"):
    """The arguments of Starlette's CORS middleware."""

    allow_origins: list[str] = []
    allow_origin_regex: re.Pattern[str] | None = None
    allow_methods: list[str] = ["*"]
    allow_headers: list[str] = ["*"]
    allow_credentials: bool = False
    allow_private_network: bool = True
    expose_headers: list[str] = []
    max_age: int = 600


class HeaderChoice(BaseModel, extra="forbid"):
    includes: list[str] | None = Field(None, validation_alias=AliasChoices("includes", "include"))
    excludes: list[str] | None = Field(None, validation_alias=AliasChoices("excludes", "exclude"))

    def takes(self, name: str) -> bool:
        def is_among(patterns: list[str] | None) -> bool:
            return any(fnmatchcase(name, pattern.lower()) for pattern in patterns or ())

        return is_among(self.includes) and not is_among(self.excludes) and name not in _KEY_HEADERS


class HttpSection(BaseModel, extra="allow"):
    app: str | None = None
    middleware_order: Literal["auth_first", "middleware_first"] = "middleware_first"
    enable_custom_route_auth: bool = False
    mount_prefix: Annotated[str, AfterValidator(_check_prefix)] = ""
    cors: Cors | None = None
    configurable_headers: HeaderChoice | None = None
    logging_headers: HeaderChoice | None = None
    """No header is logged, whatever this says."""

    disable_assistants: bool = False
    disable_threads: bool = False
    disable_runs: bool = False
    disable_store: bool = False
    disable_mcp: bool = False
    disable_meta: bool = False
    disable_ui: bool = False
    disable_event_streaming: bool = False
    disable_a2a: bool = False
    disable_studio_auth: bool = False
    """Stepwell has neither, so there is nothing to take away."""

    disable_webhooks: bool = False

    def disabled_paths(self) -> re.Pattern[str] | None:
        """Matches the start of each path that is turned off."""
        chosen = [paths for flag, paths in _DISABLED_PATHS.items() if getattr(self, flag)]
        return re.compile(f"({'|'.join(chosen)})(/|$)") if chosen else None


def read_http(config: GraphConfig | None) -> HttpSection:
    """Check the section, and add to the config's warnings."""
    given = (config and config.sections.get("http")) or {}
    if isinstance(given, dict):
        given = {key: value for key, value in given.items() if value is not None}
    try:
        section = HttpSection.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, ("http", *fault["loc"])))
        reason = fault["msg"].removeprefix("Value error, ")
        raise SettingsError(f'"{place}" in the config is not valid: {reason}.') from None
    for key, value in (section.model_extra or {}).items():
        if value and key.startswith("disable_"):
            raise SettingsError(f'"http.{key}" is unknown, so it cannot be honoured: take it out.')
        if value and config:
            config.warnings.append(pass_over(key, HttpSection.model_fields, '"http"'))
    return section
