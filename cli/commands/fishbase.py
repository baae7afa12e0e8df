"""`stepwell fishbase`: the local FishBase index."""

from typing import Annotated

import typer

app = typer.Typer(help="Manage the local FishBase index.", rich_markup_mode=None)


@app.command()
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
    from stepwell.cli.terminal import tell
    from stepwell.settings import load_settings
    from stepwell.tools.fishbase import sync as syncing

    about = syncing.sync(load_settings(), source, tell)
    typer.echo(f"{about}\n{syncing.LICENCE}")
