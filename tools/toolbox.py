"""The tools that the settings switch on: the built-in ones, and then the user's own."""

import asyncio
import difflib
import importlib
import logging
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from langchain_core.tools import BaseTool

from stepwell.environment import share_environment
from stepwell.errors import SettingsError, needs_extra
from stepwell.settings import Settings, variable_name
from stepwell.tools import calculator, fishbase, memory
from stepwell.tools.contract import Impact, Tool, conduct_of, only_reads, read_only
from stepwell.tools.external.imported import Withheld, community_tools, import_tools, unknown_name
from stepwell.tools.external.mcp.config import read_servers
from stepwell.tools.names import KnownNames, adopt_all, adopted, is_listed, names_of, origin_of
from stepwell.tools.schedules import tools as schedules
from stepwell.tools.web import pages, places, search, weather
from stepwell.tools.workspace import files, shell
from stepwell.tools.workspace.tables import tools as tables

logger = logging.getLogger(__name__)

# Several graphs can load at once, and none may see a user's file half imported.
_importing = threading.Lock()


@dataclass(frozen=True)
class Toolbox:
    tools: list[BaseTool]
    """In a stable order, so that the prompt's start stays the same."""
    withheld: dict[str, str]
    """Why each tool, or MCP server, that is switched on cannot be offered."""
    lacks_servers: bool = False
    """Whether an MCP server was down, so that loading again later may bring more tools."""
    idle_entries: Sequence[str] = ()
    """One sentence for each name in the settings that has no effect on these tools."""
    known: KnownNames | None = None
    """Given where more tools exist than are offered."""


async def load_toolbox(settings: Settings) -> Toolbox:
    built_in = await asyncio.to_thread(_built_in, settings)
    imported, lacking = await asyncio.to_thread(_imported, settings)
    served = await _served(settings, {tool.name for tool in (*built_in, *imported)})
    added, withheld = [*imported, *served.tools], lacking | served.withheld
    for name, reason in withheld.items():
        logger.warning("%s is withheld: %s", name, reason)
    _check_names(settings, built_in, added, withheld)
    names = names_of(*built_in, *added).union(map(str.casefold, withheld))
    known = KnownNames(names, is_complete=not (lacking or served.lacks_servers))
    wanted = [t for t in built_in if settings.tools is None or is_listed(t, settings.tools)]
    own = [read_only(t) if is_listed(t, settings.read_only_tools) else t for t in added]
    # A tool of the user's own takes the place of a built-in one with its name.
    chosen = {t.name: t for t in (*wanted, *own) if not is_listed(t, settings.disabled_tools)}
    tools = []
    for tool in chosen.values():
        if isinstance(tool, Tool) and tool.lacks:
            withheld[tool.name] = f"it needs {tool.lacks}"
        else:
            tools.append(tool)
    idle = _report_idle(settings, ("tools", "read_only_tools", "auto_approve"), tools, withheld)
    return Toolbox(tools, withheld, served.lacks_servers, idle, known)


def toolbox_of(tools: list[BaseTool], settings: Settings) -> Toolbox:
    """For tools that a program chose itself."""
    return Toolbox(tools, {}, idle_entries=_report_idle(settings, ("auto_approve",), tools, {}))


def _built_in(settings: Settings) -> list[BaseTool]:
    return [
        calculator.make_tool(),
        weather.make_tool(settings),
        search.make_tool(settings),
        places.make_tool(settings),
        pages.make_tool(settings),
        *fishbase.make_tools(settings),
        *memory.make_tools(settings),
        *schedules.make_tools(),
        *files.make_tools(settings),
        *tables.make_tools(settings),
        shell.make_tool(settings),
    ]


