"""The command line: commands and terminal output, with no run logic."""
