"""What a sandboxed command may take: memory, processes and disk. Everything here blocks.

The kernel's limits hold for each process and file alone, and root is free of some. So they only
stop one sudden leap, and a watcher adds up what the whole command has taken.
"""

import contextlib
import os
import platform
import re
import time
from collections.abc import Callable, Iterable

import psutil

from stepwell.settings import Settings, variable_name
from stepwell.tools.workspace.folder import Workspace

MB = 2**20
RESERVE_BYTES = 256 * MB
"""Left free on the disk, which the database may share."""
ENTRY_BYTES = 4096
"""What an empty file counts as."""
THREADS_PER_PROCESS = 8


class Allowance:
    """One command's limits."""

    def __init__(self, settings: Settings, workspace: Workspace) -> None:
        self._settings, self._workspace = settings, workspace
        self._started_ns = time.time_ns()
        self._free_bytes, self._free_entries = self._free()
        spare = max(self._free_bytes - RESERVE_BYTES, MB)
        self._disk_bytes = min(settings.shell_disk_mb * MB, spare)
        self._memory_bytes = settings.shell_memory_mb * MB
        self._threads = settings.shell_processes * THREADS_PER_PROCESS

    def preamble(self) -> list[str]:
        """What goes before the command, inside the sandbox."""
        steps = [
            # This one counts memory that is only reserved.
            f"ulimit -d {(2 * self._memory_bytes + 256 * MB) // 1024}",
            f"ulimit -f {self._disk_bytes // 512}",
            "ulimit -c 0",
            "echo 1000 >/proc/self/oom_score_adj",
        ]
        # Earlier kernels count the user's processes outside the sandbox too.
        if [*map(int, re.findall(r"\d+", platform.release())[:2])] >= [5, 14]:
            steps.append(f"ulimit -u {2 * self._threads} || ulimit -p {2 * self._threads}")
        return ["/bin/sh", "-c", f'{{ {"; ".join(steps)}; }} 2>/dev/null; exec nice "$@"', "sh"]

    def excess(self, pid: int | None) -> str:
        """Which limit the process and its descendants have passed, if any."""
        tree: list[psutil.Process] = []
        with contextlib.suppress(psutil.Error):
            tree = psutil.Process(pid).children(recursive=True) if pid else []
        most = self._settings.shell_processes
        if len(tree) > most or _total(tree, psutil.Process.num_threads) > self._threads:
            return _passed(f"{most} processes or {self._threads} threads", "shell_processes")
        # The quick figure counts shared pages again for each process.
        for measure in (lambda p: p.memory_info().rss, lambda p: p.memory_full_info().pss):
            if _total(tree, measure) <= self._memory_bytes:
                return self._disk_excess(tree)
        return _passed(f"{self._memory_bytes // MB} MB of memory", "shell_memory_mb")

    def _disk_excess(self, tree: list[psutil.Process]) -> str:
        free_bytes, free_entries = self._free()
        taken = self._free_bytes - free_bytes + (self._free_entries - free_entries) * ENTRY_BYTES
        # Others write to this disk too. Only the counters show an open file that was deleted.
        if taken < self._disk_bytes or self._disk_bytes > max(
            self._written_bytes(), _total(tree, lambda p: p.io_counters().write_bytes)
        ):
            return ""
        if self._disk_bytes < self._settings.shell_disk_mb * MB:
            return f"The disk is nearly full: a command must leave {RESERVE_BYTES // MB} MB free."
        return _passed(f"{self._disk_bytes // MB} MB of new files", "shell_disk_mb")

    def _free(self) -> tuple[int, int]:
        disk = os.statvfs(self._workspace.root)
        return disk.f_bavail * disk.f_frsize, disk.f_favail

    def _written_bytes(self) -> int:
        total = 0
        for _, entry in self._workspace.walk(self._workspace.root):
            with contextlib.suppress(OSError):
                if (facts := entry.stat(follow_symlinks=False)).st_ctime_ns >= self._started_ns:
                    total += max(facts.st_blocks * 512, ENTRY_BYTES)
        return total


def _total(tree: Iterable[psutil.Process], measure: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in tree:
        # Some kernels keep no input and output counters.
        with contextlib.suppress(psutil.Error, AttributeError):
            total += measure(process)
    return total


def _passed(limit: str, setting: str) -> str:
    return f"The command reached the limit of {limit}, which {variable_name(setting)} raises."
