"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, NamedTuple

import typer

Config = Annotated[
    Path | None, typer.Option(help="A langgraph.json. By default, the built-in graphs.")
]


class TurnOptions(NamedTuple):
    graph_id: str | None = None
    max_steps: int | None = None
    approves_all: bool = False
    as_json: bool = False
    is_chat: bool = False
