"""The Model Context Protocol, with each graph as a tool. The SDK is loaded on first use."""
