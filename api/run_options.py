"""What a request may say about a run, whether it starts now or on a schedule."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator
from pydantic.alias_generators import to_snake

from stepwell.api.fields import (
    TEN_YEARS_MINUTES,
    AtCheckpoint,
    Body,
    Command,
    Config,
    Id,
    OneOrMany,
    Searchable,
    examples,
)
from stepwell.runs.records import Json, RunSpec, StreamMode

QUESTION = {"messages": [{"role": "user", "content": "What is 17% of 2,340?"}]}
Strategy = Literal["enqueue", "reject", "interrupt", "rollback"]


class RunOptions(Body):
    input: Any = None
    """The graph's input. With no input and no command, the thread goes on from where it stopped."""
    config: Config = Config()
    context: Json = Field({})
    """The graph's run-time context. For the built-in graphs it can only narrow the settings."""
    metadata: Searchable = Field({})
    stream_mode: Annotated[list[StreamMode], OneOrMany] = Field(["values"])
    """One mode, or a list of them."""
    stream_subgraphs: bool = False
    interrupt_before: Literal["*"] | list[str] | None = None
    interrupt_after: Literal["*"] | list[str] | None = None
    multitask_strategy: Strategy = "enqueue"
    """What to do when the thread already has a run."""
    stream_resumable: bool = True
    """Every stream can be rejoined, whatever this says."""
    durability: Literal["sync", "async", "exit"] = "sync"
    """The least that is asked for. Every run gets `sync`, the strongest."""
    checkpoint_during: bool = True
    """The older form of `durability`."""

    @classmethod
    def is_given(cls, key: str, value: Any) -> bool:
        return value is not None and (key, value) not in (("feedback_keys", []), ("webhook", ""))

    def spec_fields(self) -> Json:
        """The fields of a `RunSpec` that the request set."""
        return self.model_dump(exclude_unset=True, include=set(RunSpec.__dataclass_fields__))


class RunCreate(RunOptions, AtCheckpoint):
    """A run to start."""

    model_config = examples(
        {"assistant_id": "agent", "input": QUESTION},
        {"assistant_id": "agent", "command": {"resume": "approve"}},
    )

    assistant_id: Id
    """An assistant's id, or a graph's."""
    command: Command | None = None
    if_not_exists: Literal["reject", "create"] = "reject"
    """What to do when there is no such thread."""
    on_completion: Literal["delete", "keep"] = "delete"
    """What becomes of the thread that is made for a run without one."""
    on_disconnect: Literal["continue", "cancel"] = "continue"
    """What becomes of the run when a client that waits or streams goes away."""
    after_seconds: float = Field(0, ge=0, le=TEN_YEARS_MINUTES * 60)
    strict_resume: bool = False
    """Fail a resume that answers an interrupt which is not waiting."""

    def spec(self, **defaults: Any) -> RunSpec:
        """The run in the form that the engine takes."""
        return RunSpec(**(defaults | self.spec_fields() | {"checkpoint": self.position()}))


class BatchRun(RunCreate):
    """One run of a batch."""

    @model_validator(mode="before")
    @classmethod
    def _accept_camel_case(cls, data: Any) -> Any:
        # The JavaScript SDK sends a batch's options under their JavaScript names.
        return {to_snake(k): v for k, v in data.items()} if isinstance(data, dict) else data
