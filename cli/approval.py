"""Asks the person at the terminal about calls that need approval."""

import json
import sys
import unicodedata

from stepwell.cli.terminal import is_terminal, one_line, read_line, tell
from stepwell.runs.records import Json
from stepwell.text import exact

CHOICES = {
    "approve": ("y", "yes", "a", "approve", "是", "批准"),
    "edit": ("e", "edit", "修改"),
    "reject": ("n", "no", "r", "reject", "否", "拒绝"),
}


def show_request(request: Json) -> None:
    """Show a call whole. The margin keeps its lines from passing for lines of ours."""
    tell(f"Approval needed: {one_line(request['name'])}", "yellow")
    for name, value in request["args"].items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        tell(f"  {one_line(name)}: " + exact(text).replace("\n", "\n    | "))
    warning, *diff = (request.get("description") or "").split("\n")
    if warning:
        tell(f"  Warning: {one_line(warning)}", "yellow")
    for line in diff:
        tell(f"    | {exact(line)}", {"-": "red", "+": "green"}.get(line[:1]))


def ask_about(request: Json) -> Json:
    """Return the person's decision on one call. Raises `EOFError` if none is given."""
    choice = _choose()
    if choice == "edit":
        args = {name: _edit(name, value) for name, value in request["args"].items()}
        return {"type": choice, "args": args}
    if choice == "reject" and is_terminal(sys.stdin):
        return {"type": choice, "message": read_line("Reason, for the model (optional): ").strip()}
    return {"type": choice}


def _choose() -> str:
    while True:
        line = read_line("Approve? [y]es, [e]dit, [n]o: ")
        word = unicodedata.normalize("NFKC", line).strip().lower()
        for choice, words in CHOICES.items():
            if word in words:
                return choice
        # A script cannot see the question, so its later lines were not meant as the answer.
        if not is_terminal(sys.stdin):
            raise EOFError


def _edit(name: str, value: object) -> object:
    while text := read_line(f"New {one_line(name)} (Enter keeps it): "):
        try:
            return text if isinstance(value, str) else json.loads(text)
        except ValueError:
            tell("That value must be JSON, such as 3, true or [1, 2].", "red")
    return value
