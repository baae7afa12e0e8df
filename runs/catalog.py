"""The graphs that are served: the built-in ones, or those of a `langgraph.json`."""

import importlib
import json
import re
import sys
import traceback
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import (
    AsyncExitStack,
    asynccontextmanager,
)
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore

from stepwell import importer
from stepwell.environment import export, export_file
from stepwell.errors import SettingsError
from stepwell.runs.config_keys import check_keys
from stepwell.runs.errors import Invalid, NotFound
from stepwell.runs.factories import GraphUse, call_factory
from stepwell.runs.records import Json
from stepwell.settings import Settings, load_settings
from stepwell.text import NotText, certain_text

if TYPE_CHECKING:
    from langgraph_sdk.runtime import AccessContext

Graph = Pregel[Any, Any, Any, Any]


class Described(NamedTuple):
    """A graph or a factory, with the description that its shared assistant shows."""

    source: "GraphOrFactory"
    description: str


GraphOrFactory = Graph | StateGraph[Any, Any, Any, Any] | Callable[..., object]
Source = GraphOrFactory | Described

_JAVASCRIPT = re.compile(r"\.[cm]?[jt]sx?(:[^:/]*)?$")


@dataclass(frozen=True)
class GraphConfig:
    folder: Path
    graphs: dict[str, str]
    descriptions: dict[str, str]
    import_paths: list[Path]
    project: Path
    """What names the project: the folder, or the file if the folder may hold another."""

    sections: dict[str, Any]
    """The whole file, as it was parsed."""

    warnings: list[str]
    """What in the file has no effect. An engine logs these as it starts."""

    def load(
        self, target: str, label: str = "", check: Callable[[Any], Any] = lambda found: found
    ) -> Any:
        """Import an object of the project, named as `./file.py:name` or `package.module:name`.

        Whatever the import or `check` raises becomes a sentence about `label`, with the cure.
        """
        try:
            return check(self._import(target))
        except (Exception, SystemExit) as error:
            cause = load_settings().redact(f"{type(error).__name__}: {error}").rstrip(".")
            cure = _cure(error, self.folder.resolve())
            what = f"{label} ({target})" if label else target
            raise SettingsError(f"{what} did not load ({cause}): {cure}.") from error

    def _import(self, target: str) -> object:
        sys.path[:0] = [str(path) for path in self.import_paths if str(path) not in sys.path]
        where, _, variable = target.rpartition(":")
        if not where or not variable.isidentifier():
            raise ValueError("write it as ./file.py:variable or package.module:variable.")
        if where.endswith(".py"):
            module = importer.import_project_file(Path(where), self.folder, self.import_paths)
        else:
            module = importlib.import_module(where)
        return getattr(module, variable)


def parse_config(path: Path) -> Json:
    """What a `langgraph.json` holds. Nothing of it is applied."""
    try:
        config = json.loads(certain_text(path.read_bytes()))
    except OSError as error:
        cure = "give --config the path of a langgraph.json"
        raise SettingsError(f"Cannot read {path} ({error.strerror}): {cure}.") from None
    except NotText as error:
        raise SettingsError(f"{path} {error}: save it as UTF-8.") from None
    except ValueError as error:
        cure = "use double quotes, with no comments or trailing commas"
        raise SettingsError(f"{path} is not valid JSON ({error}): {cure}.") from None
    graphs = config.get("graphs") if isinstance(config, dict) else None
    if not graphs or not isinstance(graphs, dict):
        raise SettingsError(f'{path} needs "graphs", such as {{"agent": "./agent.py:graph"}}.')
    if not isinstance(config.get("dependencies") or [], list | str):
        raise SettingsError(f'In {path}, "dependencies" must be a list, such as ["."].')
    return dict(config)


def read_config(path: Path | str) -> GraphConfig:
    """Check a `langgraph.json`, and apply its `env`."""
    config = parse_config(path := Path(path))
    warnings = list(check_keys(config, str(path)))
    folder, dependencies = path.absolute().parent, config.get("dependencies") or []
    _apply_env(config.get("env") or {}, folder)
    roots = [folder / str(name) for name in dependencies] + [folder]
    paths = [place.resolve() for root in roots for place in (root / "src", root) if place.is_dir()]
    targets, descriptions = _read_graphs(config["graphs"], warnings)
    project = folder if path.name == "langgraph.json" else folder / path.name
    paths = list(dict.fromkeys(paths))
    return GraphConfig(folder, targets, descriptions, paths, project, config, warnings)


