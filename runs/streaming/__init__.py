"""A run's events: capturing them from the graph, and feeding them to readers."""
