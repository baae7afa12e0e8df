"""The rules of a single tool call, which `route_tools` and `execute_tool` share."""
