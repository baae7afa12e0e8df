"""The tools of MCP servers. Import it off the event loop: it loads the SDK."""

import asyncio
import contextlib
import contextvars
import json
import sys
from collections.abc import AsyncIterator

import httpx2
from langchain_core.tools import BaseTool
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from stepwell.errors import PassingToolError, ToolError
from stepwell.tools.external.imported import Withheld
from stepwell.tools.external.mcp_config import ServerEntry

MOST_LISTING_PAGES = 100
STDIO_FIELDS = {"command", "args", "env", "cwd"}

# A connection belongs to its event loop, and all the graphs on that loop share it.
_links: dict[tuple[asyncio.AbstractEventLoop, str], "_Link"] = {}


class RemoteTool(BaseTool):
    """Not a `StructuredTool`, which keeps an argument named `config` for itself."""

    remote_name: str
    server_name: str
    server: ServerEntry

    def _run(self, /, **arguments: object) -> str:
        return asyncio.run(self._arun(**arguments))

    async def _arun(self, /, **arguments: object) -> str:
        link = _link_to(self.server)
        try:
            result = await (await link.client()).call_tool(self.remote_name, arguments)
        except (ConnectionClosedError, SessionNotFoundError, Withheld):
            link.close()
            gone = f"The MCP server {self.server_name} went away, so the outcome is unknown."
            raise PassingToolError(gone) from None
        except MCPError as error:
            raise ToolError(f"The MCP server {self.server_name} refused: {error}") from None
        text = "\n".join(map(_text_of, result.content))
        if result.is_error:
            raise ToolError(text or "The tool failed without saying why.")
        if text or result.structured_content is None:
            return text
        return json.dumps(result.structured_content, ensure_ascii=False)

    def __repr_args__(self) -> list[tuple[str, str]]:
        return [("name", self.name)]  # The server's entry holds keys.


async def server_tools(name: str, server: ServerEntry, timeout_seconds: float) -> list[BaseTool]:
    link = _link_to(server)
    listed: list[types.Tool] = []
    try:
        async with asyncio.timeout(timeout_seconds):
            client, cursor = await link.client(), None
            for _ in range(MOST_LISTING_PAGES):
                page = await client.list_tools(cursor=cursor)
                listed += page.tools
                if not (cursor := page.next_cursor):
                    break
    except (TimeoutError, MCPError) as error:
        link.close()
        raise Withheld(f"it did not list its tools ({_reason(error)})") from None
    return [
        RemoteTool(
            name=tool.name,
            description=tool.description or tool.title or tool.name,
            args_schema={"type": "object", "properties": {}} | tool.input_schema,
            remote_name=tool.name,
            server_name=name,
            server=server,
        )
        for tool in listed
    ]


class _Link:
    """A task that holds one connection open, since the SDK must close it where it was opened.

    It ends with its loop. After a failure, the next call makes a new one.
    """

    def __init__(self, server: ServerEntry, key: tuple[asyncio.AbstractEventLoop, str]) -> None:
        self._key = key
        self._settled = asyncio.Event()
        self._client: Client | None = None
        self._failure = "it was stopped"
        self._task = asyncio.create_task(self._hold(server), context=contextvars.Context())

    async def client(self) -> Client:
        await self._settled.wait()
        if not self._client:
            raise Withheld(self._failure)
        return self._client

    def close(self) -> None:
        if _links.get(self._key) is self:
            del _links[self._key]
            self._task.cancel()

    async def _hold(self, server: ServerEntry) -> None:
        try:
            async with _connect(server) as self._client:
                self._settled.set()
                # Caught inside, so that the SDK gets to stop the server in good order.
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.Event().wait()
        except Exception as error:
            self._failure = f"it cannot be started or reached ({_reason(error)})"
        finally:
            self._client = None
            self._settled.set()
            if _links.get(self._key) is self:
                del _links[self._key]


def _link_to(server: ServerEntry) -> _Link:
    key = (asyncio.get_running_loop(), server.model_dump_json())
    if key not in _links:
        _links[key] = _Link(server, key)
    return _links[key]


@contextlib.asynccontextmanager
async def _connect(server: ServerEntry) -> AsyncIterator[Client]:
    async with contextlib.AsyncExitStack() as stack:
        if server.command:
            # The SDK passes on a few harmless variables and the entry's own, so no key of ours.
            command = StdioServerParameters(**server.model_dump(include=STDIO_FIELDS))
            transport = stdio_client(command, errlog=sys.__stderr__ or sys.stderr)
        else:
            timeout = httpx2.Timeout(30, read=None)
            http = await asyncio.to_thread(
                httpx2.AsyncClient, headers=server.headers, timeout=timeout
            )
            if server.type == "sse" or (not server.type and server.url.endswith("/sse")):
                transport = sse_client(server.url, httpx_client_factory=lambda *_, **__: http)
            else:
                await stack.enter_async_context(http)
                transport = streamable_http_client(server.url, http_client=http)
        yield await stack.enter_async_context(Client(transport))


def _text_of(block: types.ContentBlock) -> str:
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}"
    text = getattr(getattr(block, "resource", block), "text", None)
    return text if isinstance(text, str) else f"[{block.type} left out]"


def _reason(error: BaseException) -> str:
    """The cause in a word or two. A network error's text could hold a URL with a key in it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, MCPError):
        return str(error)[:200]
    return (isinstance(error, OSError) and error.strerror) or type(error).__name__
