"""A server's tools, as LangChain tools."""

import asyncio

from langchain_core.tools import BaseTool
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from stepwell.errors import PassingToolError, ToolError
from stepwell.tools.external.imported import Withheld
from stepwell.tools.external.mcp.config import ServerEntry
from stepwell.tools.external.mcp.connection import NotSent, reason_for, send


class RemoteTool(BaseTool):
    """Not a `StructuredTool`, which keeps an argument named `config` for itself."""

    remote_name: str
    server_name: str
    server: ServerEntry

    def _run(self, /, **arguments: object) -> str:
        return asyncio.run(self._arun(**arguments))

    async def _arun(self, /, **arguments: object) -> str:
        server = f"The MCP server {self.server_name}"
        try:
            result = await send(self.server, lambda c: c.call_tool(self.remote_name, arguments))
        except NotSent as reason:
            raise PassingToolError(f"{server} is down, so nothing ran: {reason}.") from None
        except ConnectionClosedError:
            raise PassingToolError(f"{server} went away, so the outcome is unknown.") from None
        except MCPError as error:
            raise ToolError(f"{server} answered with an error: {error}") from None
        text = "".join(block.text for block in result.content if block.type == "text")
        if result.is_error:
            raise ToolError(text or "The tool failed without saying why.")
        return text

    def __repr_args__(self) -> list[tuple[str, str]]:
        return [("name", self.name)]  # The server's entry holds keys.


async def server_tools(
    name: str, server: ServerEntry, timeout_seconds: float
) -> tuple[list[BaseTool], dict[str, str]]:
    """The tools that can be used, and why each of the others cannot."""
    try:
        async with asyncio.timeout(timeout_seconds):
            listed = await send(server, _list_tools)
    except NotSent as reason:
        raise Withheld(str(reason)) from None
    except (TimeoutError, MCPError, ValueError) as error:
        raise Withheld(f"it did not list its tools ({reason_for(error)})") from None
    tools: list[BaseTool] = []
    withheld = {}
    for tool in listed:
        assert tool.meta
        if problem := tool.meta["problem"]:
            withheld[tool.name.strip() or f"A tool of {name}"] = problem
            continue
        known_as = {"name": tool.name, "remote_name": tool.name, "server_name": name}
        described = {"description": tool.description, "args_schema": tool.meta["schema"]}
        tools.append(RemoteTool.model_validate(known_as | described | {"server": server}))
    return tools, withheld


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursor: str | None = None
    seen: set[str | None] = set()
    while cursor not in seen:
        seen.add(cursor)
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND and client.server_capabilities.tools is None:
                return []
            raise
        for tool in page.tools:
            tools.setdefault(tool.name, tool)
        cursor = page.next_cursor
    return list(tools.values())
