"""The run executor, its storage and its dispatchers."""
