"""Telling a client's own server that a run has ended."""
