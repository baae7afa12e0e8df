"""Tools that reach the web: search, pages, places and weather."""

from pathlib import Path

EXAMPLES = Path(__file__).with_name("examples.toml")
