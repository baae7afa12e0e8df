"""`read_file`, `write_file`, `copy_file` and `list_files`, inside the workspace."""

import asyncio
import contextlib
import filecmp
import io
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, ParamSpec, TypeVar

from pydantic import NonNegativeInt

from stepwell.errors import ToolError
from stepwell.scope import current_call
from stepwell.settings import Settings
from stepwell.text import Decoded, NotText, read_text, storable
from stepwell.tools.contract import Args, Conduct, Effect, Example, Hints, Impact, Result, Tool
from stepwell.tools.shapes import Arguments, page_of, size_of
from stepwell.tools.workspace.encodings import NEW_FILE, Encodings, country_of, encode_like, form_of
from stepwell.tools.workspace.folder import UNFINISHED, Workspace, pinned, store

P = ParamSpec("P")
T = TypeVar("T")

MAX_READ_BYTES = 20 * 2**20

HINTS = {
    "read_file": Hints(
        [
            Example(
                "Halve the product of the numbers in x.txt and y.txt.",
                ["x.txt", "y.txt", "product", "half"],
                [
                    ("read_file", {"path": "x.txt"}),
                    ("read_file", {"path": "y.txt"}),
                    ("calculate", {"expression": "({{call1}} * {{call2}}) / 2"}),
                ],
                rank=15,
            )
        ]
    ),
    "list_files": Hints([Example("看看目录里有什么", ["目录"], [("list_files", {})], rank=45)]),
    "write_file": Hints(
        [
            Example(
                "Put a line of thanks to Ana in card.txt",
                ["card.txt"],
                [("write_file", {"path": "card.txt", "content": "Thank you for your help, Ana!"})],
                rank=50,
            )
        ],
        figures_in="content",
    ),
}


class Reading(Arguments):
    path: str
    offset: NonNegativeInt = 0
    encoding: str | None = None


class Writing(Arguments):
    path: str
    content: str


class Copying(Arguments):
    source: str
    destination: str


class Listing(Arguments):
    path: str = "."


def make_tools(settings: Settings) -> list[Tool]:
    files = _Files(settings)
    reads = _explained(files.judge_read)
    read = Conduct(reads, "content", only_reads=True)
    browse = Conduct(reads, "files", only_reads=True)
    write = Conduct(_explained(files.judge_write), "path", find_outcome=files.find_written)
    copy = Conduct(_explained(files.judge_copy), "path", find_outcome=files.find_copied)
    return [
        _tool("read_file", "Read a text file.", Reading, files.read, read),
        _tool("write_file", "Save text to a file.", Writing, files.write, write),
        _tool("copy_file", "Copy a file.", Copying, files.copy, copy),
        _tool("list_files", "List the files.", Listing, files.browse, browse),
    ]


def _tool(
    name: str, description: str, schema: type[Arguments], run: Callable[..., Result], how: Conduct
) -> Tool:
    async def call(**args: object) -> Result:
        return await asyncio.to_thread(_explained(run), **args)

    return Tool(
        name=name,
        description=description,
        args_schema=schema,
        coroutine=call,
        hints=HINTS.get(name, Hints()),
        conduct=how,
    )


def _explained(function: Callable[P, T]) -> Callable[P, T]:
    """Report the system's errors without the server's own paths, which their text holds."""

    def explain(*args: P.args, **named: P.kwargs) -> T:
        try:
            return function(*args, **named)
        except PermissionError:
            raise ToolError(
                "The file cannot be used: permission denied. Change its permissions, or set"
                " STEPWELL_WORKSPACE to another folder."
            ) from None
        except OSError as error:
            raise ToolError(f"The file cannot be used: {error.strerror}.") from None
        except UnicodeEncodeError:
            raise ToolError("This system's locale cannot spell that file name.") from None

    return explain


