"""A tool's name as the model gets it, and how a list of names picks tools."""

import re
from collections.abc import Iterable

from langchain_core.tools import BaseTool

_ORIGIN = "stepwell_origin"


def is_listed(tool: BaseTool, listed: Iterable[str]) -> bool:
    """By its name, before or after we rewrote it, or by its origin, in any letter case."""
    name, origin = _accepted(tool.name).casefold(), origin_of(tool).casefold()
    return any(
        _accepted(each).casefold() == name or (origin and each.casefold() == origin)
        for each in listed
    )


def origin_of(tool: BaseTool) -> str:
    """The entry or the MCP server that brought the tool, if one did."""
    return str((tool.metadata or {}).get(_ORIGIN, ""))


def adopted(tool: BaseTool, origin: str, name: str | None = None) -> BaseTool:
    """A copy that knows its origin, under the nearest name that model APIs accept."""
    metadata = {**(tool.metadata or {}), _ORIGIN: origin}
    return tool.model_copy(update={"name": _accepted(name or tool.name), "metadata": metadata})


def _accepted(name: str) -> str:
    if not re.search("[a-zA-Z0-9]", name):
        name = f"tool_{name.encode(errors='replace').hex()}"
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64]
