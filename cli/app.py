"""The list of commands.

A command's module imports only typer and the standard library at the top, so `--help` is quick.
"""

import traceback
from collections.abc import Sequence
from typing import Annotated

import typer

from stepwell import __version__
from stepwell.cli.exits import explain
from stepwell.cli.terminal import one_line, prepare_streams, tell

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show where an error arose.")] = False,
) -> None:
    """A tool-using agent that you can leave running."""
    context.obj["debug"] = debug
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
            tell(traceback.format_exc())
        sentence, code = explain(error)
        tell(f"Error: {one_line(sentence)}", "red")
        return code
