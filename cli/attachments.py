"""`ask --file`: bringing the user's files into the workspace, where the tools can read them."""

import contextlib
import filecmp
import itertools
import json
from collections.abc import Sequence
from pathlib import Path

from stepwell.cli.exits import UsageError
from stepwell.cli.terminal import one_line, repair, tell
from stepwell.errors import ToolError
from stepwell.settings import load_settings
from stepwell.tools.workspace.folder import Workspace, store


def attach(paths: Sequence[Path]) -> str:
    """Copy the files in, and return the line that tells the model their names there."""
    sources = [path.expanduser() for path in paths]
    for source in sources:
        if not source.is_file():
            problem = "is not a file" if source.exists() else "does not exist"
            raise UsageError(f"{source} {problem}: give --file the path of one file.")
    workspace, names = Workspace(load_settings()), []
    for source in sources:
        try:
            names.append(str(workspace.relative(_bring_in(source, workspace))))
        except OSError as error:
            raise UsageError(f"{source} cannot be attached: {error.strerror}.") from None
        except ToolError as error:
            raise UsageError(str(error)) from None
        tell(one_line(f"Attached {repair(str(source))} as {names[-1]}"), dim=True)
    listed = ", ".join(json.dumps(name, ensure_ascii=False) for name in dict.fromkeys(names))
    return f"Attached files, which the file tools can read: {listed}"


def _bring_in(source: Path, workspace: Workspace) -> Path:
    if source.resolve().is_relative_to(workspace.root):
        return workspace.locate(str(source.resolve()))
    name = Path(repair(source.name))
    for number in itertools.count(1):
        target = workspace.locate(
            f"{name.stem} ({number}){name.suffix}" if number > 1 else str(name)
        )
        if target.is_file() and filecmp.cmp(source, target, shallow=False):
            break
        if not target.exists():
            with contextlib.suppress(FileExistsError), source.open("rb") as file:
                store(target, file, overwrite=False)
                break
    return target
