"""The `threads` command."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stepwell.cli.commands.options import Config
from stepwell.cli.terminal import one_line, tell, write, write_json

if TYPE_CHECKING:
    from stepwell.runs.records import Thread


def threads(
    limit: Annotated[int, typer.Option(min=1, max=10**6, metavar="N", help="How many.")] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
    config: Config = None,
) -> None:
    """List this project's threads, the latest first."""
    from stepwell.cli.loop import open_runner

    with open_runner() as runner:
        found, hint = runner.run(_search(limit, config))
    rows = [_summarise(thread) for thread in found]
    if as_json:
        write_json(rows)
    elif rows:
        _write_table(rows)
    else:
        tell("There are no threads yet: `stepwell ask` starts one.")
    if hint:
        tell(hint, dim=True)


async def _search(limit: int, config: Path | None) -> tuple[list["Thread"], str | None]:
    from stepwell.runs.catalog import read_config
    from stepwell.runs.engine import Engine
    from stepwell.runs.records import Page
    from stepwell.settings import load_settings

    folder = read_config(config).project if config else None
    async with Engine(load_settings(), {}, role="command", folder=folder) as engine:
        # Or a turn that was killed would be listed as busy.
        await engine.rescue()
        page = Page(limit=limit, sort_by="updated_at")
        found = await engine.threads.search("", page, with_values=False)
        return found, await engine.point_to_other_projects()


def _summarise(thread: "Thread") -> dict[str, str]:
    return {
        "thread_id": thread["thread_id"],
        "status": thread["status"],
        "updated_at": thread["updated_at"],
        "graph": str(thread["metadata"].get("graph_id", "")),
        "title": str(thread["metadata"].get("title", "")),
    }


def _write_table(rows: list[dict[str, str]]) -> None:
    from rich.cells import cell_len, set_cell_size

    table = [["THREAD", "STATUS", "UPDATED", "GRAPH", "TITLE"]]
    for row in rows:
        time = f"{datetime.fromisoformat(row['updated_at']).astimezone():%Y-%m-%d %H:%M}"
        table.append([one_line(cell) for cell in (row | {"updated_at": time}).values()])
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        write("  ".join(map(set_cell_size, cells, widths)).rstrip())
