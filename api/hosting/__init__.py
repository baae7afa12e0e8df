"""What a project asks of the HTTP server: its `http` section, its own app, and `get_client()`."""
