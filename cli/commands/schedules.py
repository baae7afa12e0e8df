"""`stepwell schedules`: list and cancel schedules."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stepwell.cli.commands.options import Config
from stepwell.cli.commands.stored import OWNER, open_engine, run_to_end, write_table
from stepwell.cli.exits import UsageError
from stepwell.cli.terminal import tell, write_json

if TYPE_CHECKING:
    from stepwell.tools.schedules.planner import Schedule

schedules = typer.Typer(rich_markup_mode=None)


@schedules.callback(invoke_without_command=True)
def list_(
    context: typer.Context,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    config: Config = None,
) -> None:
    """List the schedules, the soonest first; or cancel one."""
    if context.invoked_subcommand:
        if config or as_json:
            raise UsageError(f"Put the options after `schedules {context.invoked_subcommand}`.")
        return
    found, warning = run_to_end(_search(config))
    if as_json:
        write_json(found)
    elif found:
        write_table(["ID", "NEXT", "TIME ZONE", "REPEATS", "THREAD", "TASK"], map(_cells, found))
    else:
        tell("There are no schedules: ask for one, as in “Every morning at 8, …”.")
    if warning:
        tell(warning, "yellow")


@schedules.command()
def cancel(
    schedule_id: Annotated[str, typer.Argument(metavar="ID", help="The schedule's id.")],
    config: Config = None,
) -> None:
    """Cancel a schedule."""
    from stepwell.runs.errors import NotFound

    async def work() -> None:
        async with open_engine(config) as engine:
            await engine.schedules.cancel(OWNER, schedule_id)

    try:
        run_to_end(work())
    except NotFound as error:
        raise UsageError(f"{error} `stepwell schedules` lists them.") from None
    tell("The schedule was cancelled.")


async def _search(config: Path | None) -> tuple[list["Schedule"], str | None]:
    from stepwell.tools.schedules.planner import NO_SERVER

    async with open_engine(config) as engine:
        if not (found := await engine.schedules.search(OWNER)):
            return [], await engine.point_to_other_projects()
        return found, None if await engine.schedules.is_served() else NO_SERVER


def _cells(schedule: "Schedule") -> list[str]:
    next_at = schedule["next_at"][: len("2030-01-31T08:00")].replace("T", " ")
    repeats = "no" if schedule["when"] == schedule["next_at"] else schedule["when"]
    return [
        *(schedule["id"], next_at, schedule["timezone"], repeats),
        *(schedule["thread_id"], schedule["task"]),
    ]
