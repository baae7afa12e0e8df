"""Bringing the user's files into the workspace, where the tools can read them."""

import contextlib
import stat
from collections.abc import Sequence
from pathlib import Path

from stepwell.cli.exits import UsageError
from stepwell.cli.terminal import one_line, repair, tell
from stepwell.errors import ToolError
from stepwell.settings import load_settings
from stepwell.tools.workspace.folder import Workspace


def bring_in(paths: Sequence[Path]) -> list[str]:
    """Copy the files in, and return their names there."""
    sources = list(map(_find, paths))
    workspace, names = Workspace(load_settings()), []
    for source in sources:
        try:
            names.append(str(workspace.relative(_copy(source, workspace))))
        except OSError as error:
            raise UsageError(f"{source} cannot be attached: {error.strerror}.") from None
        except ToolError as error:
            raise UsageError(str(error)) from None
        tell(one_line(f"Attached {repair(str(source))} as {names[-1]}"), dim=True)
    return names


def _find(path: Path) -> Path:
    with contextlib.suppress(RuntimeError):  # A file's own name may start with ~.
        path = path.expanduser()
    try:
        if stat.S_ISREG(path.stat().st_mode):
            return path
        problem = "is not a file"
    except (FileNotFoundError, ValueError):
        problem = "does not exist"
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
    raise UsageError(f"{path} {problem}: give the path of one file.")


def _copy(source: Path, workspace: Workspace) -> Path:
    if source.resolve().is_relative_to(workspace.root):
        return workspace.locate(str(source.resolve()))
    with source.open("rb") as file:
        return workspace.add(repair(source.name), file)