def _read_graphs(graphs: Json, warnings: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Each Python graph's target, and its description if it has one."""
    targets, descriptions = {}, {}
    for name, given in graphs.items():
        entry = given if isinstance(given, dict) else {"path": given}
        if _JAVASCRIPT.search(target := str(entry.get("path"))):
            warnings.append(f'Graph "{name}" is left out: Stepwell runs no JavaScript.')
            continue
        targets[name] = target
        if entry.get("description"):
            descriptions[name] = str(entry["description"])
    if not targets:
        raise SettingsError("Every graph of the config is JavaScript: Stepwell runs only Python.")
    return targets, descriptions


def _apply_env(env: object, folder: Path) -> None:
    if isinstance(env, str):
        export_file(folder / env)
    elif isinstance(env, dict):
        given = {name: value for name, value in env.items() if value is not None}
        export({name: v if isinstance(v, str) else json.dumps(v) for name, v in given.items()})
    elif not isinstance(env, list):  # An older form, which names variables that are set already.
        raise SettingsError('"env" must be the name of a file, or an object of variables.')


def load_graphs(settings: Settings, config: GraphConfig | None = None) -> dict[str, Source]:
    """Import a config's graphs, or build the built-in ones."""
    if config is None:
        from stepwell.graphs import builtin_graphs

        return dict(builtin_graphs(settings))
    graphs: dict[str, Source] = {}
    for name, target in config.graphs.items():
        source = config.load(target, f'Graph "{name}"', _as_graph)
        description = config.descriptions.get(name)
        graphs[name] = Described(source, description) if description else source
    return graphs


def _cure(error: BaseException, folder: Path) -> str:
    """What to do about a graph that did not load, with the last line of the project that ran."""
    if isinstance(error, ModuleNotFoundError):
        return 'install it beside Stepwell, or add its folder to "dependencies"'
    if isinstance(error, SyntaxError):
        return f"fix line {error.lineno} of {error.filename}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        is_library = (
            frame.filename in (__file__, importer.__file__) or "site-packages" in file.parts
        )
        if file.is_relative_to(folder) and not is_library:
            return f"fix line {frame.lineno} of {file}"
    return "check it, and its entry in the config"


def _as_graph(source: object) -> GraphOrFactory:
    if not isinstance(source, Pregel | StateGraph) and not callable(source):
        raise TypeError("it is neither a graph nor a function that makes one.")
    if isinstance(source, StateGraph):
        source.validate()
    return source


class Catalog:
    def __init__(self, sources: Mapping[str, Source]) -> None:
        self.ids = list(sources)
        self.descriptions: dict[str, str] = {}
        self._sources: dict[str, Graph | Callable[..., object]] = {}
        for name, source in sources.items():
            if isinstance(source, Described):
                source, self.descriptions[name] = source
            self._sources[name] = source.compile() if isinstance(source, StateGraph) else source

    def check(self, graph_id: str) -> None:
        if graph_id not in self._sources:
            raise NotFound(f"There is no graph {graph_id!r}: use one of {', '.join(self.ids)}.")

    def fixed(self, graph_id: str) -> Graph | None:
        """The graph, unless a factory makes it."""
        source = self._sources.get(graph_id)
        return source if isinstance(source, Pregel) else None

    @asynccontextmanager
    async def open(
        self,
        graph_id: str,
        config: RunnableConfig,
        store: BaseStore,
        purpose: "AccessContext",
        context: Json | None = None,
    ) -> AsyncIterator[Graph]:
        """The graph for one use. `purpose` is what a factory sees as its access context."""
        self.check(graph_id)
        source = self._sources[graph_id]
        if isinstance(source, Pregel):
            yield source
            return
        async with AsyncExitStack() as stack:
            made = await call_factory(source, GraphUse(config, store, purpose, context), stack)
            if isinstance(made, StateGraph):
                made = made.compile()
            if not isinstance(made, Pregel):
                raise Invalid(f"The factory of graph {graph_id!r} did not return a graph.")
            yield made
