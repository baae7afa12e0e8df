"""The event loop of a command that talks to a person."""

import asyncio
import logging
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

terminated = threading.Event()
"""SIGTERM stops the work as Ctrl-C does, but the command must then end."""


def _terminate(*_: object) -> None:
    terminated.set()
    signal.raise_signal(signal.SIGINT)


@contextmanager
def open_runner() -> Iterator[asyncio.Runner]:
    """Yield a runner. Prompts go between its runs, where Ctrl-C interrupts them at once."""
    # What fails is told in one sentence. With no handler, logging would print its traceback too.
    logging.basicConfig(handlers=[logging.NullHandler()])
    on_term = signal.getsignal(signal.SIGTERM)
    # A script's background job ignores SIGINT, and must not come to ignore SIGTERM with it.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGTERM, _terminate)
    with asyncio.Runner() as runner:
        try:
            yield runner
        finally:
            signal.signal(signal.SIGTERM, on_term)
            # Closing waits for the default executor, whose threads may never end.
            runner.get_loop().set_default_executor(ThreadPoolExecutor())
