"""Stepwell: a tool-using agent that you can leave running."""

__version__ = "0.2.0"
