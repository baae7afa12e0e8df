"""The list of commands.

A command's module imports only typer and the standard library at the top, so `--help` is quick.
"""

import logging
import traceback
from collections.abc import Sequence
from typing import Annotated

import typer

from stepwell import __version__
from stepwell.cli.commands import data, memory, schedules, serving, talk, threads
from stepwell.cli.exits import ExitCode, report, without_keys
from stepwell.cli.terminal import prepare_streams, tell

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(threads.threads, name="threads")
app.add_typer(memory.memory, name="memory")
app.add_typer(schedules.schedules, name="schedules")
app.add_typer(data.fishbase, name="fishbase")
app.add_typer(data.database, name="database")
app.command()(talk.ask)
app.command()(talk.chat)
app.command()(talk.resume)
app.command()(serving.serve)
app.command()(serving.worker)
app.command()(serving.mcp)
app.command()(serving.agentcp)


@app.command()
def doctor() -> ExitCode:
    """Check the model, tools, database and workspace."""
    from stepwell.cli.doctor import check_all

    return check_all()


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