class _Files:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.encodings = Encodings(settings.home)

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.settings)

    def read(self, path: str, offset: int = 0, encoding: str | None = None) -> Result:
        workspace = self.workspace
        real = _existing(workspace, path)
        with pinned(real) as file:
            if file.stat().st_size > MAX_READ_BYTES:
                raise ToolError(f"{path} is larger than the limit of {MAX_READ_BYTES >> 20} MB.")
            data = file.read_bytes()
        encoding = (encoding or "").strip() or (self.encodings.recall(real, data) if offset else "")
        try:
            found = read_text(data, _country(), encoding)
        except NotText as error:
            raise ToolError(f"{path} {error}.") from None
        self.encodings.remember(real, data, found)
        facts: Result = {"path": str(workspace.relative(real))}
        if found.note or (found.encoding != "utf-8" and not found.mark):
            facts["encoding"] = found.encoding
        if found.note:
            facts["note"] = f"{found.note}. If it is garbled, read it again with another encoding."
        text = found.text.replace("\r\n", "\n").replace("\r", "\n")
        return page_of(text, offset, facts, self.settings.tool_result_chars)

    def write(self, path: str, content: str) -> Result:
        workspace = self.workspace
        target = _target(workspace, path)
        old = NEW_FILE
        if target.is_file() and current_call.get().approved:
            with pinned(target) as pin, pin.open("rb") as file:
                old = self._form(target, file.read(MAX_READ_BYTES))
        data = encode_like(old, content)
        # Before the write, so that the check after a crash reads the new bytes in the same way.
        self.encodings.remember(target, data, old)
        return _save(workspace, target, io.BytesIO(data)) | _kept(old)

    def copy(self, source: str, destination: str) -> Result:
        workspace = self.workspace
        with pinned(_existing(workspace, source)) as original, original.open("rb") as file:
            return _save(workspace, _copy_target(workspace, source, destination), file)

    def browse(self, path: str = ".") -> Result:
        workspace = self.workspace
        folder = workspace.locate(path)
        if folder != workspace.root and not folder.is_dir():
            raise ToolError(f"There is no folder named {path}.")
        names: list[str] = []
        room = self.settings.tool_result_chars - 100
        for real, entry in workspace.walk(folder):
            if entry.name.startswith(UNFINISHED) or workspace.is_private(real):
                continue
            ending = "/" if entry.is_dir(follow_symlinks=False) else ""
            name = storable(f"{workspace.relative(Path(real))}{ending}")
            if (room := room - size_of(name) - 2) < 0:
                return {"cut": True, "files": names}
            names.append(name)
        return {"files": names}

    def judge_read(self, args: Args) -> Impact:
        workspace = self.workspace
        return Impact(Effect.READS, (workspace.relative(workspace.locate(args.get("path", "."))),))

    def judge_write(self, args: Args) -> Impact:
        workspace = self.workspace
        return _impact(workspace, _target(workspace, args["path"]))

    def judge_copy(self, args: Args) -> Impact:
        workspace = self.workspace
        target = _copy_target(workspace, args["source"], args["destination"])
        return _impact(workspace, target, workspace.locate(args["source"]))

    def find_written(self, args: Args) -> Result | None:
        with contextlib.suppress(OSError, ToolError):
            workspace = self.workspace
            with (
                pinned(target := _existing(workspace, args["path"])) as pin,
                pin.open("rb") as file,
            ):
                data = file.read(MAX_READ_BYTES)
                found = self._form(target, data)
                wanted = encode_like(found, str(args["content"]))
                if data + file.read(len(wanted)) + file.read(1) == wanted:
                    return _saved(workspace, target) | _kept(found)
        return None

    def find_copied(self, args: Args) -> Result | None:
        with contextlib.suppress(OSError, ToolError):
            workspace = self.workspace
            target = _copy_target(workspace, args["source"], args["destination"])
            if filecmp.cmp(workspace.locate(args["source"]), target, shallow=False):
                return _saved(workspace, target)
        return None

    def _form(self, path: Path, data: bytes) -> Decoded:
        return form_of(data, _country(), self.encodings.recall(path, data))


def _country() -> str:
    return country_of(current_call.get().question)


def _kept(old: Decoded) -> Result:
    return {} if old.encoding == "utf-8" else {"encoding": old.encoding}


def _existing(workspace: Workspace, name: str) -> Path:
    # `is_file` also keeps out a pipe or a device, which could block a thread for ever.
    if (path := workspace.locate(name)).is_file():
        return path
    raise ToolError(f"{name} is a folder." if path.is_dir() else f"There is no file named {name}.")


def _target(workspace: Workspace, name: str) -> Path:
    path = workspace.locate(name)
    if path == workspace.root or path.is_dir() or name.endswith("/"):
        raise ToolError(f"'{name}' is a folder. Give a file's name.")
    if blocker := next(filter(Path.is_file, path.parents), None):
        raise ToolError(f"{blocker.name} is a file, so nothing can be saved inside it.")
    return path


def _copy_target(workspace: Workspace, source: str, destination: str) -> Path:
    original = workspace.locate(source)
    if destination.endswith("/") or workspace.locate(destination).is_dir():
        destination = str(Path(destination, original.name))
    if (target := _target(workspace, destination)) == original:
        raise ToolError("The source and the destination are the same file.")
    return target


def _impact(workspace: Workspace, target: Path, *others: Path) -> Impact:
    paths = tuple(map(workspace.relative, (target, *others)))
    if target.exists():
        return Impact(Effect.CHANGES, paths, f"This overwrites {paths[0]}.")
    return Impact(Effect.CREATES, paths)


def _save(workspace: Workspace, target: Path, source: BinaryIO) -> Result:
    try:
        store(target, source, overwrite=current_call.get().approved)
    except FileExistsError:
        name = workspace.relative(target)
        raise ToolError(f"{name} already exists, and overwriting it needs approval.") from None
    return _saved(workspace, target)


def _saved(workspace: Workspace, target: Path) -> Result:
    return {"path": str(workspace.relative(target)), "saved_bytes": target.stat().st_size}
