"""The processes that have a SQLite file open. Each holds a lock, in a folder beside it.

The system frees a lock the moment its process dies, however it dies.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from stepwell.runs.storage.sqlite.connection import LOCK_WAIT_SECONDS


@contextmanager
def membership(folder: Path, name: str) -> Iterator[None]:
    folder.mkdir(exist_ok=True)
    lock = FileLock(folder / name, thread_local=False)
    lock.acquire(LOCK_WAIT_SECONDS)
    try:
        yield
    finally:
        _discard(lock)


def living_members(folder: Path, own_name: str) -> set[str]:
    others = (path for path in folder.iterdir() if path.name != own_name)
    return {own_name, *(path.name for path in others if _is_held(path))}


def _is_held(path: Path) -> bool:
    lock = FileLock(path, thread_local=False)
    try:
        # A file that is new may belong to a process that is about to lock it.
        old = time.time() - path.stat().st_mtime > LOCK_WAIT_SECONDS
        lock.acquire(blocking=False)
    except FileNotFoundError:
        return False
    except Timeout:
        return True
    if old:
        _discard(lock)
    else:
        lock.release()
    return False


def _discard(lock: FileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
