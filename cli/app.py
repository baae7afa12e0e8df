"""The list of commands.

A command's module imports only typer and the standard library at the top, so `--help` is quick.
"""

import logging
import traceback
from collections.abc import Sequence
from typing import Annotated

import typer

from stepwell import __version__
from stepwell.cli.commands import database, fishbase
from stepwell.cli.commands.agentcp import agentcp
from stepwell.cli.commands.doctor import doctor
from stepwell.cli.commands.mcp import mcp
from stepwell.cli.commands.serve import serve
from stepwell.cli.commands.talk import ask, chat, resume
from stepwell.cli.commands.threads import threads
from stepwell.cli.commands.worker import worker
from stepwell.cli.exits import report, without_keys
from stepwell.cli.terminal import prepare_streams, tell

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(fishbase.app, name="fishbase")
app.add_typer(database.app, name="database")
app.command()(ask)
app.command()(chat)
app.command()(resume)
app.command()(threads)
app.command()(serve)
app.command()(worker)
app.command()(mcp)
app.command()(agentcp)
app.command()(doctor)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show where an error arose.")] = False,
) -> None:
    """A tool-using agent that you can leave running."""
    context.obj["debug"] = debug
    if debug:
        logging.basicConfig()
    if version or not context.invoked_subcommand:
        typer.echo(f"stepwell {__version__}" if version else context.get_help())
        raise typer.Exit


def run(args: Sequence[str]) -> int:
    """Run one command and return its exit code. An error becomes one line on standard error."""
    prepare_streams()
    options = {"debug": False}
    try:
        return int(app(args, prog_name="stepwell", standalone_mode=False, obj=options) or 0)
    except Exception as error:
        if options["debug"]:
            tell(without_keys(traceback.format_exc()))
        return report(error)
