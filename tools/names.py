"""A tool's name as the model gets it, and how a list of names picks tools."""

import difflib
import re
import zlib
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from langchain_core.tools import BaseTool

from stepwell.errors import InputError

LONGEST_NAME = 64
_ORIGIN, _OWN_NAME = "stepwell_origin", "stepwell_name"


@dataclass(frozen=True)
class KnownNames:
    """The names that a run may list: those of every tool that exists, offered or not."""

    names: frozenset[str] = frozenset()
    is_complete: bool = False
    """False where a name may belong to a server that is down, or to another graph."""

    def check(self, listed: Sequence[str]) -> None:
        """Refuses a near miss. If incomplete, only in a list that picks no tool at all."""
        unknown = [name for name in listed if name.casefold() not in self.names]
        if not self.is_complete and len(unknown) < len(listed):
            return
        for name in unknown:
            shown = name[:LONGEST_NAME]
            if close := difflib.get_close_matches(shown.casefold(), self.names, n=1, cutoff=0.8):
                raise InputError(
                    f"context.tools has {shown!r}, which is not a tool: did you mean {close[0]}?"
                )


def names_of(*tools: BaseTool) -> frozenset[str]:
    """Each one's name, before and after we rewrote it, and its origin, in folded case."""
    names = (name for tool in tools for name in (tool.name, own_name_of(tool), origin_of(tool)))
    return frozenset(name.casefold() for name in names if name)


def is_listed(tool: BaseTool, listed: Iterable[str]) -> bool:
    """By any of its names, in any letter case."""
    return not names_of(tool).isdisjoint(map(str.casefold, listed))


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
