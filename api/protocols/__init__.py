"""The protocols beside the Agent Server API: OpenAI chat, MCP and AgentCP."""
