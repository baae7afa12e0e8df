"""`stepwell threads`: list, read, search and delete threads."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stepwell.cli.commands.options import Config
from stepwell.cli.commands.stored import OWNER, local_time, open_engine, run_to_end, write_table
from stepwell.cli.exits import ExitCode, UsageError
from stepwell.cli.terminal import is_terminal, one_line, read_line, repair, tell, write, write_json

if TYPE_CHECKING:
    from stepwell.runs.memory.resource import ThreadMatch
    from stepwell.runs.records import Thread

Limit = Annotated[int, typer.Option(min=1, max=10**6, metavar="N", help="How many.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ThreadId = Annotated[str, typer.Argument(metavar="ID", help="The thread's id or name.")]

threads = typer.Typer(rich_markup_mode=None)


@threads.callback(invoke_without_command=True)
def group(
    context: typer.Context, limit: Limit = 20, as_json: AsJson = False, config: Config = None
) -> None:
    """List the latest threads; or show, search or delete them."""
    if not context.invoked_subcommand:
        list_(limit, as_json, config)
    elif config or as_json or limit != 20:
        raise UsageError(f"Put the options after `threads {context.invoked_subcommand}`.")


@threads.command("list")
def list_(limit: Limit = 20, as_json: AsJson = False, config: Config = None) -> None:
    """List the latest threads."""
    found, hint = run_to_end(_latest(limit, config))
    rows = [_summarise(thread) for thread in found]
    if as_json:
        write_json(rows)
    elif rows:
        dated = (row | {"updated_at": local_time(row["updated_at"])} for row in rows)
        write_table(["THREAD", "STATUS", "UPDATED", "GRAPH", "TITLE"], map(dict.values, dated))
    else:
        tell("There are no threads yet: `stepwell ask` starts one.")
    if hint:
        tell(hint, dim=True)


@threads.command()
def show(thread_id: ThreadId, as_json: AsJson = False, config: Config = None) -> None:
    """Print a thread's messages."""
    from stepwell.cli.transcript import write_transcript
    from stepwell.runs.to_json import jsonable

    thread = run_to_end(_find(thread_id, config))
    if as_json:
        write_json(jsonable(thread))
    else:
        write_transcript(thread)


@threads.command()
def search(
    words: Annotated[list[str], typer.Argument(metavar="WORDS", help="What was said.")],
    limit: Limit = 20,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Find threads by what was said in them, best first."""

    async def find() -> list["ThreadMatch"]:
        async with open_engine(config) as engine:
            return await engine.memory.search(OWNER, repair(" ".join(words)), limit)

    found = run_to_end(find())
    if as_json:
        write_json(found)
    elif found:
        rows = ((m["thread_id"], local_time(m["created_at"]), m["text"]) for m in found)
        write_table(["THREAD", "SAID", "PASSAGE"], rows)
    else:
        tell("No thread holds those words.")


@threads.command()
def delete(
    thread_id: ThreadId,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    config: Config = None,
) -> ExitCode:
    """Delete a thread for good, with its runs and schedules."""
    row = _summarise(run_to_end(_find(thread_id, config, with_title=True)))
    if not (yes or is_terminal(sys.stdin)):
        raise UsageError("A deleted thread cannot be brought back: add --yes if you mean it.")
    if not (yes or _confirm(one_line(f"Delete {row['thread_id']} ({row['title']}) for good?"))):
        tell("Nothing was deleted.")
        return ExitCode.STOPPED_SHORT

    async def remove() -> None:
        async with open_engine(config) as engine:
            await engine.threads.delete(OWNER, row["thread_id"])

    run_to_end(remove())
    write(one_line(f"Deleted {row['thread_id']}."))
    return ExitCode.ANSWERED


def _confirm(question: str) -> bool:
    try:
        return read_line(f"{question} [y/N] ").strip().lower() in ("y", "yes", "是")
    except EOFError:
        return False


async def _latest(limit: int, config: Path | None) -> tuple[list["Thread"], str | None]:
    from stepwell.runs.records import Page

    async with open_engine(config) as engine:
        # Or a turn that was killed would be listed as busy.
        await engine.rescue()
        page = Page(limit=limit, sort_by="updated_at")
        found = await engine.threads.search(OWNER, page, with_values=False, with_titles=True)
        return found, await engine.point_to_other_projects()


async def _find(thread_id: str, config: Path | None, *, with_title: bool = False) -> "Thread":
    from stepwell.runs.errors import NotFound

    async with open_engine(config) as engine:
        await engine.rescue()
        thread_id = repair(thread_id).strip()
        try:
            return await engine.threads.get(OWNER, thread_id, with_title=with_title)
        except NotFound:
            hint = await engine.point_to_other_projects() or ""
            raise UsageError(
                f"There is no thread {thread_id}: `stepwell threads` lists them. {hint}".rstrip()
            ) from None


def _summarise(thread: "Thread") -> dict[str, str]:
    return {
        "thread_id": thread["thread_id"],
        "status": thread["status"],
        "updated_at": thread["updated_at"],
        "graph": str(thread["metadata"].get("graph_id", "")),
        "title": thread.get("title", ""),
    }
