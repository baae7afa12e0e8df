"""The prompt at which a person types or pastes a question."""

import sys
from collections.abc import Iterable, Iterator, Sequence

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout.processors import TabsProcessor
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.shortcuts import CompleteStyle

from stepwell.cli.terminal import repair, tell

_keys = KeyBindings()


@_keys.add("escape", "enter")
def _start_line(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


@_keys.add("c-c")
def _clear_or_leave(event: KeyPressEvent) -> None:
    if event.current_buffer.text:
        event.current_buffer.reset()
    else:
        event.app.exit(exception=KeyboardInterrupt)


class _Commands(Completer):
    """Completes a command's name, and a path after it."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = list(names)

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        name, space, rest = document.text_before_cursor.partition(" ")
        if space and name in self._names:
            paths = PathCompleter(expanduser=True)
            yield from paths.get_completions(Document(rest), complete_event)
        elif name and not space:
            yield from (Completion(n, -len(name)) for n in self._names if n.startswith(name))


class LineEditor:
    def __init__(self, commands: Iterable[str], history: Sequence[str]) -> None:
        output = create_output(sys.stderr)
        if isinstance(output, Vt100_Output):
            # Only a menu needs the cursor's place, and not every terminal answers when asked.
            output.enable_cpr = False
        self._session = PromptSession[str](
            "> ",
            history=InMemoryHistory(history),
            completer=_Commands(commands),
            complete_style=CompleteStyle.READLINE_LIKE,
            key_bindings=_keys,
            input_processors=[TabsProcessor(char1=" ", char2=" ")],
            enable_suspend=True,
            output=output,
        )

    def read(self) -> str:
        """Raises `EOFError` for Ctrl-D, and `KeyboardInterrupt` for Ctrl-C on an empty line."""
        tell()
        return repair(self._session.prompt())
