"""Questions and answers on top of runs, for the command line, OpenAI, MCP and AgentCP."""
