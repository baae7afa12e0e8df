"""`get_client()` and `get_sync_client()` with no URL, which call the server that they run in."""

import asyncio
import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

import httpx
from starlette.types import ASGIApp, Receive, Scope, Send

from stepwell.api.hosting.exchange import LocalTransport
from stepwell.api.http.guard import OWNER
from stepwell.runs.access.gate import PROJECT_CODE, Who, act_for, current_caller
from stepwell.runs.execution.host import Host, current_host

IN_PROCESS = "stepwell.in_process"
"""Marks the ASGI scope of such a call. Nothing that is sent over a socket can set it."""

_TIMEOUT = httpx.Timeout(300, connect=5)


class AppHost(Host):
    """The app that the project's code reaches. A process may hold several."""

    latest: "AppHost | None" = None
    """For code that runs outside any run or request, such as a thread of its own."""

    loop: asyncio.AbstractEventLoop

    def __init__(self, app: ASGIApp, *, has_users: bool) -> None:
        super().__init__()
        self._app = app
        self.has_users = has_users

    def enter(self) -> None:
        """Call this on the app's event loop, before a lifespan or a request reaches its code."""
        act_for(PROJECT_CODE if self.has_users else "")
        self.loop = asyncio.get_running_loop()
        AppHost.latest = self
        current_host.set(self)

    async def answer(self, caller: Who, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].endswith(("/wait", "/join", "/stream")):
            # A lifespan that waits for a run would otherwise wait for itself.
            self.is_ready.set()
        await self._app({**scope, OWNER: caller, IN_PROCESS: True}, receive, send)


def _target() -> tuple[ASGIApp, asyncio.AbstractEventLoop]:
    host = current_host.get() or AppHost.latest
    if not isinstance(host, AppHost) or host.loop.is_closed():
        raise httpx.ConnectError("The server is not running yet: call it from a node or a route.")
    caller = current_caller.get()
    if caller is None and host.has_users:
        # It may be a user's run that started the thread, so it must not reach everyone's data.
        raise RuntimeError(
            "This thread does not know for whom it calls: start it with asyncio.to_thread, "
            "or run its work in contextvars.copy_context()."
        )
    return partial(host.answer, caller or ""), host.loop


@cache
def redirect_sdk() -> None:
    """Replace the SDK's two functions, also in modules that have imported them already.

    The SDK offers no hook: it would import another server, or connect to localhost:8123.
    """
    from langgraph_sdk import client as sdk

    for name, kind, http in (
        ("get_client", sdk.LangGraphClient, httpx.AsyncClient),
        ("get_sync_client", sdk.SyncLangGraphClient, httpx.Client),
    ):
        stock = getattr(sdk, name)
        local = _local_without_url(stock, kind, http)
        for module in list(sys.modules.values()):
            if getattr(module, "__dict__", {}).get(name) is stock:
                setattr(module, name, local)


def _local_without_url(
    stock: Callable[..., object], kind: Callable[..., object], http: Callable[..., object]
) -> Callable[..., object]:
    @wraps(stock)
    def get(*, url: str | None = None, **options: Any) -> object:
        if url is not None:
            return stock(url=url, **options)
        headers, timeout = options.get("headers"), options.get("timeout") or _TIMEOUT
        transport = LocalTransport(_target)
        return kind(
            http(base_url="http://api", transport=transport, headers=headers, timeout=timeout)
        )

    return get
