"""The schedules that users ask for: keeping them, firing them, and telling of their answers."""
