"""The commands, one group to a file."""
