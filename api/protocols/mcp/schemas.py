"""What a graph's tool takes and returns. Another model reads these descriptions."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from stepwell.runs.conversation.driver import question
from stepwell.runs.records import Json
from stepwell.state import Source, Usage

DESCRIPTIONS = {
    "agent": "Ask an assistant that has tools for web search, weather, arithmetic and files.",
    "fishbase": "Ask about a fish. The answer comes from FishBase alone.",
    "research": "Ask a question with several parts. They are researched at once, and merged.",
}


class GraphCall(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    thread_id: Annotated[str, StringConstraints(max_length=200, pattern=r"^[^/\x00-\x1f]*$")] = (
        Field("", description="An earlier result's thread_id, to continue that conversation.")
    )


class QuestionCall(GraphCall):
    question: str = Field(min_length=1, description="The request, in any language.")

    def values(self) -> Json:
        return question(self.question)


class InputCall(GraphCall):
    """For a graph that takes no messages."""

    input: Json = Field(description="The graph's input.")

    def values(self) -> Json:
        return self.input


class GraphResult(BaseModel):
    thread_id: str = Field(description="Pass it in the next call to continue the conversation.")
    answer: str
    sources: list[Source] = Field(description="`[n]` in the answer is the one with that `number`.")
    files: list[str] = Field(description="The paths in the workspace that were written.")
    unsupported: list[str] = Field(description="Figures in the answer that no tool returned.")
    stop_reason: str = Field(description="`answered`, or why the answer is incomplete.")
    declined: list[str] = Field(description="Calls not run, as nobody could be asked to approve.")
    usage: Usage
