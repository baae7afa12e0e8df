"""What a request may say about a run, whether it starts now or on a schedule."""

from typing import Annotated, Literal

from pydantic import Field, model_validator
from pydantic.alias_generators import to_snake

from stepwell.api.http.fields import (
    TEN_YEARS_MINUTES,
    AtCheckpoint,
    Body,
    Config,
    Id,
    Many,
    OneOrMany,
    RunCommand,
    Searchable,
    examples,
    passed_over,
)
from stepwell.runs.records import Json, RunSpec, StreamMode

QUESTION = {"messages": [{"role": "user", "content": "What is 17% of 2,340?"}]}
Strategy = Literal["enqueue", "reject", "interrupt", "rollback"]


class RunOptions(Body):
    input: object = Field(
        default=None,
        description="With no input and no command, the thread goes on from where it stopped.",
    )
    config: Config | None = None
    context: Json = Field(
        default={},
        description="For the built-in graphs, this can only narrow the server's settings.",
    )
    metadata: Searchable = Field(default={})
    stream_mode: Annotated[Many[StreamMode], OneOrMany] = Field(
        default=["values"], description="One mode, or a list of them."
    )
    stream_subgraphs: bool = False
    interrupt_before: Literal["*"] | Many[str] | None = None
    interrupt_after: Literal["*"] | Many[str] | None = None
    multitask_strategy: Strategy = Field(
        default="enqueue", description="What to do when the thread already has a run."
    )
    webhook: str | None = Field(
        default=None, description="A URL that is sent the run and its values when it ends."
    )
    stream_resumable: bool = Field(
        default=True, description="Every stream can be rejoined, whatever this says."
    )
    durability: Literal["sync", "async", "exit"] = Field(
        default="sync",
        description="The least that is asked for. Every run gets `sync`, the strongest.",
    )
    checkpoint_during: bool = Field(default=True, description="The older form of `durability`.")

    @classmethod
    def is_given(cls, key: str, value: object) -> bool:
        if key in ("feedback_keys", "langsmith_tracer"):
            return passed_over(key, value)
        return value is not None and (key, value) != ("webhook", "")

    def spec_fields(self) -> Json:
        """The fields of a `RunSpec` that the request set."""
        return self.model_dump(exclude_unset=True, include=set(RunSpec.__dataclass_fields__))


class RunCreate(RunOptions, AtCheckpoint):
    """A run to start."""

    model_config = examples(
        {"assistant_id": "agent", "input": QUESTION},
        {"assistant_id": "agent", "command": {"resume": "approve"}},
    )

    assistant_id: Id = Field(description="An assistant's id, or a graph's.")
    command: RunCommand | None = None
    if_not_exists: Literal["reject", "create"] = Field(
        default="reject", description="What to do when there is no such thread."
    )
    on_completion: Literal["delete", "keep"] = Field(
        default="delete",
        description="What becomes of the thread that is made for a run without one.",
    )
    on_disconnect: Literal["continue", "cancel"] = Field(
        default="continue",
        description="What becomes of the run when a client that waits or streams goes away.",
    )
    after_seconds: float = Field(default=0, ge=0, le=TEN_YEARS_MINUTES * 60)
    strict_resume: bool = Field(
        default=True, description="A resume that nothing waits for is refused, whatever this says."
    )

    def spec(self, **defaults: object) -> RunSpec:
        """The run in the form that the engine takes."""
        fields: Json = defaults | self.spec_fields() | {"checkpoint": self.position()}
        fields["command"] = fields.get("command") or None
        return RunSpec(**fields)


class BatchRun(RunCreate):
    """One run of a batch."""

    @model_validator(mode="before")
    @classmethod
    def _accept_camel_case(cls, data: object) -> object:
        # The JavaScript SDK sends a batch's options under their JavaScript names.
        return {to_snake(k): v for k, v in data.items()} if isinstance(data, dict) else data
