"""The `mcpServers` file that MCP clients share."""

import json
import re
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError, model_validator

from stepwell.environment import DOUBTFUL, read_environment, read_variables
from stepwell.errors import SettingsError
from stepwell.text import NotText, certain_text

VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


class ServerEntry(BaseModel):
    """One entry. Fields that only other clients know are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = {}
    type: str = ""

    @model_validator(mode="after")
    def _check_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give it either a command or a url")
        return self


def read_servers(path: Path) -> dict[str, ServerEntry]:
    """The servers that are switched on, with each `${VARIABLE}` filled in. Blocks."""
    try:
        config = json.loads(certain_text(path.read_bytes()))
    except OSError as error:
        raise SettingsError(f"STEPWELL_MCP_CONFIG: {path}: {error.strerror}.") from None
    except NotText as error:
        raise SettingsError(f"{path} {error}: save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise SettingsError(f"Line {error.lineno} of {path} is not JSON: {error.msg}.") from None
    entries = config.get("mcpServers", config.get("servers")) if isinstance(config, dict) else None
    if not isinstance(entries, dict):
        raise SettingsError(f'{path} needs an object named "mcpServers".')
    # A name in its own letter case comes before one that differs.
    environment = read_environment() | read_variables()
    return {
        name: _parse(name, _filled(entry, environment), path)
        for name, entry in entries.items()
        if not (isinstance(entry, dict) and entry.get("disabled"))
    }


def _parse(name: str, entry: JsonValue, path: Path) -> ServerEntry:
    try:
        return ServerEntry.model_validate(entry)
    except ValidationError as error:
        first = error.errors()[0]
        reason = ": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
        raise SettingsError(f"The server {name} in {path} is not valid: {reason}.") from None


def _filled(value: JsonValue, environment: dict[str, str]) -> JsonValue:
    def look_up(match: re.Match[str]) -> str:
        found = environment.get(match[1]) or environment.get(match[1].upper()) or match[2]
        if found is None:
            raise SettingsError(f"STEPWELL_MCP_CONFIG uses {match[0]}: set {match[1]} in .env.")
        if "\ufffd" in found:
            raise SettingsError(f"{match[1]} in .env {DOUBTFUL}.")
        return found

    if isinstance(value, dict):
        return {name: _filled(item, environment) for name, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, environment) for item in value]
    return VARIABLE.sub(look_up, value) if isinstance(value, str) else value
