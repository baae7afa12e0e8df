"""Connections belong to the event loop that opened them, and a graph may be run from several."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Generic, TypeVar

Client = TypeVar("Client", bound=AbstractAsyncContextManager[object])


class PerLoop(Generic[Client]):
    """One client for each loop, made on first use and closed when the loop shuts down."""

    def __init__(self, make: Callable[[], Awaitable[Client]]) -> None:
        self._make = make
        self._open: dict[asyncio.AbstractEventLoop, tuple[Client, AsyncGenerator[None]]] = {}

    async def get(self) -> Client:
        loop = asyncio.get_running_loop()
        if loop not in self._open:
            client = await self._make()
            if loop not in self._open:
                self._open[loop] = (client, keeper := self._keep(client, loop))
                await anext(keeper)
        return self._open[loop][0]

    async def _keep(self, client: Client, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None]:
        """A loop has no shutdown hook, but it does close the generators still suspended in it."""
        try:
            async with client:
                yield
        finally:
            del self._open[loop]
