"""Finds the files that a query names, and hands copies of them to a child process. All blocks."""

import contextlib
import difflib
import fnmatch
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TypeVar

from stepwell.errors import ToolError
from stepwell.scope import current_call
from stepwell.settings import Settings
from stepwell.tools.workspace.child import Children, Stopped
from stepwell.tools.workspace.encodings import country_of
from stepwell.tools.workspace.folder import Workspace, pinned
from stepwell.tools.workspace.tables import engine
from stepwell.tools.workspace.tables.source import ENDINGS, TableFile, TableRef

T = TypeVar("T")
A = TypeVar("A")

MAX_INPUT_BYTES = 200 * 2**20
MAX_FILES = 200
MAX_MEMORY_BYTES = 2 * engine.DATABASE_MB * 2**20
MAX_SECONDS = 30
WITH_SHEET = re.compile(r"(.+?\.(?:xls[xmb]?|ods))\s*(?:\[(.+)\]|(?:::|[#!:/.$])(.+))", re.I)

_children = Children(MAX_MEMORY_BYTES)


class TableFinder(Workspace):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._seconds = min(MAX_SECONDS, settings.tool_timeout_seconds * 0.75)

    def run(self, function: Callable[[str, list[list[TableFile]], A], T], sql: str, how: A) -> T:
        """Call the function in a child, with the query and the files of each of its tables."""
        try:
            tables = _children.run(self._seconds, engine.tables_in, sql)
            found = [list(self._find(table)) for table in tables]
            paths = [path for group in found for path, _ in group]
            with self._copies(paths) as copies:
                country = country_of(current_call.get().question)
                files = [
                    [TableFile(str(self.relative(p)), copies[p], o, country) for p, o in group]
                    for group in found
                ]
                result = _children.run(self._seconds, function, sql, files, how)
        except Stopped as error:
            raise ToolError(f"The query {error}") from None
        for path in copies:
            self.note_read(path)
        return result

    @contextlib.contextmanager
    def _copies(self, paths: list[Path]) -> Iterator[dict[Path, Path]]:
        """The parent removes them, since the child may be ended at any time."""
        if len(paths) > MAX_FILES or sum(p.stat().st_size for p in set(paths)) > MAX_INPUT_BYTES:
            raise ToolError(
                f"A query reads at most {MAX_FILES} files, and {MAX_INPUT_BYTES >> 20} MB in all."
            )
        with tempfile.TemporaryDirectory(prefix="stepwell-tables-") as folder:
            copies = {path: Path(folder, str(n)) for n, path in enumerate(dict.fromkeys(paths))}
            for path, copy in copies.items():
                with pinned(path) as pin:
                    shutil.copyfile(pin, copy)
            yield copies

    def _find(self, table: TableRef) -> Iterator[tuple[Path, dict[str, str]]]:
        for name in table.names:
            options = table.options
            if "://" in name:
                raise ToolError(f"{name} is not a file of the workspace.")
            if (named := WITH_SHEET.fullmatch(name)) and not self.locate(name).is_file():
                name, options = named[1], options | {"sheet": named[2] or named[3]}
            yield from ((path, options) for path in self._matching(name))

    def _matching(self, name: str) -> list[Path]:
        if (path := self.locate(name)).is_file():
            return [path]
        wanted = self.relative(path)
        if "*" in name:
            depth = None if "**" in name else len(wanted.parts)
            pattern = str(wanted).replace("**/", "*")
            fitting = [n for n in self._names if fnmatch.fnmatch(n, pattern)]
            fitting = [n for n in fitting if depth in (None, n.count("/") + 1)]
        else:
            fitting = [n for n in self._names if str(PurePosixPath(n).with_suffix("")) == name]
            fitting = fitting if len(fitting) == 1 else []
        if fitting:
            return [self.locate(each) for each in sorted(fitting)]
        nearest = difflib.get_close_matches(name, self._names, n=20, cutoff=0)
        others = f"The tables: {nearest}." if nearest else "The workspace has no table files."
        raise ToolError(f"There is no file named {name}. {others}")

    @cached_property
    def _names(self) -> list[str]:
        paths = (path for path, _ in self.files() if path.suffix[1:].lower() in ENDINGS)
        return [str(self.relative(path)) for path in paths]
