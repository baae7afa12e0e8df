"""Keeping enough of a disk free that a SQLite database can always be made smaller.

A commit goes to the log, and later from there into the file. Were there no room for that second
copy, the log could never be emptied and nothing more could be written, not even a deletion.
"""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import IO

PAGE_BYTES = 4096
RESERVE_BYTES = 6 * 2**20
"""Held against other programs: more than the log holds before SQLite copies it into the file."""

WORKING_BYTES = 4 * 2**20
"""A server with less room than this is not ready."""

_TIGHT_BYTES = 64 * 2**20
_MARGIN_BYTES = 2**20
_PAGES_BETWEEN_LOOKS = 64


class Disk:
    """Each `pages` is the size of the database, including what is still in its log."""

    def __init__(self, path: Path, *, keeps_reserve: bool) -> None:
        self._path = path
        self._keeps_reserve = keeps_reserve
        self._reserve: IO[bytes] | None = None
        self._is_spent = False
        self._admitted = 0

    def _room(self, pages: int) -> int:
        """The bytes that will be free once the log is in the file."""
        size = pages * PAGE_BYTES
        try:
            owed = max(0, size - self._path.stat().st_size)
            return min(shutil.disk_usage(self._path.parent).free - owed, _largest_file() - size)
        except FileNotFoundError:
            return sys.maxsize

    def admits(self, pages: int) -> bool:
        """Whether a commit may leave the database at this size."""
        if self._is_spent and not self.take_reserve(pages):
            return False
        if pages >= self._admitted + _PAGES_BETWEEN_LOOKS:
            if self._room(pages) < _MARGIN_BYTES:
                return False
            self._admitted = pages
        self._admitted = min(self._admitted, pages)
        return True

    def is_tight(self, pages: int) -> bool:
        return self._is_spent or self._room(pages) < _TIGHT_BYTES

    def is_ready(self, pages: int, free_pages: int) -> bool:
        if self._is_spent and not self.take_reserve(pages):
            return False
        return self._room(pages) + free_pages * PAGE_BYTES >= WORKING_BYTES

    def take_reserve(self, pages: int) -> bool:
        """The reserve is a file with no name, so it goes with the process and into no backup."""
        if self._keeps_reserve and self._reserve is None:
            self._is_spent = True
            if self._room(pages) < RESERVE_BYTES + _MARGIN_BYTES:
                return False
            try:
                self._reserve = tempfile.TemporaryFile(dir=self._path.parent, buffering=0)  # noqa: SIM115
                for _ in range(0, RESERVE_BYTES, 2**16):
                    self._reserve.write(bytes(2**16))
            except OSError:
                self.release_reserve()
                return False
        self._is_spent = False
        return True

    def release_reserve(self) -> None:
        self._is_spent = True
        if self._reserve:
            self._reserve.close()
            self._reserve = None


def _largest_file() -> int:
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit
