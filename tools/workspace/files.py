"""The tools that read, search, write, edit, copy and list the workspace's files."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from pydantic import Field, NonNegativeInt

from stepwell.errors import ToolError
from stepwell.settings import Settings
from stepwell.tools.contract import Args, Conduct, Hints, Impact, Nudge, Result, SavedText, Tool
from stepwell.tools.links import opening_a_link_in
from stepwell.tools.shapes import Arguments
from stepwell.tools.workspace import EXAMPLES
from stepwell.tools.workspace.child import in_thread
from stepwell.tools.workspace.documents.matching import MAX_QUERY_CHARS
from stepwell.tools.workspace.folder import plain_errors
from stepwell.tools.workspace.saving import FileWriter

T = TypeVar("T")
Method = Callable[..., T]

_READ_FIRST = Nudge(
    "read_file",
    "That file exists. Read it first, so that what should stay is not lost.",
    "这个文件已经存在。先读一下，以免丢掉应该保留的内容。",
)


class Reading(Arguments):
    path: str
    offset: NonNegativeInt = 0
    encoding: str | None = None


class Seeking(Arguments):
    query: str = Field(min_length=1, max_length=MAX_QUERY_CHARS)
    path: str = "."


class Writing(Arguments):
    path: str
    content: str


class Editing(Arguments):
    path: str
    old: str = Field(min_length=1)
    new: str


class Copying(Arguments):
    source: str
    destination: str


class Listing(Arguments):
    path: str = "."


def make_tools(settings: Settings) -> list[Tool]:
    hints = {
        "read_file": Hints(
            EXAMPLES,
            is_source=True,
            primer=partial(_files_meant, settings),
            for_call=opening_a_link_in("path"),
        ),
        "search_files": Hints(EXAMPLES, is_source=True),
        "edit_file": Hints(EXAMPLES, can_mend=lambda error: "from this:" in error),
        "write_file": Hints(
            EXAMPLES, figures_in="content", for_call=partial(_read_first, settings)
        ),
    }

    def tool(
        name: str, description: str, schema: type[Arguments], run: Method[Result], how: Conduct
    ) -> Tool:
        async def call(**args: object) -> Result:
            return await in_thread(partial(_run, settings, run, **args))

        return Tool(
            name=name,
            description=description,
            args_schema=schema,
            coroutine=call,
            hints=hints.get(name, Hints(EXAMPLES)),
            conduct=how,
        )

    def saving(judge: Method[Impact], find: Method[Result | None]) -> Conduct:
        return Conduct(
            partial(_run, settings, judge), "path", find_outcome=partial(_find, settings, find)
        )

    reads = partial(_run, settings, FileWriter.judge_read)
    read = Conduct(reads, "content", only_reads=True)
    browse = Conduct(reads, "files", only_reads=True)
    search = Conduct(reads, "matches", only_reads=True)
    whole, passage = SavedText("path", "content"), SavedText("path", "new", in_place_of="old")
    write = saving(FileWriter.judge_write, FileWriter.find_written)
    write = replace(write, saves=whole, saves_work=True)
    edit = Conduct(partial(_run, settings, FileWriter.judge_edit), "path", saves=passage)
    copy = saving(FileWriter.judge_copy, FileWriter.find_copied)
    return [
        tool(
            "read_file", "Read a text, PDF, Office or image file.", Reading, FileWriter.read, read
        ),
        tool("search_files", "Find a phrase in the files.", Seeking, FileWriter.search, search),
        tool("write_file", "Save text to a file.", Writing, FileWriter.write, write),
        tool("edit_file", "Replace one passage of a text file.", Editing, FileWriter.edit, edit),
        tool("copy_file", "Copy a file.", Copying, FileWriter.copy, copy),
        tool("list_files", "List the files.", Listing, FileWriter.browse, browse),
    ]


def _files_meant(settings: Settings, question: str) -> str:
    with contextlib.suppress(OSError, ToolError):
        return FileWriter(settings).files_meant_in(question)
    return ""


def _read_first(settings: Settings, args: Args) -> Nudge | None:
    """Asked to add to a file or to change it, a small model writes over all of it."""
    with contextlib.suppress(OSError, ToolError):
        is_there = FileWriter(settings).locate(str(args.get("path"))).is_file()
        return _READ_FIRST if is_there and "{{" not in str(args.get("content")) else None
    return None


def _find(settings: Settings, method: Method[Result | None], args: Args) -> Result | None:
    with contextlib.suppress(OSError, ToolError):
        return method(FileWriter(settings), args)
    return None


def _run(settings: Settings, method: Method[T], /, *args: object, **named: object) -> T:
    with plain_errors():
        return method(FileWriter(settings), *args, **named)
