"""The commands about whole sets of data: `database` and `fishbase`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stepwell.cli.commands.options import Config
from stepwell.cli.commands.stored import open_engine, run_to_end
from stepwell.cli.terminal import one_line, tell, write

if TYPE_CHECKING:
    from stepwell.runs.importing.threads import ImportOptions

database = typer.Typer(
    help="List projects, and move data between databases.", rich_markup_mode=None
)
fishbase = typer.Typer(help="Manage the local FishBase index.", rich_markup_mode=None)


@database.command()
def projects() -> None:
    """List the projects that have data, by the names that STEPWELL_PROJECT takes."""

    async def write_names() -> None:
        async with open_engine() as engine:
            for name in await engine.project_names():
                write(name)

    run_to_end(write_names())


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

    for table, count in run_to_end(copy_to_postgres(load_settings(), source)).items():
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
    counts = run_to_end(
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
