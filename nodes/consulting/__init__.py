"""Asking the model for a turn's next move, and checking what it gives."""
