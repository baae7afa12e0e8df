"""SQLite: connections, group commits, and the processes that share a file."""