def _imported(settings: Settings) -> tuple[list[BaseTool], dict[str, str]]:
    """The user's Python and community tools, and why some are withheld."""
    tools, withheld = [], {}
    with _importing:
        if settings.extra_tools or settings.community_tools:
            share_environment()
        for entry in dict.fromkeys(settings.extra_tools):
            tools += [adopted(tool, entry) for tool in import_tools(entry)]
        for name in dict.fromkeys(settings.community_tools):
            try:
                tools += [adopted(tool, name) for tool in community_tools(name, settings)]
            except Withheld as reason:
                withheld[name] = str(reason)
    return tools, withheld


async def _served(settings: Settings, taken: set[str]) -> Toolbox:
    """The tools of MCP servers."""
    if not settings.mcp_config:
        return Toolbox([], {})
    servers = await asyncio.to_thread(read_servers, settings.mcp_config)
    try:
        mcp = await asyncio.to_thread(importlib.import_module, "stepwell.tools.external.mcp.tools")
    except ImportError:
        raise SettingsError(needs_extra("STEPWELL_MCP_CONFIG", "mcp")) from None
    seconds = max(settings.tool_timeout_seconds, 30)
    listings = await asyncio.gather(
        *(mcp.server_tools(name, server, seconds) for name, server in servers.items()),
        return_exceptions=True,
    )
    tools: list[BaseTool] = []
    withheld = {}
    for name, listing in zip(servers, listings, strict=True):
        if isinstance(listing, Withheld):
            withheld[name] = str(listing)
        elif isinstance(listing, BaseException):
            raise listing
        else:
            usable, unusable = listing
            # A server's tool must not replace one of ours, or another server's.
            tools += adopt_all(usable, name, taken | {tool.name for tool in tools})
            withheld |= unusable
    return Toolbox(tools, withheld, any(isinstance(each, Withheld) for each in listings))


def _check_names(
    settings: Settings, built_in: list[BaseTool], added: list[BaseTool], withheld: Collection[str]
) -> None:
    names = [tool.name for tool in added]
    if twins := {name for name in names if names.count(name) > 1}:
        raise SettingsError(f"Two of your own tools are named {min(twins)}; rename one of them.")
    tools = [*built_in, *added]
    known = [*(tool.name for tool in tools), *map(origin_of, added), *withheld]
    folded = [name.casefold() for name in known]
    for setting in ("tools", "disabled_tools", "read_only_tools", "auto_approve"):
        for name in _entries(settings, setting, withheld):
            # Where tools may come from a withheld server or from code, only a near miss counts.
            knows_all = not withheld and setting != "auto_approve"
            is_wrong = knows_all or difflib.get_close_matches(name.casefold(), folded, cutoff=0.85)
            if is_wrong and not any(is_listed(tool, [name]) for tool in tools):
                raise unknown_name(variable_name(setting), name, known)
    for tool in built_in:
        is_declared = tool.name not in names and is_listed(tool, settings.read_only_tools)
        if is_declared and not only_reads(tool):
            raise SettingsError(
                f"{tool.name} is not read-only: to skip its approval, use STEPWELL_AUTO_APPROVE."
            )


def _report_idle(
    settings: Settings, fields: Sequence[str], offered: list[BaseTool], withheld: Iterable[str]
) -> list[str]:
    """No error, since the entry may be meant for another graph, or for another machine."""
    idle = []
    for setting in fields:
        for name in _entries(settings, setting, withheld):
            impacts = [conduct_of(tool).impact for tool in offered if is_listed(tool, [name])]
            entry = f"{variable_name(setting)} has {name}, which has no effect"
            if not impacts:
                idle.append(f"{entry}: this agent has no such tool.")
            elif setting == "auto_approve":
                asking = [i for i in impacts if isinstance(i, Impact) and i.needs_person]
                idle += [f"{entry}: it always asks here. {i.warning}" for i in asking]
    for sentence in idle:
        logger.warning("%s", sentence)
    return idle


def _entries(settings: Settings, setting: str, withheld: Iterable[str]) -> Iterator[str]:
    """The setting's names, except those that are withheld and so reported already."""
    passed_over = {name.casefold() for name in ("none", *withheld)}
    return (name for name in getattr(settings, setting) or () if name.casefold() not in passed_over)
