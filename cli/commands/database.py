"""`stepwell database`: what a database holds, and moving it."""

from pathlib import Path
from typing import Annotated

import typer

from stepwell.cli.terminal import write

app = typer.Typer(help="List projects, and move data between databases.", rich_markup_mode=None)


@app.command()
def projects() -> None:
    """List the projects that have data, by the names that STEPWELL_PROJECT takes."""
    from stepwell.cli.loop import open_runner
    from stepwell.runs.engine import Engine
    from stepwell.settings import load_settings

    async def read_names() -> list[str]:
        async with Engine(load_settings(), {}, role="command") as engine:
            return await engine.project_names()

    with open_runner() as runner:
        for name in runner.run(read_names()):
            write(name)


@app.command()
def copy(
    source: Annotated[
        Path | None,
        typer.Option("--from", help="The SQLite file. By default, the one in STEPWELL_HOME."),
    ] = None,
) -> None:
    """Copy SQLite into the empty PostgreSQL of STEPWELL_DATABASE_URL, and check the copy."""
    from stepwell.cli.loop import open_runner
    from stepwell.runs.transfer import copy_to_postgres
    from stepwell.settings import load_settings

    with open_runner() as runner:
        counts = runner.run(copy_to_postgres(load_settings(), source))
    for table, count in counts.items():
        write(f"{count:>12,}  {table}")
    write("Every row was copied, read back and found equal.")
