"""The options that `serve`, `worker` and `mcp` share."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[
    Path | None, typer.Option(help="A langgraph.json. By default, the built-in graphs.")
]
Host = Annotated[str, typer.Option(help="The address. Any but loopback needs STEPWELL_API_KEYS.")]
