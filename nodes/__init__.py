"""The graph's nodes, one to a file, and the kit that they work with."""
