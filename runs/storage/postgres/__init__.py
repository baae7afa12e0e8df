"""PostgreSQL: connections, wake-ups and heartbeats. Needs the `postgres` extra."""
