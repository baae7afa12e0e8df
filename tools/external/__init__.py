"""Tools that others wrote: the user's Python, langchain-community and MCP servers."""
