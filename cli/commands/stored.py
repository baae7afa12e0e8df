"""What the commands that show stored records share: the database, and a table of rows."""

from collections.abc import Coroutine, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from stepwell.cli.terminal import one_line, write

if TYPE_CHECKING:
    from stepwell.runs.engine import Engine

T = TypeVar("T")

OWNER = ""
"""The command line sees what belongs to no API key."""


def open_engine(config: Path | None = None) -> "Engine":
    """An engine that loads no graph, for the project of that langgraph.json."""
    from stepwell.runs.catalog import read_config
    from stepwell.runs.engine import Engine
    from stepwell.settings import load_settings

    folder = read_config(config).project if config else None
    return Engine(load_settings(), {}, role="command", folder=folder)


def run_to_end(work: Coroutine[object, None, T]) -> T:
    from stepwell.cli.loop import open_runner

    with open_runner() as runner:
        return runner.run(work)


def local_time(stored: str) -> str:
    return f"{datetime.fromisoformat(stored).astimezone():%Y-%m-%d %H:%M}"


def write_table(heads: Sequence[str], rows: Iterable[Iterable[str]]) -> None:
    from rich.cells import cell_len, set_cell_size

    table = [list(heads), *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        write("  ".join(map(set_cell_size, cells, widths)).rstrip())
