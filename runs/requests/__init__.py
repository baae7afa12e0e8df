"""From a client's request to what LangGraph is called with, or to a refusal."""
