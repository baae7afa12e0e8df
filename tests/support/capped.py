"""A real server under a cap on its memory, and a measure of how far that grows. Linux only."""

import contextlib
import resource
import threading
from types import SimpleNamespace

import psutil

from tests.support.server import ServerProcess

CAP_BYTES = 2 * 2**30


class CappedServer(ServerProcess):
    """Each of its processes fails with `MemoryError` beyond `cap_bytes`."""

    cap_bytes = CAP_BYTES

    def start(self):
        super().start()
        for process in self.processes():
            process.rlimit(resource.RLIMIT_DATA, (self.cap_bytes, self.cap_bytes))
        return self

    def processes(self):
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    @contextlib.contextmanager
    def growth(self):
        """Yields an object whose `megabytes` is the most that the server has grown in the block."""
        processes, over = self.processes(), threading.Event()

        def resident():
            return sum(process.memory_info().rss for process in processes) / 1e6

        def watch():
            while not over.wait(0.005):
                with contextlib.suppress(psutil.Error):
                    seen.megabytes = max(seen.megabytes, resident() - before)

        before, seen = resident(), SimpleNamespace(megabytes=0.0)
        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield seen
        finally:
            over.set()
            watcher.join()
