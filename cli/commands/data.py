"""The commands about what is stored: `threads`, `database` and `fishbase`."""

from collections import Counter
from collections.abc import Coroutine
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from stepwell.cli.commands.options import Config
from stepwell.cli.terminal import one_line, tell, write, write_json

if TYPE_CHECKING:
    from stepwell.runs.engine import Engine
    from stepwell.runs.importing.threads import ImportOptions
    from stepwell.runs.records import Thread

T = TypeVar("T")

database = typer.Typer(
    help="List projects, and move data between databases.", rich_markup_mode=None
)
fishbase = typer.Typer(help="Manage the local FishBase index.", rich_markup_mode=None)


def threads(
    limit: Annotated[int, typer.Option(min=1, max=10**6, metavar="N", help="How many.")] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
    config: Config = None,
) -> None:
    """List this project's threads, the latest first."""
    found, hint = _run(_search(limit, config))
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
    from stepwell.runs.records import Page

    async with _engine(config) as engine:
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


@database.command()
def projects() -> None:
    """List the projects that have data, by the names that STEPWELL_PROJECT takes."""

    async def write_names() -> None:
        async with _engine() as engine:
            for name in await engine.project_names():
                write(name)

    _run(write_names())


@database.command()
def copy(
    source: Annotated[
        Path | None,
        typer.Option("--from", help="The SQLite file. By default, the one in STEPWELL_HOME."),
    ] = None,
) -> None:
    """Copy SQLite into the empty PostgreSQL of STEPWELL_DATABASE_URL, and check the copy."""
    from stepwell.runs.transfer import copy_to_postgres
    from stepwell.settings import load_settings

    for table, count in _run(copy_to_postgres(load_settings(), source)).items():
        write(f"{count:>12,}  {table}")
    write("Every row was copied, read back and found equal.")


@database.command("import")
def import_(
    source: Annotated[
        str,
        typer.Option("--from", metavar="FILE_OR_URL", help="A SQLite file or a PostgreSQL URL."),
    ],
    config: Config = None,
    graph: Annotated[
        str | None, typer.Option(metavar="ID", help="The threads' graph, if there are several.")
    ] = None,
    owner: Annotated[
        str | None, typer.Option(metavar="NAME", help="The API key that gets the threads.")
    ] = None,
    metadata: Annotated[
        str, typer.Option(metavar="JSON", help="An object that becomes each thread's metadata.")
    ] = "{}",
    thread: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this thread. Can be repeated.")
    ] = None,
    as_data: Annotated[
        bool, typer.Option("--as-data", help="Keep the fields of objects whose class is missing.")
    ] = False,
) -> None:
    """Import the threads of a SqliteSaver or PostgresSaver database, which stays as it is."""
    from pydantic import TypeAdapter, ValidationError

    from stepwell.runs.importing.threads import ImportOptions
    from stepwell.runs.records import Json

    try:
        marks = TypeAdapter(Json).validate_json(metadata)
    except ValidationError:
        raise typer.BadParameter("it must be a JSON object.", param_hint="--metadata") from None
    counts = _run(
        _import(source, config, ImportOptions(graph, owner, marks, thread or (), as_data))
    )
    write(
        f"Threads: {counts['imported']:,} imported, {counts['present']:,} here already,"
        f" {counts['passed over']:,} passed over."
    )
    if counts["passed over"]:
        raise typer.Exit(1)


async def _import(source: str, path: Path | None, options: "ImportOptions") -> Counter[str]:
    from stepwell.runs.catalog import read_config
    from stepwell.runs.engine import Engine
    from stepwell.runs.importing.threads import import_threads
    from stepwell.settings import load_settings

    config, counts = read_config(path) if path else None, Counter[str]()
    async with Engine(load_settings(), role="command", config=config) as engine:
        async for verdict in import_threads(engine.services, source, options):
            counts[verdict.kind] += 1
            if verdict.reason:
                write(one_line(f"Passed over {verdict.thread_id!r}: {verdict.reason}."))
    return counts


@fishbase.command()
def sync(
    source: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="DIR_OR_URL",
            help="A folder or address of parquet tables, in place of the official release.",
        ),
    ] = None,
) -> None:
    """Download FishBase's tables and build the index."""
    from stepwell.settings import load_settings
    from stepwell.tools.fishbase import sync as syncing

    about = syncing.sync(load_settings(), source, tell)
    typer.echo(f"{about}\n{syncing.LICENCE}")


def _engine(config: Path | None = None) -> "Engine":
    from stepwell.runs.catalog import read_config
    from stepwell.runs.engine import Engine
    from stepwell.settings import load_settings

    folder = read_config(config).project if config else None
    return Engine(load_settings(), {}, role="command", folder=folder)


def _run(work: Coroutine[object, None, T]) -> T:
    from stepwell.cli.loop import open_runner

    with open_runner() as runner:
        return runner.run(work)
