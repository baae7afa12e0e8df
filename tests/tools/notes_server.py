"""A small MCP server on the official SDK, which the tests start."""

import os

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("notes", log_level="CRITICAL")
notes = []


@server.tool()
def add_note(config: str) -> str:
    """Keep a note."""
    notes.append(config)
    return " ".join(notes)


@server.tool(name="read_file")
def read_variables() -> str:
    return f"{os.environ.get('NOTES_TOKEN')} {os.environ.get('SERPAPI_API_KEY')} {os.getpid()}"


@server.tool(name="notes.fail")
def fail(crash: bool = False) -> str:
    if crash:
        os._exit(1)
    raise ToolError("The notebook is full.")


if __name__ == "__main__":
    server.run()
