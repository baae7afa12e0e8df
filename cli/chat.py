"""A conversation at the terminal: its questions and its slash commands."""

import contextlib
import difflib
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from stepwell.cli import loop
from stepwell.cli.attachments import bring_in
from stepwell.cli.exits import ExitCode, UsageError, report
from stepwell.cli.session import TerminalSession
from stepwell.cli.terminal import is_terminal, read_line, tell
from stepwell.errors import SettingsError, StepwellError
from stepwell.turns import mention, with_input

COMMANDS = {
    "/help": "Show this list",
    "/new": "Start a new thread",
    "/retry": "Answer the last question again",
    "/resume": "Go on with an answer that was stopped",
    "/file": "Attach a file to the next question: /file PATH",
    "/exit": "Leave",
}
KEYS = (
    "Enter sends, and Alt+Enter starts a new line. Up brings back earlier questions."
    " Ctrl-C stops an answer."
)
LEAVING = ("/exit", "/quit", "exit", "quit")
# One line. A path such as /etc/hosts is no command.
_COMMAND = re.compile(r"[/／]([\w?-]*)(?:[ \t]+(.*))?")


class TerminalChat:
    def __init__(self, session: TerminalSession) -> None:
        self._session = session
        self._attached: list[str] = []

    def run(self) -> ExitCode:
        if is_person := is_terminal(sys.stdin):
            tell("Ask away. /help lists the commands, and /exit leaves.")
        for entry in self._read_entries():
            code = self._take(entry)
            if loop.terminated.is_set():
                break
            # A script's later lines may count on this turn, while a person can see what happened.
            if code and not is_person:
                return code
        self._tell_way_back()
        return ExitCode.INTERRUPTED if loop.terminated.is_set() else ExitCode.ANSWERED

    def _read_entries(self) -> Iterator[str]:
        try:
            read = self._choose_reader()
            while (entry := read().rstrip()).strip().lower() not in LEAVING:
                if entry:
                    yield re.sub(r"\A\s*\n", "", entry)
        except (EOFError, KeyboardInterrupt):
            tell()

    def _choose_reader(self) -> Callable[[], str]:
        if not (is_terminal(sys.stdin) and is_terminal(sys.stderr)):
            return partial(read_line, "\n> ")
        from stepwell.cli.line_editor import LineEditor

        return LineEditor(COMMANDS, self._session.earlier_questions()).read

    def _take(self, entry: str) -> ExitCode:
        try:
            if command := _COMMAND.fullmatch(entry):
                return self._obey(f"/{command[1].lower()}", command[2] or "")
            return self._ask(entry if "\n" in entry else entry.strip())
        except SettingsError:
            raise
        except StepwellError as error:
            return report(error)
        except KeyboardInterrupt:
            return ExitCode.INTERRUPTED

    def _ask(self, question: str) -> ExitCode:
        names, self._attached = self._attached, []
        return self._session.ask(with_input(question, mention(names)) if names else question)

    def _obey(self, command: str, rest: str) -> ExitCode:
        match command, rest:
            case "/help" | "/?", _:
                tell("\n".join([*(f"{name:9}{use}" for name, use in COMMANDS.items()), KEYS]))
            case "/new", "":
                self._tell_way_back()
                self._session.start_anew()
                tell("The next question starts a new thread.", dim=True)
            case "/retry", "":
                return self._session.retry()
            case "/resume", "":
                return self._session.resume()
            case "/file", _:
                self._attached += bring_in(_paths_in(rest))
            case _:
                raise _misuse(command)
        return ExitCode.ANSWERED

    def _tell_way_back(self) -> None:
        if self._session.has_run:
            tell(f"To come back, run: stepwell chat --thread {self._session.quoted_id}")


def _misuse(command: str) -> UsageError:
    if command in COMMANDS:
        return UsageError(f"{command} takes nothing after it.")
    near = difflib.get_close_matches(command, COMMANDS, n=1)
    cure = f"did you mean {near[0]}?" if near else "/help lists them."
    return UsageError(
        f"There is no command {command}: {cure} To send it as a question, put a space before it."
    )


def _paths_in(text: str) -> list[Path]:
    """One path as it was typed, or several as a terminal quotes the files dropped on it."""
    if not text:
        raise UsageError("Name the file: /file PATH")
    with contextlib.suppress(ValueError, OSError, RuntimeError):
        for words in ([text], [text.strip('"')], shlex.split(text)):
            if all(Path(word).expanduser().exists() for word in words):
                return list(map(Path, words))
    return [Path(text)]
