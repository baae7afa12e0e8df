"""How a route reaches the engine, and learns whose request it is."""

import asyncio
import contextlib
import contextvars
from collections.abc import AsyncIterator, Callable
from typing import Annotated, NamedTuple

from fastapi import Depends, HTTPException, Request

from stepwell.api.http.guard import OWNER
from stepwell.runs.access.gate import Who, act_for
from stepwell.runs.engine import Engine


class EngineHolder:
    """Opens the engine at start-up or, in a mounted app that has none, at the first request."""

    def __init__(self, make_engine: Callable[[], Engine]) -> None:
        self._make_engine = make_engine
        self._opened: asyncio.Future[Engine] | None = None
        self._task: asyncio.Task[None] | None = None

    async def get(self) -> Engine:
        """The open engine. If it fails to open, the next call tries again."""
        if self._opened is None:
            self._opened = asyncio.get_running_loop().create_future()
            # An empty context keeps the first request's variables out of everyone's runs.
            holding = self._hold(self._opened)
            self._task = asyncio.create_task(holding, context=contextvars.Context())
        return await asyncio.shield(self._opened)

    @contextlib.asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Keep the engine open for the block, and drain it afterwards."""
        await self.get()
        try:
            yield
        finally:
            if task := self._task:
                task.cancel()
                await asyncio.wait([task])

    async def _hold(self, opened: asyncio.Future[Engine]) -> None:
        # An event loop cancels its tasks as it ends, which closes the engine with no lifespan too.
        try:
            async with self._make_engine() as engine:
                opened.set_result(engine)
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.Future()
        except Exception as error:
            if opened.done():
                raise
            opened.set_exception(error)
        finally:
            opened.cancel()
            self._opened = self._task = None


class Access(NamedTuple):
    """The engine, and the caller. Each of the engine's operations asks the gate about them."""

    engine: Engine
    owner: Who


async def engine_of(request: Request) -> Engine:
    """The engine of the app that took the request."""
    holder: EngineHolder = request.app.state.engine
    return await holder.get()


async def access_of(request: Request) -> Access:
    """What a route needs to act for its caller. A path that is open to strangers has none."""
    if (who := request.scope[OWNER]) is None:
        raise HTTPException(401, "This route needs to know who is calling.")
    act_for(who)
    return Access(await engine_of(request), who)


Caller = Annotated[Access, Depends(access_of)]
