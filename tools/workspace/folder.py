"""The one folder that file and shell tools may touch. Everything here blocks."""

import contextlib
import functools
import hashlib
import itertools
import os
import re
import shutil
import sys
import uuid
from collections import deque
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import BinaryIO

from stepwell.errors import ToolError
from stepwell.scope import current_call, current_owner
from stepwell.settings import Settings
from stepwell.text import storable
from stepwell.tools.contract import Progress, Result, current_progress
from stepwell.tools.workspace.key_folders import REGISTER, reserve, reserved_in

# Windows ignores trailing dots and spaces, and reads what follows a colon as a stream's name.
KEY_FILE = re.compile(r"\.env(?!\.(example|sample|template)$)([. :].*)?", re.IGNORECASE)
UNFINISHED = ".stepwell-unfinished-"
MOST_COMPARED_NAMES = 2_000
DESCRIPTORS = Path("/proc/self/fd")


class Moved(ToolError):
    """A path no longer leads to where it did when it was checked."""


class Workspace:
    """The workspace of the running call."""

    def __init__(self, settings: Settings) -> None:
        if owner := current_owner.get():
            _claim_folder(settings, owner)
        self.root = settings.current_workspace().resolve()
        self.shared_root = settings.workspace.resolve()
        """The folder that holds every owner's workspace."""
        own = (settings.home, settings.mcp_config, Path(".env"), *_database_files(settings))
        self.own = [path.resolve() for path in own if path]
        """Stepwell's own data and keys, wherever they lie."""
        self.private = [path for path in self.own if path.is_relative_to(self.root)]
        # Letter case is ignored because macOS and Windows ignore it.
        self._folded = {str(path).casefold() for path in self.private}
        if not owner:
            self._folded |= {str(self.root / name).casefold() for name in settings.api_keys}
        self._reserved_in = functools.cache(reserved_in)
        if self.root in self.private:
            raise ToolError("The workspace is Stepwell's home: set STEPWELL_WORKSPACE elsewhere.")

    def locate(self, name: str) -> Path:
        """The real path that a name stands for, if it is one that tools may touch."""
        name = name.strip().replace("\\", "/")
        if storable(name) != name or re.search(r"[\x00-\x1f]", name) or len(name) > 1024:
            raise ToolError("A path holds at most 1024 characters, and no control characters.")
        # Checked before resolving, which on Windows would contact the host in //host/share.
        drive = PureWindowsPath(name).drive
        is_foreign = name.startswith("~/") or drive not in ("", self.root.drive)
        if is_foreign or not (path := self._real(name)).is_relative_to(self.root):
            raise ToolError(f"{name} is outside the workspace. Use a path such as notes.txt.")
        steps = [path, *path.parents][: len(path.parts) - len(self.root.parts)]
        if any(map(self.is_private, steps)) or self.is_private(Path(name).name):
            raise ToolError(
                f"{name} may hold keys, a key's files or Stepwell's own data,"
                " so tools cannot use it."
            )
        return path

    def target(self, name: str) -> Path:
        """Like `locate`, for a file that is about to be saved."""
        path = self.locate(name)
        if path == self.root or path.is_dir() or name.endswith("/"):
            raise ToolError(f"'{name}' is a folder. Give a file's name.")
        if blocker := next(filter(Path.is_file, path.parents), None):
            raise ToolError(f"{blocker.name} is a file, so nothing can be saved inside it.")
        return path

    def save(self, target: Path, source: BinaryIO) -> Result:
        """Make a new file, or overwrite one if the running call was approved."""
        try:
            store(target, source, overwrite=current_call.get().approved)
        except FileExistsError:
            name = self.relative(target)
            raise ToolError(f"{name} already exists, and overwriting it needs approval.") from None
        return self.saved(target)

    def add(self, name: str, source: BinaryIO) -> Path:
        """Save a user's file, as `name (2)` or so if a different one has its name."""
        first = PurePosixPath(name)
        for number in itertools.count(1):
            other = first.with_stem(f"{first.stem} ({number})") if number > 1 else first
            target = self.locate(str(other))
            if target.is_file() and _holds(target, source):
                break
            if not target.exists():
                source.seek(0)
                with contextlib.suppress(FileExistsError):
                    store(target, source, overwrite=False)
                    break
        return target

    def saved(self, target: Path) -> Result:
        self.note_written(target)
        return {"path": str(self.relative(target)), "saved_bytes": target.stat().st_size}

    def first_files(self) -> Iterator[Path]:
        """As many as can be compared with a name at no noticeable cost."""
        entries = itertools.islice(self.visible(self.root), MOST_COMPARED_NAMES)
        return (Path(real) for real, entry in entries if entry.is_file(follow_symlinks=False))

    def note_read(self, path: Path) -> None:
        """Have the file named among the answer's sources."""
        current_progress.get(Progress()).read.append(storable(str(self.relative(path))))

    def note_written(self, path: Path) -> None:
        current_progress.get(Progress()).written.append(storable(str(self.relative(path))))

    def relative(self, path: Path) -> PurePosixPath:
        return PurePosixPath(path.relative_to(self.root).as_posix())

    def is_private(self, path: Path | str) -> bool:
        folder, name = os.path.split(path)
        if KEY_FILE.fullmatch(name) or name.casefold() == REGISTER:
            return True
        is_reserved = bool(folder) and name.casefold() in self._reserved_in(folder)
        return is_reserved or str(path).casefold() in self._folded

    def walk(self, folder: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Everything under a folder, shallowest first. Links and private folders stay shut."""
        waiting = deque([folder])
        while waiting:
            folder = waiting.popleft()
            with (
                contextlib.suppress(FileNotFoundError, PermissionError, Moved),
                pinned(folder) as pin,
            ):
                for entry in sorted(os.scandir(pin), key=lambda entry: entry.name):
                    yield (path := f"{folder}{os.sep}{entry.name}"), entry
                    if entry.is_dir(follow_symlinks=False) and not self.is_private(path):
                        waiting.append(Path(path))

    def visible(self, folder: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Like `walk`, without what is private or half written."""
        for path, entry in self.walk(folder):
            if not (entry.name.startswith(UNFINISHED) or self.is_private(path)):
                yield path, entry

    def files(self) -> Iterator[tuple[Path, os.stat_result]]:
        """The regular files that tools may touch."""
        for path, entry in self.visible(self.root):
            if entry.is_file(follow_symlinks=False):
                with contextlib.suppress(FileNotFoundError):
                    yield Path(path), entry.stat(follow_symlinks=False)

    def _real(self, name: str) -> Path:
        # Twice, because `realpath` stops resolving at a loop of links, yet still applies "..".
        path = Path(os.path.realpath(self.root / name))
        if Path(os.path.realpath(path)) != path or path.is_symlink():
            raise ToolError(f"{name} leads through a loop of links.")
        return path


def _claim_folder(settings: Settings, owner: str) -> None:
    # A command with no key may have left the link, before the key was made.
    if settings.current_workspace().is_symlink():
        raise ToolError("This key's folder in the workspace is a link: make it a real folder.")
    # A workspace that cannot be written to can still be read.
    with contextlib.suppress(OSError):
        reserve(settings.workspace, owner)


def _database_files(settings: Settings) -> list[Path]:
    url = settings.database_url.get_secret_value() if settings.database_url else ""
    scheme, _, path = url.partition(":///")
    endings = ("", "-wal", "-shm") if scheme.lower() == "sqlite" else ()
    return [Path(path + ending).expanduser() for ending in endings]


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Report the system's errors without the server's own paths, which their text holds."""
    try:
        yield
    except PermissionError:
        raise ToolError(
            "The file cannot be used: permission denied. Change its permissions, or set"
            " STEPWELL_WORKSPACE to another folder."
        ) from None
    except OSError as error:
        raise ToolError(f"The file cannot be used: {error.strerror}.") from None
    except UnicodeEncodeError:
        raise ToolError("This system's locale cannot spell that file name.") from None


@contextlib.contextmanager
def pinned(real: Path) -> Iterator[Path]:
    """A name for a checked path that stays true if a running command swaps in a link.

    Only Linux has such names, and only there is a command kept from reaching outside by itself.
    """
    with contextlib.ExitStack() as stack:
        pin = real
        if sys.platform == "linux" and DESCRIPTORS.is_dir():
            stack.callback(os.close, descriptor := os.open(real, os.O_PATH))
            pin = DESCRIPTORS / str(descriptor)
            found = str(pin.readlink())
        else:
            found = os.path.realpath(real)
        # Some mounts ignore letter case, and another call may just have replaced the file.
        if found.casefold() not in (f"{real}{end}".casefold() for end in ("", " (deleted)")):
            raise Moved(f"{real.name} was moved or replaced by a link during the call.")
        yield pin


def store(path: Path, source: BinaryIO, *, overwrite: bool) -> None:
    """Write a file whole or not at all. Raises `FileExistsError` rather than overwrite unasked."""
    for missing in reversed([folder for folder in path.parents if not folder.exists()]):
        with pinned(missing.parent) as folder:
            (folder / missing.name).mkdir(exist_ok=True)
    with pinned(path.parent) as folder:
        _write(folder / path.name, source, overwrite)
        _sync_folder(folder)


def _holds(path: Path, source: BinaryIO) -> bool:
    with pinned(path) as pin, pin.open("rb") as file:
        return file.seek(0, os.SEEK_END) == source.seek(0, os.SEEK_END) and (
            _digest(file) == _digest(source)
        )


def _digest(file: BinaryIO) -> bytes:
    file.seek(0)
    digest = hashlib.sha256()
    while chunk := file.read(2**20):
        digest.update(chunk)
    return digest.digest()


def _write(path: Path, source: BinaryIO, overwrite: bool) -> None:
    draft = path.with_name(UNFINISHED + uuid.uuid4().hex)
    try:
        with draft.open("xb") as file:
            if sys.platform != "win32" and path.exists():
                os.fchmod(file.fileno(), path.stat().st_mode & 0o777)
            shutil.copyfileobj(source, file)
            file.flush()
            os.fsync(file.fileno())
        if overwrite:
            draft.replace(path)
        else:
            _publish_new(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _publish_new(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path, follow_symlinks=False)
    except (OSError, NotImplementedError):
        # Either the name is taken, and this fails too, or the file system has no hard links.
        path.touch(exist_ok=False)
        draft.replace(path)


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
