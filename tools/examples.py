"""Requests with the right reply to each, which a small model is shown.

In a TOML file, the examples under `[always]` stand in every prompt, and those under
`[when_similar]` follow a question that is like them. Each key is a request. Its value is an answer,
or a table from a tool's name to its arguments, or a list of such tables.
"""

import functools
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepwell.words import terms


@dataclass(frozen=True, eq=False)
class Example:
    """It is shown only where all its tools are offered."""

    request: str
    calls: Sequence[tuple[str, Mapping[str, object]]] = ()
    """Each call's tool and arguments."""
    answer: str = ""
    """The reply, where no call is to be made."""
    is_standing: bool = False
    """Whether every prompt has it."""

    @property
    def tools(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.calls)

    @property
    def subject(self) -> set[str]:
        """The terms that its calls take from its request."""
        used = terms(" ".join(str(value) for _, args in self.calls for value in args.values()))
        return {term for term in terms(self.request) if term in used and len(term) > 1}


@functools.cache
def read_examples(file: Path) -> tuple[Example, ...]:
    found = []
    for table, replies in tomllib.loads(file.read_text("utf-8")).items():
        for request, reply in replies.items():
            answer = reply if isinstance(reply, str) else ""
            steps = [] if answer else reply if isinstance(reply, list) else [reply]
            calls = [call for step in steps for call in step.items()]
            found.append(Example(request, calls, answer, table == "always"))
    return tuple(found)
