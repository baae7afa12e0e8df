"""Which rows of a database are this process's.

Threads, runs, crons, assistants and store items each carry the key of their project. Format 1
had no projects, so its rows carry their graph's key, which is negative, or 0 where that is not
known. Every project with that graph sees such a row, and the first to change it keeps it.
"""

import uuid
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from stepwell.runs.records import TtlStrategy
from stepwell.settings import Settings

WHOLE_DATABASE = "default"
"""The project of a database that the operator has named."""

ANY_GRAPH = 0
# The Agent Server derives a graph's assistant id from this, and clients have saved those ids.
_GRAPH_NAMESPACE = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")
_SEPARATOR = " + "


def key_of(name: str) -> int:
    return int.from_bytes(sha256(name.encode()).digest()[:6]) // 2 + 1


def shared_assistant_id(graph_id: str) -> str:
    return str(uuid.uuid5(_GRAPH_NAMESPACE, graph_id))


def graph_key(graph_id: str) -> int:
    # By way of the assistant's id, which is all that a cron knows of its graph.
    return -key_of(shared_assistant_id(graph_id))


class Project:
    def __init__(self, name: str) -> None:
        self.name = name
        self.key = key_of(name)
        self.owns = f"project = {self.key}"
        """The SQL test for rows that this project may execute."""

        self.thread_ttl: tuple[float | None, TtlStrategy] = (None, "delete")
        """The minutes and the strategy for a new thread that names none."""

        self.inherit([])

    def inherit(self, keys: list[int]) -> None:
        self.inherited = keys
        self.sees = f"project IN ({', '.join(map(str, [self.key, *keys]))})"
        """The SQL test for rows that this project may read: its own, and those it inherits."""

        self.own_first = " ORDER BY project DESC" if keys else ""


def project_name(settings: Settings, folder: Path | None = None) -> str:
    """`folder` holds the project's code, or is its config. It is the current one by default."""
    if settings.project:
        return settings.project
    # The servers that share a database may sit at any path, on any machine.
    return WHOLE_DATABASE if settings.database_url else folder_name(settings, folder)


def folder_name(settings: Settings, folder: Path | None = None) -> str:
    folder, workspace = (folder or Path()).resolve(), settings.workspace.resolve()
    root = folder.parent if folder.is_file() else folder
    is_usual = workspace == (root / "workspace").resolve()
    name = str(folder) if is_usual else f"{folder}{_SEPARATOR}{workspace}"
    # A path need not be valid text.
    return name.encode(errors="backslashreplace").decode()


def is_gone(name: str) -> bool:
    """Whether the project is named after a folder that is no longer there."""
    folder = Path(name.partition(_SEPARATOR)[0])
    with suppress(OSError):
        return folder.is_absolute() and not folder.exists()
    return False
