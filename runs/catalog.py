"""The graphs that are served: the built-in ones, or those of a `langgraph.json`."""

import importlib
import inspect
import json
import os
import sys
import traceback
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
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
from stepwell.environment import export_file
from stepwell.errors import SettingsError
from stepwell.langgraph_internals import server_runtime
from stepwell.runs.errors import Invalid, NotFound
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

_READ_KEYS = {"graphs", "dependencies", "env", "auth", "store", "checkpointer", "http", "webhooks"}
# These only say how to build an image, so a server that ignores them behaves no differently.
_BUILD_KEYS = {
    "$schema",
    "api_version",
    "base_image",
    "dockerfile_lines",
    "image_distro",
    "keep_pkg_tools",
    "pip_config_file",
    "pip_installer",
    "python_version",
    "source",
}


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


def read_config(path: Path | str) -> GraphConfig:
    """Check a `langgraph.json`, and add its `env` to the variables that are not set already."""
    path = Path(path)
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
    for key in sorted(config.keys() - _READ_KEYS - _BUILD_KEYS):
        if config[key]:
            cure = "take it out"
            raise SettingsError(f'{path} sets "{key}", which Stepwell does not support: {cure}.')
    dependencies = config.get("dependencies") or []
    if not isinstance(dependencies, list | str):
        raise SettingsError(f'In {path}, "dependencies" must be a list, such as ["."].')
    folder = path.absolute().parent
    _apply_env(config.get("env") or {}, folder)
    roots = [folder / str(name) for name in dependencies] + [folder]
    paths = [place.resolve() for root in roots for place in (root / "src", root) if place.is_dir()]
    entries = {name: e if isinstance(e, dict) else {"path": e} for name, e in graphs.items()}
    targets = {name: str(entry.get("path")) for name, entry in entries.items()}
    descriptions = {
        name: str(e["description"]) for name, e in entries.items() if e.get("description")
    }
    project = folder if path.name == "langgraph.json" else folder / path.name
    return GraphConfig(folder, targets, descriptions, list(dict.fromkeys(paths)), project, config)


def _apply_env(env: object, folder: Path) -> None:
    if isinstance(env, str):
        export_file(folder / env)
        return
    if not isinstance(env, dict):
        raise SettingsError('"env" must be the name of a file, or an object of variables.')
    for name, value in env.items():
        if value is not None:
            os.environ.setdefault(name, value if isinstance(value, str) else json.dumps(value))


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
        context: object = None,
    ) -> AsyncIterator[Graph]:
        """The graph for one use. `purpose` is what a factory sees as its access context."""
        self.check(graph_id)
        source = self._sources[graph_id]
        if isinstance(source, Pregel):
            yield source
            return
        async with AsyncExitStack() as stack:
            made = _call_factory(source, config, store, purpose, context)
            if inspect.isawaitable(made):
                made = await made
            if isinstance(made, AbstractAsyncContextManager):
                made = await stack.enter_async_context(made)
            elif isinstance(made, AbstractContextManager):
                made = stack.enter_context(made)
            if isinstance(made, StateGraph):
                made = made.compile()
            if not isinstance(made, Pregel):
                raise Invalid(f"The factory of graph {graph_id!r} did not return a graph.")
            yield made


def _call_factory(
    factory: Callable[..., object],
    config: RunnableConfig,
    store: BaseStore,
    purpose: "AccessContext",
    context: object,
) -> object:
    """A factory takes the config, the server's runtime, both, or nothing."""
    user = config.get("configurable", {}).get("langgraph_auth_user")
    runtime = server_runtime(purpose, store, context, user)
    placed, named = [], {}
    for name, parameter in inspect.signature(factory).parameters.items():
        hint = f"{name} {parameter.annotation}".lower()
        required = parameter.default is parameter.empty and "VAR" not in parameter.kind.name
        if required or "runtime" in hint or name == "config" or "runnableconfig" in hint:
            value = runtime if "runtime" in hint else config
            if parameter.kind is parameter.POSITIONAL_ONLY:
                placed.append(value)
            else:
                named[name] = value
    return factory(*placed, **named)
