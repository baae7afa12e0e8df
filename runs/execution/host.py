"""The web app that an engine lives in, as far as its runs need to know it."""

import asyncio
from contextvars import ContextVar
from typing import Protocol


class Crew(Protocol):
    """The workers behind one port."""

    def processes(self) -> list[int]:
        """Their process ids."""

    def succeed(self, name: str) -> str:
        """Record this worker's name, and return that of the dead one that it replaces, or ""."""


class Host:
    def __init__(self) -> None:
        self.is_ready = asyncio.Event()
        """No run starts while this is clear: a graph may need what a lifespan sets up."""

        self.is_ready.set()
        self.crew: Crew | None = None


current_host: ContextVar[Host | None] = ContextVar("current_host", default=None)
"""The app that `get_client()` calls when it is given no URL."""
