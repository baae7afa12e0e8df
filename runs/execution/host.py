"""The web app that an engine lives in, as far as its runs need to know it."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar


class Host:
    def __init__(self) -> None:
        self.is_ready = asyncio.Event()
        """No run starts while this is clear: a graph may need what a lifespan sets up."""

        self.is_ready.set()
        self.workers: Callable[[], list[int]] | None = None
        """Gives the process ids of the workers behind the port, if there are several."""


current_host: ContextVar[Host | None] = ContextVar("current_host", default=None)
"""The app that `get_client()` calls when it is given no URL."""
