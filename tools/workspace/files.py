"""The tools that read, search, write, edit, copy and list the workspace's files."""

import contextlib
import filecmp
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import Field, NonNegativeInt

from stepwell.errors import ToolError
from stepwell.scope import current_call
from stepwell.settings import Settings
from stepwell.text import Decoded, NotText, read_text, storable
from stepwell.tools.contract import Args, Conduct, Effect, Example, Hints, Impact, Result, Tool
from stepwell.tools.shapes import Arguments, one_call, page_of, size_of
from stepwell.tools.workspace.child import in_thread
from stepwell.tools.workspace.documents import kinds
from stepwell.tools.workspace.documents.document import Unreadable
from stepwell.tools.workspace.documents.matching import MAX_QUERY_CHARS
from stepwell.tools.workspace.documents.pages import PREVIEW_CHARS, page_of_document
from stepwell.tools.workspace.documents.search import FileSearch
from stepwell.tools.workspace.documents.shelf import Shelf
from stepwell.tools.workspace.editing import diff_of, with_edit
from stepwell.tools.workspace.encodings import Encodings, country_of, encode_like
from stepwell.tools.workspace.folder import UNFINISHED, Workspace, pinned, plain_errors
from stepwell.tools.workspace.tables.preview import shape_of

T = TypeVar("T")
Method = Callable[..., T]

MAX_READ_BYTES = 20 * 2**20
NEW_FILE = Decoded("", "utf-8")

READ_EXAMPLE = Example(
    "Halve the product of the numbers in x.txt and y.txt.",
    ["x.txt", "y.txt", "product", "half"],
    [
        ("read_file", {"path": "x.txt"}),
        ("read_file", {"path": "y.txt"}),
        ("calculate", {"expression": "({{call1}} * {{call2}}) / 2"}),
    ],
    rank=15,
)
WRITE_EXAMPLE = Example(
    "Put a line of thanks to Ana in card.txt",
    ["card.txt"],
    [("write_file", {"path": "card.txt", "content": "Thank you for your help, Ana!"})],
    rank=50,
)
SEARCH_EXAMPLE = one_call(
    "search_files", "Which file mentions the deposit?", "deposit", rank=44, query="deposit"
)
HINTS = {
    "search_files": Hints([SEARCH_EXAMPLE]),
    "read_file": Hints([READ_EXAMPLE]),
    "list_files": Hints([one_call("list_files", "看看目录里有什么", "目录", rank=45)]),
    "write_file": Hints([WRITE_EXAMPLE], figures_in="content"),
}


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
            hints=HINTS.get(name, Hints()),
            conduct=how,
        )

    def saving(judge: Method[Impact], find: Method[Result | None]) -> Conduct:
        return Conduct(
            partial(_run, settings, judge), "path", find_outcome=partial(_find, settings, find)
        )

    reads = partial(_run, settings, _Files.judge_read)
    read = Conduct(reads, "content", only_reads=True)
    browse = Conduct(reads, "files", only_reads=True)
    search = Conduct(reads, "matches", only_reads=True)
    write = saving(_Files.judge_write, _Files.find_written)
    edit = Conduct(partial(_run, settings, _Files.judge_edit), "path")
    copy = saving(_Files.judge_copy, _Files.find_copied)
    return [
        tool("read_file", "Read a text, PDF, Office or image file.", Reading, _Files.read, read),
        tool("search_files", "Find a phrase in the files.", Seeking, _Files.search, search),
        tool("write_file", "Save text to a file.", Writing, _Files.write, write),
        tool("edit_file", "Replace one passage of a text file.", Editing, _Files.edit, edit),
        tool("copy_file", "Copy a file.", Copying, _Files.copy, copy),
        tool("list_files", "List the files.", Listing, _Files.browse, browse),
    ]


def _find(settings: Settings, method: Method[Result | None], args: Args) -> Result | None:
    with contextlib.suppress(OSError, ToolError):
        return method(_Files(settings), args)
    return None


def _run(settings: Settings, method: Method[T], /, *args: object, **named: object) -> T:
    with plain_errors():
        return method(_Files(settings), *args, **named)


