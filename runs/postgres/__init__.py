"""What differs on PostgreSQL: connections, wake-ups and delivery. Needs the `postgres` extra."""
