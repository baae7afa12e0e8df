"""A chat request, and what of it reaches the graph."""

import re
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from stepwell.api.protocols.openai.json_answers import ResponseFormat
from stepwell.runs.conversation.answers import sources_in_notes, without_notes
from stepwell.runs.errors import Invalid
from stepwell.runs.records import Json
from stepwell.text import storable

_CONTINUE = "Continue your last reply from where it stops, without repeating any of it."
# An app that wants a title, tags or follow-ups quotes the chat: Open WebUI and LobeChat in a tag,
# Cherry Studio as JSON, and older versions of LobeChat as bare lines under a system prompt.
_WRAPPED_CHAT = re.compile(
    r'\A### Task:.*<chat_history>|\A\[\{"role":"\w+","mainText":'
    r"|<(chat_history|conversation)>\s*<?(user|assistant|system)[:>]",
    re.DOTALL | re.IGNORECASE,
)
_SPEAKER = re.compile(r"^<?(user|assistant|system)[:>]", re.MULTILINE)


class ContentPart(BaseModel):
    type: str
    text: str | None = None


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ContentPart] | None = None

    def text(self) -> str:
        if not isinstance(self.content, list):
            return storable(self.content or "")
        texts = (f"[{p.type} left out]" if p.text is None else p.text for p in self.content)
        return storable("\n".join(texts))


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Chat(BaseModel):
    """Other fields, such as `temperature` and `tools`, are ignored: the graph has its own."""

    model: str
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: int | None = None
    response_format: ResponseFormat | None = None
    tool_choice: object = None

    @field_validator("n", "tool_choice")
    @classmethod
    def _refuse_demand(cls, value: object) -> object:
        # A client that sends one of these would misread an answer that ignored it.
        if value not in (None, 1, "auto", "none"):
            raise ValueError("a graph gives one answer, with its own tools: leave it out")
        return value

    @property
    def json_format(self) -> ResponseFormat | None:
        asked = self.response_format
        return asked if asked and asked.type != "text" else None

    @property
    def is_chore(self) -> bool:
        """Whether the client wants a title or the like. It quotes requests that must not rerun."""
        said = [message for message in self.messages if message.role in ("user", "assistant")]
        if len(said) != 1:
            return False
        text, has_prompt = said[0].text(), len(self.messages) > 1
        return bool(
            _WRAPPED_CHAT.search(text)
            or (has_prompt and _SPEAKER.match(text))
            or (self.json_format and _SPEAKER.search(text))
        )

    def history(self) -> list[Json]:
        """The messages as text alone. Calls and results are dropped, so none can be planted."""
        self._check_question()
        history: list[Json] = []
        for message in self.messages:
            role = "system" if message.role == "developer" else message.role
            text = without_notes(message.text()) if role == "assistant" else message.text()
            if role not in ("tool", "function") and text.strip():
                history.append({"role": role, "content": text})
                if role == "assistant" and (sources := sources_in_notes(message.text())):
                    history[-1]["response_metadata"] = {"kind": "turn_answer", "sources": sources}
        if next(m["role"] for m in reversed(history) if m["role"] != "system") == "assistant":
            history.append({"role": "user", "content": _CONTINUE})
        if self.json_format:
            history.append({"role": "system", "content": self.json_format.instruction()})
        # The graph takes the last message for the question, and some clients end on a system one.
        return sorted(history, key=lambda message: message["role"] != "system")

    def _check_question(self) -> None:
        asked = next((m for m in reversed(self.messages) if m.role == "user"), None)
        if asked is None or not asked.text().strip():
            raise Invalid("There is no question: end `messages` with one whose role is `user`.")
        for part in asked.content if isinstance(asked.content, list) else ():
            if part.text is None:
                raise Invalid(f"Only text can be read: ask again without the {part.type:.40} part.")
