"""Parsed files, kept on disk so that the next page, search or process need not parse them again.

An entry is three lines: its label, the squeezed text, and the document. All blocks.
"""

import contextlib
import hashlib
import time
import uuid
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import orjson

from stepwell import __version__
from stepwell.errors import ToolError
from stepwell.settings import Settings
from stepwell.tools.workspace.child import Children, Stopped
from stepwell.tools.workspace.documents.document import (
    MAX_FILE_BYTES,
    MAX_MEMORY_BYTES,
    MAX_SECONDS,
    Document,
    Unreadable,
)
from stepwell.tools.workspace.documents.images import read_image
from stepwell.tools.workspace.encodings import Encodings
from stepwell.tools.workspace.folder import pinned

MAX_SHELF_BYTES = 512 * 2**20
KEPT_SECONDS = 7 * 86_400
# Some file systems round times to this, so a second change within it leaves the same stamp.
CLOCK_SECONDS = 2

_children = Children(MAX_MEMORY_BYTES)


@dataclass(frozen=True)
class Label:
    version: str
    stamp: str
    digest: str
    reading: str
    """The country and the encoding that a guess went by, where there was one."""
    fault: str = ""
    gaps: str = ""
    is_late: bool = False


@dataclass(frozen=True)
class Entry:
    label: Label
    squeezed: bytes = b""
    stored: bytes = b""

    def document(self) -> Document:
        if self.label.fault:
            raise Unreadable(self.label.fault)
        return Document(**orjson.loads(self.stored))


class Shelf:
    """One workspace's entries."""

    def __init__(self, settings: Settings, workspace: Path) -> None:
        self._folder = settings.home / "documents" / _digest(bytes(workspace))
        self._encodings = Encodings(settings.home)
        self._seconds = min(MAX_SECONDS, settings.tool_timeout_seconds / 2)
        self._has_grown = False

    def read(self, real: Path, country: str, encoding: str) -> Document:
        """Raises `Unreadable`."""
        entry = self.entry(real, country, encoding, is_patient=True)
        self.tidy()
        return entry.document()

    def read_download(self, data: bytes) -> Document:
        """A PDF that is no file of the workspace. Raises `Unreadable`."""
        name = _digest(data)
        if not (entry := self._load(name)) or entry.label.is_late:
            entry = self._parse("download.pdf", data, Label(__version__, "", name, ""), "", "")
            self._store(name, entry)
            self.tidy()
        return entry.document()

    def look_at(self, real: Path) -> dict[str, object]:
        """An image, made small enough for a model. Raises `Unreadable`."""
        with pinned(real) as file:
            data = _contents(file)
        try:
            return _children.run(self._seconds, read_image, data)
        except Stopped as error:
            raise Unreadable(str(error)) from None

    def entry(
        self, real: Path, country: str, encoding: str = "", *, is_patient: bool = False
    ) -> Entry:
        """A patient caller tries again where the last try ran out of time."""
        entry, reading = self._load(name := _digest(bytes(real))), f"{country}/{encoding}"
        if entry and (entry.label.is_late and is_patient):
            entry = None
        if entry and (entry.label.reading not in ("", reading) or (encoding and entry.label.fault)):
            entry = None
        with pinned(real) as file:
            status = file.stat()
            stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            if entry and entry.label.stamp == stamp:
                return entry
            is_settled = abs(time.time() - max(status.st_mtime, status.st_ctime)) > CLOCK_SECONDS
            data = _contents(file)
        label = Label(__version__, stamp if is_settled else "", _digest(data), reading)
        if not entry or entry.label.digest != label.digest:
            recalled = encoding or self._encodings.recall(real, data)
            entry = self._parse(real.name, data, label, country, recalled)
        elif is_settled:
            entry = replace(entry, label=replace(entry.label, stamp=stamp))
        else:
            return entry
        self._store(name, entry)
        return entry

    def forget(self, real: Path) -> None:
        with contextlib.suppress(OSError):
            (self._folder / _digest(bytes(real))).unlink()

    def keep_only(self, files: Collection[Path]) -> None:
        """So that the text of a deleted file does not stay behind."""
        names = {_digest(bytes(real)) for real in files}
        with contextlib.suppress(OSError):
            for entry in self._folder.iterdir():
                if entry.name not in names:
                    entry.unlink()

    def tidy(self) -> None:
        """Drop the oldest entries of this workspace beyond its limits."""
        with contextlib.suppress(OSError):
            found = [(e.stat(), e) for e in self._folder.iterdir()] if self._has_grown else []
            room, oldest = MAX_SHELF_BYTES, time.time() - KEPT_SECONDS
            for status, path in sorted(found, key=lambda each: -each[0].st_mtime):
                if (room := room - status.st_size) < 0 or status.st_mtime < oldest:
                    path.unlink()

    def _parse(self, name: str, data: bytes, label: Label, country: str, encoding: str) -> Entry:
        from stepwell.tools.workspace.documents.parsing import parse_for_search

        try:
            document, squeezed = _children.run(
                self._seconds, parse_for_search, name, data, country, encoding
            )
        except ToolError as error:
            # A child can also be stopped by a crowded machine, which is no fault of the file.
            is_late = isinstance(error, Stopped)
            reading = label.reading if encoding else ""
            return Entry(replace(label, reading=reading, fault=str(error), is_late=is_late))
        is_guess = document.kind == "text" and (document.note or encoding)
        label = replace(label, reading=label.reading if is_guess else "", gaps=document.gaps)
        return Entry(label, squeezed, orjson.dumps(document))

    def _load(self, name: str) -> Entry | None:
        with contextlib.suppress(OSError, ValueError, TypeError):
            head, squeezed, stored, _ = (self._folder / name).read_bytes().split(b"\n")
            if (label := Label(**orjson.loads(head))).version == __version__:
                return Entry(label, squeezed, stored)
        return None

    def _store(self, name: str, entry: Entry) -> None:
        """The last line's end shows that a crash did not cut the entry short."""
        self._has_grown = True
        with contextlib.suppress(OSError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            draft = self._folder / uuid.uuid4().hex
            draft.write_bytes(
                b"\n".join([orjson.dumps(entry.label), entry.squeezed, entry.stored, b""])
            )
            draft.replace(self._folder / name)


def _contents(file: Path) -> bytes:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise Unreadable(f"is larger than the limit of {MAX_FILE_BYTES >> 20} MB.")
    return file.read_bytes()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
