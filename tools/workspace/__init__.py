"""Tools that work inside the workspace: files and the shell."""

from pathlib import Path

EXAMPLES = Path(__file__).with_name("examples.toml")
