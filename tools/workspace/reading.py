"""Reading, searching and listing the workspace's files. Everything here blocks."""

import re
from itertools import islice
from pathlib import Path

from stepwell.errors import ToolError
from stepwell.scope import current_call
from stepwell.settings import Settings
from stepwell.text import NotText, read_text, storable
from stepwell.tools.contract import Args, Effect, Impact, Result
from stepwell.tools.shapes import page_of, size_of
from stepwell.tools.workspace.documents import kinds
from stepwell.tools.workspace.documents.document import Unreadable
from stepwell.tools.workspace.documents.pages import PREVIEW_CHARS, page_of_document
from stepwell.tools.workspace.documents.search import FileSearch
from stepwell.tools.workspace.documents.shelf import Shelf
from stepwell.tools.workspace.encodings import Encodings, country_of
from stepwell.tools.workspace.folder import Workspace, pinned
from stepwell.tools.workspace.tables.preview import shape_of

MAX_READ_BYTES = 20 * 2**20


class FileReader(Workspace):
    """Made anew for each call, since each key's owner has a workspace of their own."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.settings = settings
        self.shelf = Shelf(settings, self.root)
        self.result_chars = settings.tool_result_chars
        self.encodings = Encodings(settings.home)

    def read(self, path: str, offset: int = 0, encoding: str | None = None) -> Result:
        real, encoding = self._existing(path), (encoding or "").strip()
        facts: Result = {"path": str(self.relative(real))}
        head = head_of(real)
        try:
            if kinds.is_image(head):
                result = facts | self.shelf.look_at(real)
            elif kinds.is_document(real.name, head):
                document = self.shelf.read(real, asker_country(), encoding)
                result = page_of_document(document, offset, facts, self.result_chars)
            else:
                result = self._read_text(real, offset, encoding, facts)
        except (NotText, Unreadable) as error:
            raise ToolError(f"{path} {str(error).rstrip('.')}.") from None
        self.note_read(real)
        return result

    def search(self, query: str, path: str = ".") -> Result:
        country = asker_country() or country_of(query)
        return FileSearch(self.settings, self, country).run(query, path)

    def browse(self, path: str = ".") -> Result:
        folder = self.locate(path)
        if folder != self.root and not folder.is_dir():
            raise ToolError(f"There is no folder named {path}.")
        names: list[str] = []
        room = self.result_chars - 100
        for real, entry in self.visible(folder):
            ending = "/" if entry.is_dir(follow_symlinks=False) else ""
            name = storable(f"{self.relative(Path(real))}{ending}")
            if (room := room - size_of(name) - 2) < 0:
                return {"cut": True, "files": names}
            names.append(name)
        return {"files": names}

    def files_meant_in(self, question: str) -> str:
        """Those that it names, perhaps without their folder or their ending."""
        text = question.casefold()
        paths = (self.relative(path) for path in self.first_files() if len(path.stem) > 1)
        meant = (p for p in paths if re.search(_as_word(p.stem.casefold()), text))
        names = ", ".join(storable(str(path)) for path in islice(meant, 3))
        return f"These files exist: {names}" if names else ""

    def judge_read(self, args: Args) -> Impact:
        return Impact(Effect.READS, (self.relative(self.locate(args.get("path", "."))),))

    def _read_text(self, real: Path, offset: int, encoding: str, facts: Result) -> Result:
        has_text = real.stat().st_size <= MAX_READ_BYTES and real.suffix.lower() != ".parquet"
        shape = {} if offset else shape_of(self.settings, real, encoding, has_text=has_text)
        if shape and not has_text:
            return facts | shape
        data = self._bytes(real)
        if encoding:
            self.shelf.forget(real)
        encoding = encoding or (self.encodings.recall(real, data) if offset else "")
        found = read_text(data, asker_country(), encoding)
        self.encodings.remember(real, data, found)
        if found.note or (found.encoding != "utf-8" and not found.mark):
            facts["encoding"] = found.encoding
        if found.note:
            facts["note"] = f"{found.note}. If it is garbled, read it again with another encoding."
        text = found.text.replace("\r\n", "\n").replace("\r", "\n")
        chars = size_of(facts | shape) + PREVIEW_CHARS if shape else self.result_chars
        return page_of(text, offset, facts | shape, min(chars, self.result_chars))

    def _bytes(self, real: Path) -> bytes:
        with pinned(real) as file:
            if file.stat().st_size > MAX_READ_BYTES:
                limit = f"the limit of {MAX_READ_BYTES >> 20} MB"
                raise ToolError(f"{self.relative(real)} is larger than {limit}.")
            return file.read_bytes()

    def _existing(self, name: str) -> Path:
        # `is_file` also keeps out a pipe or a device, which could block a thread for ever.
        if (path := self.locate(name)).is_file():
            return path
        if path.is_dir():
            raise ToolError(f"{name} is a folder.")
        raise ToolError(f"There is no file named {name}.{self._namesakes(path)}")

    def _namesakes(self, missing: Path) -> str:
        """Files that differ from it in folder, letter case or ending."""
        alike = (p for p in self.first_files() if p.stem.casefold() == missing.stem.casefold())
        names = ", ".join(storable(str(self.relative(path))) for path in islice(alike, 3))
        return f" These have a like name: {names}" if names else ""


def _as_word(text: str) -> str:
    return f"(?<![a-z0-9]){re.escape(text)}(?![a-z0-9])"


def head_of(real: Path) -> bytes:
    with pinned(real) as pin, pin.open("rb") as file:
        return file.read(kinds.HEAD_BYTES)


def asker_country() -> str:
    return country_of(current_call.get().question)
