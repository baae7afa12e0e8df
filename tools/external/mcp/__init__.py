"""The tools of MCP servers. All but `config` load the SDK, so import them off the event loop."""
