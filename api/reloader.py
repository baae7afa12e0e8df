"""Runs the server in a child process, and starts it anew when the project's code changes.

This process keeps the socket, so the port stays and a request waits while the child is replaced.
"""

import contextlib
import multiprocessing
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

from watchfiles import Change, DefaultFilter, watch

from stepwell.environment import OWN_FILE
from stepwell.runs.catalog import parse_config
from stepwell.settings import load_settings

Server = Callable[[Callable[[], None]], None]
"""Serves until the function that it is given returns. It is pickled, to be sent to the child."""

STOP_SECONDS = 10
"""How long a child may take to stop. Then it is killed, and its runs resume as after a crash."""


class Sources(DefaultFilter):
    """A project's Python files, its config and its variables. Not what its runs write."""

    def __init__(self, config: Path | None) -> None:
        super().__init__(ignore_dirs=[*self.ignore_dirs, "site-packages"])
        self._named = {OWN_FILE.resolve()}
        self._workspace = load_settings().workspace.resolve()
        self.folders = [config.absolute().parent.resolve() if config else Path.cwd().resolve()]
        if config:
            sections, folder = parse_config(config), self.folders[0]
            env, dependencies = sections.get("env"), sections.get("dependencies") or []
            listed = dependencies if isinstance(dependencies, list) else []
            self._named |= {config.resolve(), (folder / str(env)).resolve()}
            self.folders += [(folder / str(name)).resolve() for name in listed]

    def places(self) -> list[Path]:
        """What to watch."""
        inner = self.folders[0]
        outer = [p for p in (*self.folders, *self._named) if not p.is_relative_to(inner)]
        return [inner, *filter(Path.exists, outer)]

    def __call__(self, change: Change, path: str) -> bool:
        file = Path(path)
        if file in self._named:
            return True
        is_written = self._workspace not in self.folders and file.is_relative_to(self._workspace)
        return file.suffix == ".py" and not is_written and super().__call__(change, path)


def keep_reloading(server: Server, config: Path | None, tell: Callable[[str], None]) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    sources = Sources(config)
    ending = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: ending.set())
    # The first, empty, batch says that the watch has begun, so no later edit can be missed.
    batches = watch(
        *sources.places(),
        watch_filter=sources,
        stop_event=ending,
        rust_timeout=100,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    next(batches, None)
    while not ending.is_set():
        stop = _start(server)
        try:
            if changes := next(filter(None, batches), None):
                tell(f"{min(path for _, path in changes)} changed: reloading.")
        finally:
            stop()


def _start(server: Server) -> Callable[[], None]:
    context = multiprocessing.get_context("spawn")
    theirs, ours = context.Pipe(duplex=False)
    child = context.Process(target=_serve_while_open, args=(server, theirs))
    child.start()
    theirs.close()

    def stop() -> None:
        ours.close()
        child.join(STOP_SECONDS)
        child.kill()
        child.join()

    return stop


def _serve_while_open(server: Server, pipe: Connection) -> None:
    """The pipe also closes if the parent is killed, so no child is left behind."""

    def wait() -> None:
        with contextlib.suppress(EOFError, OSError):
            pipe.recv()

    with contextlib.suppress(KeyboardInterrupt):
        server(wait)
