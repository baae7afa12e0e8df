"""`stepwell database`: moving an installation."""

from pathlib import Path
from typing import Annotated

import typer

from stepwell.cli.terminal import write

app = typer.Typer(help="Move data between databases.", rich_markup_mode=None)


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
