"""The user's own tools, and those of langchain-community. Everything here blocks."""

import difflib
import inspect
import warnings
from pathlib import Path

from langchain_core.tools import BaseTool, BaseToolkit, StructuredTool
from pydantic import ValidationError

from stepwell.errors import SettingsError
from stepwell.importer import import_local_module, import_lone_file
from stepwell.settings import Settings


class Withheld(Exception):
    """A tool that is rightly named cannot be offered. The message says why."""


def import_tools(entry: str) -> list[BaseTool]:
    """What `package.module:name` or `path/file.py:name` holds."""
    place, _, name = entry.rpartition(":" if ":" in entry else ".")
    if not place or not name.isidentifier() or entry.endswith(".py"):
        raise SettingsError(
            f"STEPWELL_EXTRA_TOOLS has {entry}: write it as module:name or file.py:name."
        )
    try:
        is_file = place.endswith(".py")
        module = import_lone_file(Path(place)) if is_file else import_local_module(place)
        return _as_tools(getattr(module, name))
    except (Exception, SystemExit) as error:  # The user's code may raise anything.
        raise SettingsError(
            f"STEPWELL_EXTRA_TOOLS has {entry}, which cannot be loaded: {_reason(error)}"
        ) from None


def community_tools(name: str, settings: Settings) -> list[BaseTool]:
    """What the catalogue has under a name such as `arxiv`, or a class name."""
    warnings.filterwarnings("ignore", "`langchain-community` is being sunset")
    from langchain_community import tools as classes
    from langchain_community.agent_toolkits.load_tools import get_all_tool_names, load_tools

    known = {each.lower(): each for each in (*get_all_tool_names(), *classes.__all__)}
    if not (found := known.get(name.lower())):
        raise unknown_name("STEPWELL_COMMUNITY_TOOLS", name, list(known.values()))
    if found in ("terminal", "ShellTool"):
        raise SettingsError(f"The community tool {found} would see every key: use run_shell.")
    key = settings.serpapi_api_key
    keys = {"serpapi_api_key": key.get_secret_value()} if key else {}
    try:
        if found in get_all_tool_names():
            # Like any outside tool, those that the catalogue calls dangerous ask before each call.
            return load_tools([found], None, None, True, **keys)
        return _as_tools(getattr(classes, found))
    except Exception as error:  # A missing key or package, in each tool's own way.
        raise Withheld(settings.redact(_reason(error))) from None


def unknown_name(variable: str, name: str, known: list[str]) -> SettingsError:
    close = difflib.get_close_matches(name, known, n=1)
    advice = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known[:20])}."
    return SettingsError(f"{variable} has {name}, which is not a tool: {advice}")


def _as_tools(thing: object) -> list[BaseTool]:
    if inspect.isclass(thing) and issubclass(thing, BaseTool | BaseToolkit):
        thing = thing()
    if isinstance(thing, BaseTool):
        return [thing]
    if isinstance(thing, BaseToolkit):
        return thing.get_tools()
    if isinstance(thing, list | tuple):
        return [tool for item in thing for tool in _as_tools(item)]
    if not inspect.isroutine(thing):
        raise TypeError("it is not a function, a LangChain tool, or a list of them.")
    function, coroutine = (None, thing) if inspect.iscoroutinefunction(thing) else (thing, None)
    description = inspect.getdoc(thing) or thing.__name__.replace("_", " ")
    return [StructuredTool.from_function(function, coroutine, description=description)]


def _reason(error: BaseException) -> str:
    # A validation error's full text repeats its input, which may be a key.
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        field = "".join(f"{part}: " for part in first["loc"][:1])
        return field + " ".join(first["msg"].removeprefix("Value error, ").split())[:300]
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
