"""Keeping room on the disk, and making it."""
