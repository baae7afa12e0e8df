"""The stored form of a graph's values."""
