"""The process's environment, laid over the `.env` file of the current folder."""

import os

from dotenv import dotenv_values


def read_environment() -> dict[str, str]:
    """Return every variable by its upper-case name."""
    values = {**dotenv_values(".env"), **os.environ}
    return {name.upper(): value for name, value in values.items() if value is not None}
