"""Writing, editing and copying the workspace's files. Everything here blocks."""

import contextlib
import filecmp
import io
from collections.abc import Callable
from pathlib import Path

from stepwell.errors import ToolError, phrase
from stepwell.scope import current_call
from stepwell.text import Decoded, NotText, read_text
from stepwell.tools.contract import Args, Effect, Impact, Result, overwriting
from stepwell.tools.workspace.documents import kinds
from stepwell.tools.workspace.editing import diff_of, with_edit
from stepwell.tools.workspace.encodings import encode_like
from stepwell.tools.workspace.folder import pinned
from stepwell.tools.workspace.reading import MAX_READ_BYTES, FileReader, asker_country, head_of

NEW_FILE = Decoded("", "utf-8")


class FileWriter(FileReader):
    """`judge_…` says what a call would do, and `find_…` whether a crashed one did it."""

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

    def judge_write(self, args: Args) -> Impact:
        return self._impact(self._text_target(args["path"]), lambda: str(args["content"]))

    def judge_edit(self, args: Args) -> Impact:
        target = self._existing(args["path"])
        data, found = self._edited(target, args["old"], args["new"])
        after = data[len(found.mark) :].decode(found.encoding, "replace")
        diff, name = self.settings.redact(diff_of(found.text, after)), self.relative(target)
        warning = phrase("edits", "This edits {name}.", name=name)
        return Impact(Effect.CHANGES, (name,), warning, diff=diff)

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
            return read_text(data, asker_country(), self.encodings.recall(path, data))
        except NotText:
            return NEW_FILE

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
            diff = self.settings.redact(diff_of(self._text(target), new_text()))
        return Impact(Effect.CHANGES, paths, overwriting(paths[0]), diff=diff)

    def _edited(self, target: Path, old: str, new: str) -> tuple[bytes, Decoded]:
        data, found = self._whole(target)
        return with_edit(data, found, old, new), found

    def _text(self, path: Path) -> str:
        return self._whole(path)[1].text

    def _whole(self, path: Path) -> tuple[bytes, Decoded]:
        """A text file, in the encoding in which it was last read."""
        name = self.relative(path)
        data = self._bytes(self._existing(str(name)))
        with contextlib.suppress(NotText):
            # A PDF can pass for text, but an edit would break its table of offsets.
            if not kinds.PDF.match(data):
                return data, read_text(data, asker_country(), self.encodings.recall(path, data))
        raise ToolError(f"{name} is not a text file, so it cannot be edited.")


def _refuse_unless_text(target: Path) -> None:
    """Text would destroy a document or an image, and a new one made of text would not open."""
    head = head_of(target) if target.is_file() else b""
    is_named_binary = kinds.BINARY_ENDING.fullmatch(target.suffix)
    if is_named_binary or kinds.is_document(target.name, head) or kinds.is_image(head):
        harm = "would destroy" if head else "cannot make"
        raise ToolError(
            f"Plain text {harm} {target.name}, which is not a text file. Nothing was written:"
            " save to a name that ends in .md, .txt or .csv."
        )


def _kept(old: Decoded) -> Result:
    return {} if old.encoding == "utf-8" else {"encoding": old.encoding}
