"""MCP over streamable HTTP."""

import asyncio
import importlib

from fastapi import APIRouter, HTTPException, Response
from starlette.types import Receive, Scope, Send

from stepwell.api.http.context import Access, Caller
from stepwell.errors import needs_extra

router = APIRouter(tags=["MCP"])


class _Exchange(Response):
    """Leaves the request, whose body is still unread, to the SDK."""

    def __init__(self, caller: Access) -> None:
        super().__init__()
        self._caller = caller

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from stepwell.api.protocols.mcp.server import serve_request

        await serve_request(*self._caller, scope, receive, send)


@router.post("/mcp")
@router.api_route("/mcp", methods=["GET", "DELETE"], include_in_schema=False)
@router.api_route("/mcp/", methods=["POST", "GET", "DELETE"], include_in_schema=False)
async def exchange(caller: Caller) -> Response:
    """One message of the Model Context Protocol. There are no sessions."""
    try:
        # The first import takes long enough to stall every open stream.
        await asyncio.to_thread(importlib.import_module, "stepwell.api.protocols.mcp.server")
    except ImportError:
        raise HTTPException(501, needs_extra("MCP", "mcp")) from None
    return _Exchange(caller)
