"""What the engine takes and returns.

Records have the shape of the Agent Server protocol, with times as ISO 8601 text in UTC. State
values hold live objects such as messages; `stepwell.runs.to_json.dumps` turns any of it into JSON.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple, NotRequired

from typing_extensions import TypedDict

from stepwell.errors import Wording

Json = dict[str, Any]
RunStatus = Literal["pending", "running", "success", "error", "timeout", "interrupted"]
ThreadStatus = Literal["idle", "busy", "interrupted", "error"]
CancelAction = Literal["interrupt", "rollback"]
IfExists = Literal["raise", "do_nothing"]
TtlStrategy = Literal["delete", "keep_latest"]
StreamMode = Literal[
    "values",
    "updates",
    "messages",
    "messages-tuple",
    "custom",
    "tasks",
    "checkpoints",
    "debug",
    "events",
    "tools",
    "lifecycle",
]

_FOREVER_SECONDS = 1000 * 365 * 86_400


def timestamp(after_seconds: float = 0) -> str:
    """The time, in the one form that is stored: it sorts as text."""
    within = max(-_FOREVER_SECONDS, min(after_seconds, _FOREVER_SECONDS))
    return stored_time(datetime.now(UTC) + timedelta(seconds=within))


def stored_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def expiry(ttl_minutes: float | None) -> str | None:
    return None if ttl_minutes is None else timestamp(ttl_minutes * 60)


class Answering(TypedDict):
    """The interrupts that waited when a resume arrived. There are none at a breakpoint."""

    checkpoint_id: str
    ids: list[str]
    edited: NotRequired[tuple[str, str] | None]
    """The namespace and the node that had asked, where the state has been edited since."""


@dataclass(frozen=True, slots=True)
class RunSpec:
    """What to run, as plain JSON data. With neither `input` nor `command` the thread continues."""

    assistant_id: str
    """An assistant's id, or a graph's."""

    input: object = None
    command: Json | None = None
    config: Json = field(default_factory=dict)
    context: Json = field(default_factory=dict)
    metadata: Json = field(default_factory=dict)
    checkpoint: Json | None = None
    stream_mode: Sequence[StreamMode] = ("values",)
    stream_subgraphs: bool = False
    interrupt_before: Literal["*"] | Sequence[str] | None = None
    interrupt_after: Literal["*"] | Sequence[str] | None = None
    multitask_strategy: Literal["enqueue", "reject", "interrupt", "rollback"] = "enqueue"
    if_not_exists: Literal["reject", "create"] = "reject"
    on_completion: Literal["delete", "keep"] = "delete"
    """What becomes of the thread that is made for a run without one."""

    after_seconds: float = 0
    webhook: str | None = None
    """A URL that is sent the run's record and values when it ends."""

    strict_resume: bool = False
    """Clients send it. Every resume is strict."""

    has_memory: bool = True
    """False where the client keeps the history: the run then has no user, whoever calls."""

    answering: Answering | None = None
    """The engine sets this when it accepts a resume."""


@dataclass(frozen=True, slots=True)
class Page:
    """Which part of a sorted list to return."""

    limit: int = 10
    offset: int = 0
    sort_by: str = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    spare: int = 0
    """How many rows of `limit` are only there to tell whether another page follows."""


FIRST_PAGE = Page()


class Event(NamedTuple):
    """One event of a stream. `data` is one line of JSON. An event with no id is not in the log."""

    id: str | None
    name: str
    data: bytes


class Failure(TypedDict):
    """An exception's class name, and its message with keys taken out."""

    error: str
    message: str
    wording: NotRequired[Wording]


class Outcome(NamedTuple):
    """How a run ended. `values` has the key `__interrupt__` while the graph waits for an answer."""

    status: RunStatus
    values: Any
    error: Failure | None


class Assistant(TypedDict):
    assistant_id: str
    graph_id: str
    name: str
    description: str | None
    config: Json
    context: Json
    metadata: Json
    version: int
    created_at: str
    updated_at: str


class Thread(TypedDict):
    thread_id: str
    title: NotRequired[str]
    created_at: str
    updated_at: str
    state_updated_at: str
    metadata: Json
    config: Json
    status: ThreadStatus
    values: Any
    interrupts: dict[str, list[Json]]
    error: Failure | None
    ttl: NotRequired[Json]


class ThreadState(TypedDict):
    values: Any
    next: list[str]
    tasks: list[Json]
    metadata: Json
    created_at: str | None
    checkpoint: Json | None
    parent_checkpoint: Json | None
    interrupts: list[Json]
    checkpoint_id: str | None
    parent_checkpoint_id: str | None


class Run(TypedDict):
    run_id: str
    thread_id: str
    assistant_id: str
    created_at: str
    updated_at: str
    status: RunStatus
    metadata: Json
    kwargs: Json
    multitask_strategy: str
    cancel_reason: str | None


class Cron(TypedDict):
    cron_id: str
    assistant_id: str
    thread_id: str | None
    schedule: str
    timezone: str | None
    end_time: str | None
    enabled: bool
    on_run_completed: str | None
    payload: Json
    metadata: Json
    user_id: str | None
    next_run_date: str | None
    created_at: str
    updated_at: str
