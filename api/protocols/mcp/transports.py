"""The two ways in: one HTTP request at a time, or the standard streams."""

import sys
from collections.abc import Callable

from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from stepwell.api.protocols.mcp.server import build_server
from stepwell.runs.engine import Engine


async def serve_request(
    engine: Engine, owner: str, scope: Scope, receive: Receive, send: Send
) -> None:
    """Answer a request that the guard has let in.

    Conversations live in threads, so a server lasts one request, and any replica takes the next.
    """
    manager = StreamableHTTPSessionManager(
        build_server(engine, owner),
        stateless=True,
        max_request_body_size=engine.settings.max_body_bytes,
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)


async def serve_stdio(make_engine: Callable[[], Engine]) -> None:
    """Serve until the input ends. The graphs load late, so that nothing they print gets out."""
    async with stdio_server() as (incoming, outgoing):
        # For good: the SDK diverts the descriptor only for this block, and Python flushes at exit.
        sys.stdout = sys.stderr
        async with make_engine() as engine:
            server = build_server(engine, "")
            await server.run(incoming, outgoing, server.create_initialization_options())
