"""What a tool tells the graph about itself, so that the graph can call it safely.

A built-in tool returns a small JSON-ready dict, or raises `ToolError`. Three keys have a meaning:
`sources` is a list of `{title, url}` for the answer, a true `cut` marks a partial result, and
`image` is a base64 `data:` URL that the model is shown as a picture.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path, PurePosixPath
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool, StructuredTool

from stepwell.errors import phrase
from stepwell.tools.examples import Example

Args = Mapping[str, Any]
Result = dict[str, Any]


class Effect(Enum):
    READS = "reads"
    """Runs at once, is retried on passing faults, and runs again after a crash."""
    CREATES = "creates"
    """Makes a new file in the workspace. Runs at once, and is never silently repeated."""
    CHANGES = "changes"
    """Anything else. Asks first, and is never silently repeated."""


@dataclass(frozen=True)
class Impact:
    """What one call would do."""

    effect: Effect
    paths: tuple[PurePosixPath, ...] = ()
    """What it touches, relative to the workspace. Calls that collide there run in order."""
    warning: str = ""
    """One line for whoever is asked for approval."""
    needs_person: bool = False
    """True where the operator's standing approval must not apply."""
    diff: str = ""
    """The lines that it would change in a file."""

    @classmethod
    def on_whole_workspace(cls) -> "Impact":
        return cls(Effect.CHANGES, (PurePosixPath(),))

    def collides_with(self, other: "Impact") -> bool:
        if self.effect is other.effect is Effect.READS:
            return False
        pairs = ((mine, theirs) for mine in self.paths for theirs in other.paths)
        return any(a.is_relative_to(b) or b.is_relative_to(a) for a, b in pairs)


@dataclass(frozen=True)
class SavedText:
    """Which of a tool's arguments hold text that the model wrote for a file."""

    path: str
    text: str
    in_place_of: str = ""
    """The passage that the text replaces, where it is not the whole file."""


@dataclass(frozen=True)
class Conduct:
    """How the graph treats a tool's calls."""

    impact: Impact | Callable[[Args], Impact] = Impact(Effect.READS)
    """Fixed, or judged from the arguments in a worker thread. May raise `ToolError`."""
    main_field: str | None = None
    """The field that a reference stands for when it names none."""
    takes_references: bool = True
    """False where another tool's text must never become an argument."""
    takes_formula: bool = False
    """True where a bare `call1` can only be a reference, and a referenced -5 is written (-5)."""
    vet: Callable[[Args, Sequence[BaseMessage]], Impact | None] | None = None
    """Checks a call against the thread. Raises `ToolError`, or may give an impact that applies."""
    is_independent: bool = False
    """True where no other call's text can reach a result, and its own call's cannot reach the
    URLs in `sources` or the text in `content`. Links there may be opened without asking."""

    gives_receipt: bool = False
    """Whether its result only says that it worked, so that no answer is held against it."""
    find_outcome: Callable[[Args], Result | None] | None = None
    """After a crash, in a worker thread: the call's result if its work is evidently done."""
    only_reads: bool = False
    """True where the impact is judged from the arguments, and its effect is always to read."""
    saves_work: bool = False
    """True where a turn that has reached a limit may still call it, in one last round."""
    finds_earlier_turns: bool = False
    """True where it finds what was said in turns that have left the model's window."""
    saves: SavedText | None = None
    """Where set, that text is checked like an answer, and the sources that it cites are added."""


@dataclass
class Progress:
    """What a running call has done so far."""

    so_far: Callable[[int], Result] | None = None
    """Gives a result of at most that many characters, in case the call's time runs out."""
    read: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    """Files, by their paths in the workspace."""


current_progress: ContextVar[Progress] = ContextVar("current_progress")


@dataclass(frozen=True)
class Nudge:
    """Tells a small model to call a tool next. It is ignored unless that tool only reads."""

    tool: str
    english: str
    chinese: str = ""


@dataclass(frozen=True)
class Hints:
    """What helps a small model to use a tool. Other models get none of it."""

    examples: Sequence[Example] | Path = ()
    """Or a file of them, which is read only for a small model."""
    is_general: bool = False
    """Whether it may serve a question on any subject, and so is always offered."""
    is_source: bool = False
    """Whether it finds what the user refers to. Other calls are then written after its result."""
    prose_in: str | None = None
    """The argument that should be in the user's language."""
    choices: Mapping[str, Callable[[str], Sequence[str]]] = field(default_factory=dict)
    """For an argument: gives the only texts that it may be for a question, if any."""
    primer: Callable[[str], str] | None = None
    """In a worker thread: what it must know to write a first call for this question."""
    view: Callable[[Result], Result] | None = None
    """What it is shown of a result. On a CPU each token costs time."""
    can_mend: Callable[[str], bool] = lambda error: False
    """Whether an error shows how to mend the call. It must then try again, and not give up."""
    formula_piece: str = ""
    """A pattern for each piece of a formula but its brackets, where the text argument is one."""
    figures_in: str | None = None
    """The argument where it is apt to guess a figure that an earlier call will give."""
    for_stray_figure: Nudge | None = None
    """Set by a tool that works figures out, for an answer with a figure that no result holds."""
    for_call: Callable[[Args], Nudge | None] = lambda args: None
    """Where a call's arguments show that another tool was meant."""
    for_result: Callable[[str], Nudge | None] = lambda text: None
    """Where a result's text points to another tool, which the model did not go on to call."""


class Tool(StructuredTool):
    """A LangChain tool that declares its conduct, and may carry hints for a small model."""

    conduct: Conduct = Conduct()
    hints: Hints = Hints()
    lacks: str = ""
    """The setting that it cannot work without, if that is not set. It is then withheld."""
    can_work: Callable[[], bool] | None = None
    """Asked during a run. The run is not offered the tool if the answer is no."""
    briefing: Callable[[], Awaitable[str]] | None = None
    """Gives text for the system prompt, which should stay the same throughout a run."""


def overwriting(path: PurePosixPath) -> str:
    """The warning of a call that replaces a file."""
    return phrase("overwrites", "This overwrites {name}.", name=path)


def conduct_of(tool: BaseTool) -> Conduct:
    """A tool from outside has side effects unless its metadata says `read_only`."""
    if isinstance(tool, Tool):
        return tool.conduct
    is_read_only = (tool.metadata or {}).get("read_only")
    return Conduct(Impact(Effect.READS if is_read_only else Effect.CHANGES))


def hints_of(tool: BaseTool | None) -> Hints:
    return tool.hints if isinstance(tool, Tool) else Hints()


def only_reads(tool: BaseTool) -> bool:
    conduct = conduct_of(tool)
    is_fixed = isinstance(conduct.impact, Impact) and conduct.impact.effect is Effect.READS
    return is_fixed or conduct.only_reads


def read_only(tool: BaseTool) -> BaseTool:
    """Return a copy of the tool that runs with no approval and may be retried."""
    return tool.model_copy(update={"metadata": {**(tool.metadata or {}), "read_only": True}})
