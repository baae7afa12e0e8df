"""The chat models that `build_model` makes, and how their requests reach a server."""
