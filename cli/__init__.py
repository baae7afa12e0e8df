"""The command line: commands and terminal output, with no run logic."""

import atexit
import gc
import os
import sys
import threading

_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_THREAD_GRACE_SECONDS = 1


def main() -> None:
    """Run the `stepwell` command and exit with its code."""
    # Imports are most of a command's time, and make many objects but next to no garbage.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Or httpx would load its own command line, with Rich and Pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    try:
        # Imported here because `app` imports every module of this package.
        from stepwell.cli.app import run

        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = _INTERRUPTED
    gc.freeze()
    # A thread cannot be cancelled, so a hung tool or an abandoned download would hold up the exit.
    # Python waits for threads before it calls exit handlers, which then get all the time they need.
    deadline = threading.Timer(_THREAD_GRACE_SECONDS, os._exit, [code])
    deadline.daemon = True
    deadline.start()
    atexit.register(deadline.cancel)
    sys.exit(code)
