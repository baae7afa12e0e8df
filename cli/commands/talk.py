"""The commands that talk to the agent: `ask`, `chat` and `resume`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stepwell.cli.commands.options import TurnOptions
from stepwell.cli.exits import ExitCode, UsageError
from stepwell.cli.terminal import repair

if TYPE_CHECKING:
    from stepwell.cli.session import TerminalSession

Graph = Annotated[
    str | None,
    typer.Option(metavar="G", help="agent, fishbase or research. Default: the thread's, or agent."),
]
Thread = Annotated[
    str | None, typer.Option(metavar="ID", help="A thread to continue, or a name for a new one.")
]
MaxSteps = Annotated[int | None, typer.Option(min=1, metavar="N", help="The step limit of a turn.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Approve every call but a repeat.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Files = Annotated[
    list[Path] | None,
    typer.Option("--file", "-f", metavar="PATH", help="Copy a file to the workspace. Repeatable."),
]


def ask(
    question: Annotated[
        list[str],
        typer.Argument(metavar="QUESTION", help="The question, or - to read it from input."),
    ],
    graph: Graph = None,
    thread: Thread = None,
    max_steps: MaxSteps = None,
    yes: Yes = False,
    as_json: AsJson = False,
    files: Files = None,
) -> ExitCode:
    """Answer one question. Piped or redirected input goes to the model with it."""
    text, data = _read_question(question)
    if not text:
        raise UsageError('The question is empty: try stepwell ask "What is 17% of 2,480?"')
    if data or files:
        text = _attach(text, data, files or [])
    with _open(thread, TurnOptions(graph, max_steps, yes, as_json)) as session:
        return session.ask(text)


def chat(
    graph: Graph = None, thread: Thread = None, max_steps: MaxSteps = None, yes: Yes = False
) -> ExitCode:
    """Hold a conversation."""
    from stepwell.cli.chat import TerminalChat

    with _open(thread, TurnOptions(graph, max_steps, yes, is_chat=True)) as session:
        return TerminalChat(session).run()


def resume(
    thread: Annotated[str, typer.Argument(help="The thread's id or name.")],
    yes: Yes = False,
    as_json: AsJson = False,
) -> ExitCode:
    """Finish a turn that was stopped or awaits approval."""
    with _open(thread, TurnOptions(approves_all=yes, as_json=as_json)) as session:
        return session.resume()


@contextmanager
def _open(thread: str | None, options: TurnOptions) -> Iterator["TerminalSession"]:
    from stepwell.cli.loop import open_runner
    from stepwell.cli.session import TerminalSession

    if thread is not None and not (thread := repair(thread).strip()):
        raise UsageError("The thread's id is empty: give one that `stepwell threads` lists.")
    if thread and not (thread.isprintable() and "/" not in thread):
        raise UsageError("A thread's id goes into addresses: leave out slashes and line breaks.")
    with open_runner() as runner:
        yield TerminalSession(runner, thread, options)


def _read_question(words: list[str]) -> tuple[str, str]:
    """What the user asked, and the text that was piped in beside it."""
    from stepwell.cli import piped
    from stepwell.tools.workspace.encodings import country_of

    if words == ["-"]:
        return piped.read_all().strip(), ""
    must_wait = words[-1] == "-"
    question = repair(" ".join(words[:-1] if must_wait else words)).strip()
    read = piped.read_all if must_wait else piped.read_if_any
    return question, read(country_of(question)) if question else ""


def _attach(question: str, data: str, files: list[Path]) -> str:
    from stepwell.cli.attachments import bring_in
    from stepwell.model.profile import profile_for
    from stepwell.model.window import count_tokens
    from stepwell.settings import load_settings
    from stepwell.turns import mention, with_input

    # Some servers drop what does not fit, and say nothing.
    tokens, window = count_tokens(data), profile_for(load_settings()).context_tokens
    if tokens > (room := window * 7 // 8):
        raise UsageError(
            f"The input is about {tokens:,} tokens, and the model has room for {room:,}: send a"
            " part of it, or raise STEPWELL_CONTEXT_TOKENS if the model takes more."
        )
    if files:
        data = f"{data}\n\n{mention(bring_in(files))}".lstrip("\n")
    return with_input(question, data)
