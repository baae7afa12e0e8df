"""A tool's name as the model gets it, and how a list of names picks tools."""

import re
import zlib
from collections.abc import Container, Iterable

from langchain_core.tools import BaseTool

LONGEST_NAME = 64
_ORIGIN, _OWN_NAME = "stepwell_origin", "stepwell_name"


def is_listed(tool: BaseTool, listed: Iterable[str]) -> bool:
    """By its name, before or after we rewrote it, or by its origin, in any letter case."""
    names = {name.casefold() for name in (tool.name, own_name_of(tool), origin_of(tool)) if name}
    return any(each.casefold() in names for each in listed)


def origin_of(tool: BaseTool) -> str:
    """The entry or the MCP server that brought the tool, if one did."""
    return str((tool.metadata or {}).get(_ORIGIN, ""))


def own_name_of(tool: BaseTool) -> str:
    return str((tool.metadata or {}).get(_OWN_NAME, tool.name))


def adopted(tool: BaseTool, origin: str, name: str = "", used: Container[str] = ()) -> BaseTool:
    """A copy that knows its origin, under the nearest free name that model APIs accept."""
    name = name or tool.name
    metadata = {**(tool.metadata or {}), _ORIGIN: origin, _OWN_NAME: name}
    return tool.model_copy(update={"name": free_name(name, used), "metadata": metadata})


def adopt_all(tools: list[BaseTool], origin: str, taken: set[str]) -> list[BaseTool]:
    """For tools that the user cannot rename. A name that needs no rewriting is served first."""
    used, copies = set(taken), {}
    for tool in sorted(tools, key=lambda t: t.name in taken or _accepted(t.name) != t.name):
        name = f"{origin}_{tool.name}" if _accepted(tool.name) in taken else tool.name
        copies[tool.name] = copy = adopted(tool, origin, name, used)
        used.add(copy.name)
    return [copies[tool.name] for tool in tools]


def free_name(name: str, taken: Container[str]) -> str:
    while (accepted := _accepted(name)) in taken:
        name = _marked(accepted, name)
    return accepted


def _accepted(name: str) -> str:
    plain = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    if not name.isascii():
        plain = re.sub("_+", "_", plain).strip("_")
    if not re.match("[a-zA-Z]", plain):  # Kimi takes no other start.
        plain = f"tool_{plain}"
    is_whole = name.isascii() and len(plain) <= LONGEST_NAME
    return plain if is_whole else _marked(plain, name)


def _marked(start: str, name: str) -> str:
    """Ends in a checksum of the whole name, so that names which differ stay different."""
    return f"{start[: LONGEST_NAME - 9].rstrip('_')}_{zlib.crc32(ascii(name).encode()):08x}"
