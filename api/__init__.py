"""The HTTP server: routes and the console, with no run logic."""