class _Files(Workspace):
    """Made anew for each call, since each key's owner has a workspace of their own."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.settings = settings
        self.shelf = Shelf(settings, self.root)
        self.result_chars = settings.tool_result_chars
        self.redact = settings.redact
        self.encodings = Encodings(settings.home)

    def read(self, path: str, offset: int = 0, encoding: str | None = None) -> Result:
        real, encoding = self._existing(path), (encoding or "").strip()
        facts: Result = {"path": str(self.relative(real))}
        head = _head(real)
        try:
            if kinds.is_image(head):
                result = facts | self.shelf.look_at(real)
            elif kinds.is_document(real.name, head):
                document = self.shelf.read(real, _country(), encoding)
                result = page_of_document(document, offset, facts, self.result_chars)
            else:
                result = self._read_text(real, offset, encoding, facts)
        except (NotText, Unreadable) as error:
            raise ToolError(f"{path} {str(error).rstrip('.')}.") from None
        self.note_read(real)
        return result

    def search(self, query: str, path: str = ".") -> Result:
        country = _country() or country_of(query)
        return FileSearch(self.settings, self, country).run(query, path)

    def _read_text(self, real: Path, offset: int, encoding: str, facts: Result) -> Result:
        has_text = real.stat().st_size <= MAX_READ_BYTES and real.suffix.lower() != ".parquet"
        shape = {} if offset else shape_of(self.settings, real, encoding, has_text=has_text)
        if shape and not has_text:
            return facts | shape
        with pinned(real) as file:
            if file.stat().st_size > MAX_READ_BYTES:
                raise Unreadable(f"is larger than the limit of {MAX_READ_BYTES >> 20} MB.")
            data = file.read_bytes()
        if encoding:
            self.shelf.forget(real)
        encoding = encoding or (self.encodings.recall(real, data) if offset else "")
        found = read_text(data, _country(), encoding)
        self.encodings.remember(real, data, found)
        if found.note or (found.encoding != "utf-8" and not found.mark):
            facts["encoding"] = found.encoding
        if found.note:
            facts["note"] = f"{found.note}. If it is garbled, read it again with another encoding."
        text = found.text.replace("\r\n", "\n").replace("\r", "\n")
        chars = size_of(facts | shape) + PREVIEW_CHARS if shape else self.result_chars
        return page_of(text, offset, facts | shape, min(chars, self.result_chars))

    def write(self, path: str, content: str) -> Result:
        target = self._text_target(path)
        old = NEW_FILE
        if target.is_file() and current_call.get().approved:
            with pinned(target) as pin, pin.open("rb") as file:
                old = self._form(target, file.read(MAX_READ_BYTES))
        data = encode_like(old, content)
        # Before the write, so that the check after a crash reads the new bytes in the same way.
        self.encodings.remember(target, data, old)
        return self.save(target, io.BytesIO(data)) | _kept(old)

    def edit(self, path: str, old: str, new: str) -> Result:
        target = self._existing(path)
        data, found = self._edited(target, old, new)
        self.encodings.remember(target, data, found)
        return self.save(target, io.BytesIO(data)) | _kept(found)

    def copy(self, source: str, destination: str) -> Result:
        with pinned(self._existing(source)) as original, original.open("rb") as file:
            return self.save(self._copy_target(source, destination), file)

    def browse(self, path: str = ".") -> Result:
        folder = self.locate(path)
        if folder != self.root and not folder.is_dir():
            raise ToolError(f"There is no folder named {path}.")
        names: list[str] = []
        room = self.result_chars - 100
        for real, entry in self.walk(folder):
            if entry.name.startswith(UNFINISHED) or self.is_private(real):
                continue
            ending = "/" if entry.is_dir(follow_symlinks=False) else ""
            name = storable(f"{self.relative(Path(real))}{ending}")
            if (room := room - size_of(name) - 2) < 0:
                return {"cut": True, "files": names}
            names.append(name)
        return {"files": names}

    def judge_read(self, args: Args) -> Impact:
        return Impact(Effect.READS, (self.relative(self.locate(args.get("path", "."))),))

    def judge_write(self, args: Args) -> Impact:
        return self._impact(self._text_target(args["path"]), lambda: str(args["content"]))

    def judge_edit(self, args: Args) -> Impact:
        target = self._existing(args["path"])
        data, found = self._edited(target, args["old"], args["new"])
        after = data[len(found.mark) :].decode(found.encoding, "replace")
        diff, name = self.redact(diff_of(found.text, after)), self.relative(target)
        return Impact(Effect.CHANGES, (name,), f"This edits {name}.", diff=diff)

    def judge_copy(self, args: Args) -> Impact:
        target = self._copy_target(args["source"], args["destination"])
        source = self.locate(args["source"])
        return self._impact(target, lambda: self._text(source), source)

    def find_written(self, args: Args) -> Result | None:
        with pinned(target := self._existing(args["path"])) as pin, pin.open("rb") as file:
            data = file.read(MAX_READ_BYTES)
            found = self._form(target, data)
            wanted = encode_like(found, str(args["content"]))
            is_written = data + file.read(len(wanted)) + file.read(1) == wanted
        return self.saved(target) | _kept(found) if is_written else None

    def find_copied(self, args: Args) -> Result | None:
        target = self._copy_target(args["source"], args["destination"])
        is_copied = filecmp.cmp(self.locate(args["source"]), target, shallow=False)
        return self.saved(target) if is_copied else None

    def _form(self, path: Path, data: bytes) -> Decoded:
        """What is being overwritten. Where that is not text, there is no form to keep."""
        try:
            return read_text(data, _country(), self.encodings.recall(path, data))
        except NotText:
            return NEW_FILE

    def _existing(self, name: str) -> Path:
        # `is_file` also keeps out a pipe or a device, which could block a thread for ever.
        if (path := self.locate(name)).is_file():
            return path
        raise ToolError(
            f"{name} is a folder." if path.is_dir() else f"There is no file named {name}."
        )

    def _text_target(self, name: str) -> Path:
        target = self.target(name)
        _refuse_unless_text(target)
        return target

    def _copy_target(self, source: str, destination: str) -> Path:
        original = self.locate(source)
        if destination.endswith("/") or self.locate(destination).is_dir():
            destination = str(Path(destination, original.name))
        if (target := self.target(destination)) == original:
            raise ToolError("The source and the destination are the same file.")
        return target

    def _impact(self, target: Path, new_text: Callable[[], str], *others: Path) -> Impact:
        paths = tuple(map(self.relative, (target, *others)))
        if not target.exists():
            return Impact(Effect.CREATES, paths)
        diff = ""
        with contextlib.suppress(ToolError, OSError):  # Only text has a diff.
            diff = self.redact(diff_of(self._text(target), new_text()))
        return Impact(Effect.CHANGES, paths, f"This overwrites {paths[0]}.", diff=diff)

    def _edited(self, target: Path, old: str, new: str) -> tuple[bytes, Decoded]:
        data, found = self._whole(target)
        return with_edit(data, found, old, new), found

    def _text(self, path: Path) -> str:
        return self._whole(path)[1].text

    def _whole(self, path: Path) -> tuple[bytes, Decoded]:
        """A text file, in the encoding in which it was last read."""
        name = self.relative(path)
        with pinned(self._existing(str(name))) as pin, pin.open("rb") as file:
            data = file.read(MAX_READ_BYTES + 1)
        if len(data) > MAX_READ_BYTES:
            raise ToolError(f"{name} is larger than the limit of {MAX_READ_BYTES >> 20} MB.")
        with contextlib.suppress(NotText):
            # A PDF can pass for text, but an edit would break its table of offsets.
            if not kinds.PDF.match(data):
                return data, read_text(data, _country(), self.encodings.recall(path, data))
        raise ToolError(f"{name} is not a text file, so it cannot be edited.")


def _refuse_unless_text(target: Path) -> None:
    """Text would destroy a document or an image, and a new one made of text would not open."""
    head = _head(target) if target.is_file() else b""
    if kinds.is_document(target.name, head) or kinds.is_image(head):
        harm = "would destroy" if head else "cannot make"
        raise ToolError(
            f"Plain text {harm} {target.name}, which is not a text file. Nothing was written:"
            " save to a name that ends in .md, .txt or .csv."
        )


def _head(real: Path) -> bytes:
    with pinned(real) as pin, pin.open("rb") as file:
        return file.read(kinds.HEAD_BYTES)


def _country() -> str:
    return country_of(current_call.get().question)


def _kept(old: Decoded) -> Result:
    return {} if old.encoding == "utf-8" else {"encoding": old.encoding}
