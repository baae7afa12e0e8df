"""Imports the user's own Python files.

Stored state names its classes by module, so the names given here are part of the stored format.
"""

import importlib
import importlib.util
import os
import re
import sys
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType


def import_project_file(file: Path, folder: Path, roots: Iterable[Path]) -> ModuleType:
    """Import a file under the name that its neighbours use for it, so it is loaded only once."""
    file = (folder / file).resolve(strict=True)
    for root in filter(file.is_relative_to, roots):
        name = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        spec = None
        with suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve() == file:
            return importlib.import_module(name)
    # Relative, so that the name is the same on every machine.
    return _execute(file, "graph_" + re.sub(r"\W", "_", os.path.relpath(file, folder.resolve())))


def import_lone_file(file: Path) -> ModuleType:
    """Import a file that is in no project. It may import the files beside it."""
    file = file.expanduser().resolve()
    _make_importable(file.parent)
    # Named after its whole path, so that a user's `tools.py` or `json.py` shadows nothing.
    return _execute(file, f"stepwell_user_{file.stem}_{zlib.crc32(bytes(file)):x}")


def import_local_module(name: str) -> ModuleType:
    """Import a module that is installed, or is in the working folder."""
    _make_importable(Path.cwd())
    return importlib.import_module(name)


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _execute(file: Path, name: str) -> ModuleType:
    if getattr(sys.modules.get(name), "__file__", None) != str(file):
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec and spec.loader
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            # A second try must fail again, not find half a module.
            del sys.modules[name]
            raise
    return sys.modules[name]
