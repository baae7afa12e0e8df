"""What goes into a graph, what comes out, and what it keeps in between.

Checkpoints store these values, so everything but a message is plain data.
"""

from typing import Annotated, Literal, NotRequired, TypeVar

from langchain_core.messages import AnyMessage, BaseMessage
from langgraph.graph.message import add_messages
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from stepwell.clock import check_zone

StopReason = Literal["answered", "step_limit", "time_limit", "token_limit", "loop", "truncated"]

STOP_NOTES = {
    "step_limit": ("Stopped at the step limit.", "已达到步数上限。"),
    "time_limit": ("Stopped at the time limit.", "已达到时间上限。"),
    "token_limit": ("Stopped at the token limit.", "已达到用量上限。"),
    "loop": ("Stopped because the model kept repeating its calls.", "模型一直重复调用，已停止。"),
    "truncated": ("The model's reply was cut off.", "模型的回复被截断了。"),
}
"""What a person is told of a turn that stopped short, in English and then in Chinese."""

LOCAL_USER = "local"
"""The `user` of the command line and the console, which so share one memory."""


class Source(TypedDict):
    title: str
    url: str
    number: NotRequired[int]
    """An answer cites it as `[number]`, all through the thread. A call's result has none."""
    cited: NotRequired[bool]
    """Whether the answer, or a file that the turn wrote, cites it by number or by link."""


class Usage(TypedDict):
    model_calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int


def total_usage(*parts: Usage) -> Usage:
    return Usage(
        model_calls=sum(part["model_calls"] for part in parts),
        input_tokens=sum(part["input_tokens"] for part in parts),
        cached_tokens=sum(part["cached_tokens"] for part in parts),
        output_tokens=sum(part["output_tokens"] for part in parts),
    )


class Job(TypedDict):
    """One call on its way from `route_tools` to `execute_tool`."""

    id: str
    name: str
    args: dict[str, object]
    question: NotRequired[str]
    used: NotRequired[list[str]]
    """The tools that have already worked in this turn."""
    spent: NotRequired[float]
    """The turn's working time so far, in seconds."""
    ticket: NotRequired[str]
    """Lets a call with side effects run, once."""
    approved: NotRequired[bool]
    """Whether it may change what exists. Without a valid ticket this counts for nothing."""
    refusal: NotRequired[str]
    """Why the call is not to run. It becomes the call's result."""
    rejected: NotRequired[bool]
    edited: NotRequired[bool]


class Input(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]


class TurnOutcome(TypedDict, total=False):
    """How a turn went, but for the answer's text."""

    intent: str
    keywords: list[str]
    sources: list[Source]
    files: list[str]
    """The paths in the workspace that it wrote."""
    unsupported: list[str]
    stop_reason: StopReason | None
    usage: Usage


_Fields = TypeVar("_Fields", bound=TurnOutcome)


def with_outcome(fields: _Fields, outcome: TurnOutcome) -> _Fields:
    """`fields | outcome`, in a form that keeps the type of `fields`."""
    target: TurnOutcome = fields
    target.update(outcome)
    return fields


class Output(Input, TurnOutcome, total=False):
    """The thread's messages, and the outcome of its latest turn."""

    answer: str


class State(Output, total=False):
    jobs: list[Job]
    asking: list[str]
    """The ids of the calls that a person is being asked about."""
    edits: dict[str, dict[str, object]]
    """The arguments that a person gave to waiting calls, by call id. An edit is no approval."""


class Update(TurnOutcome, total=False):
    """What a node changes in the state."""

    messages: list[BaseMessage]
    answer: str
    jobs: list[Job]
    asking: list[str]
    edits: dict[str, dict[str, object]]


class Context(BaseModel):
    """Choices for one run. They narrow the operator's settings and never widen them."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    max_steps: int | None = Field(None, gt=0, description="Most rounds of tool calls in a turn.")
    max_seconds: float | None = Field(None, gt=0, description="Most working time in a turn.")
    max_tokens: int | None = Field(None, gt=0, description="Most tokens in a turn, in and out.")
    tools: list[str] | None = Field(None, description="Offer only the tools with these names.")
    instructions: str | None = Field(None, description="Added to the system prompt.")
    user: str | None = Field(
        None, coerce_numbers_to_str=True, description="Whose memory to use, within the key."
    )
    timezone: Annotated[str, AfterValidator(check_zone)] | None = Field(
        None, description="The user's time zone, such as Asia/Shanghai."
    )


def blank_outcome() -> Update:
    """Clears the last turn's outcome."""
    return {"answer": "", "sources": [], "files": [], "unsupported": [], "stop_reason": None}
