"""The folders of API keys, inside the workspace that callers with no key use.

The workspace itself lists them, so that a process which was never told of the keys keeps out too.
"""

from pathlib import Path

REGISTER = ".stepwell-keys"
"""A folder with an empty file for each of its neighbours that belongs to a key."""


def reserve(workspace: Path, name: str) -> None:
    """Make a key's folder, or take the one that has its name."""
    entry = workspace / REGISTER / name
    # A command with no key may have left something else there, which it could take away again.
    if entry.parent.is_symlink() or entry.parent.is_file():
        entry.parent.unlink()
    if not entry.exists():
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.touch()
    (workspace / name).mkdir(exist_ok=True)


def reserved_in(folder: str) -> set[str]:
    """The names of the keys' folders there, in folded case."""
    try:
        return {entry.name.casefold() for entry in Path(folder, REGISTER).iterdir()}
    except (FileNotFoundError, NotADirectoryError):
        return set()
