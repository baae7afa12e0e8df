"""Tools that work inside the workspace: files and the shell."""
