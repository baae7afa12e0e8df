"""`stepwell memory`: the notes that the agent keeps about a user."""

from typing import TYPE_CHECKING, Annotated

import typer

from stepwell.cli.commands.options import Config
from stepwell.cli.commands.stored import OWNER, local_time, open_engine, run_to_end, write_table
from stepwell.cli.commands.threads import AsJson
from stepwell.cli.exits import UsageError
from stepwell.cli.terminal import one_line, repair, tell, write, write_json

if TYPE_CHECKING:
    from stepwell.tools.memory.lent import Note

Whose = Annotated[str | None, typer.Option(metavar="NAME", help="Whose notes. Default: your own.")]

memory = typer.Typer(rich_markup_mode=None)


@memory.callback(invoke_without_command=True)
def list_(
    context: typer.Context, user: Whose = None, as_json: AsJson = False, config: Config = None
) -> None:
    """List the notes that the agent keeps about you, or delete one."""
    if context.invoked_subcommand:
        if user is not None or as_json or config:
            raise UsageError(f"Put the options after `memory {context.invoked_subcommand}`.")
        return

    async def read() -> list["Note"]:
        async with open_engine(config) as engine:
            return await engine.memory.notes(OWNER, _named(user))

    notes = run_to_end(read())
    if as_json:
        write_json(notes)
    elif notes:
        rows = ([note["id"], local_time(note["created_at"]), note["text"]] for note in notes)
        write_table(["NOTE", "KEPT", "TEXT"], rows)
    else:
        tell("There are no notes yet: ask the agent to remember something.")


@memory.command()
def delete(
    note_id: Annotated[str, typer.Argument(metavar="ID", help="As `stepwell memory` lists it.")],
    user: Whose = None,
    config: Config = None,
) -> None:
    """Delete a note."""
    from stepwell.runs.errors import NotFound

    async def remove() -> None:
        async with open_engine(config) as engine:
            await engine.memory.delete_note(OWNER, _named(user), note_id.strip())

    try:
        run_to_end(remove())
    except NotFound as error:
        raise UsageError(f"{str(error).rstrip('.')}: `stepwell memory` lists them.") from None
    write(one_line(f"Deleted {note_id}."))


def _named(user: str | None) -> str:
    from stepwell.state import LOCAL_USER

    return LOCAL_USER if user is None else repair(user)
