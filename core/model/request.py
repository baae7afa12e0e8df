"""One question to the model: what it is shown, and how the request is sent."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import Runnable

from stepwell.model import plan, window
from stepwell.model.parsing import Reply
from stepwell.model.profile import Profile
from stepwell.model.prompt import system_prompt
from stepwell.turns import latest_turn, text_of

Caller = Runnable[LanguageModelInput, AIMessage]


@dataclass(frozen=True)
class Objection:
    words: str
    tools: Collection[str] = ()
    """Where a schema can enforce it, the next reply must call one of these. They only read."""


@dataclass(frozen=True)
class Request:
    model: BaseChatModel
    profile: Profile
    messages: Sequence[BaseMessage]
    tools: Sequence[plan.Schema]
    """Each is an OpenAI function: a name, a description and parameters."""
    instructions: Sequence[str]
    history_turns: int
    seconds: float
    form: plan.PlanFormat
    """Used in `plan` style only."""
    must_call: bool = False
    last_word: str = ""
    """Where set, no more calls may be made, and this tells the model why."""
    objection: Callable[[Reply], Objection | None] = lambda reply: None
    """A reason to send a well-formed reply back. It is used at most once."""
    demand: Objection | None = None
    """One that would be raised against any answer, and so is made before the first reply."""

    @property
    def is_plan(self) -> bool:
        return self.profile.style == "plan"

    def room_tokens(self) -> int:
        """How much of the context window is left for the thread."""
        profile = self.profile
        fixed = self._system(has_forgotten=True)
        if not self.is_plan:
            fixed += orjson.dumps(self.tools).decode()
        output = profile.output_tokens or profile.context_tokens // 8
        # English prose runs to about four characters a token, not the cautious three.
        room = profile.context_tokens - output - window.count_tokens(fixed) * 7 // 8 - 150
        return max(room, 256)

    def prompt(
        self, tokens: int, withheld: Collection[str], notes: Sequence[str]
    ) -> tuple[list[BaseMessage], list[BaseMessage]]:
        """What is sent, and the thread's messages that it was made from."""
        shown, has_forgotten = window.fit(
            self.messages, tokens=tokens, turns=self.history_turns, withheld=withheld
        )
        sent = [SystemMessage(self._system(has_forgotten))]
        body = plan.transcribe(shown, self.form) if self.is_plan else list(shown)
        if note := "\n".join(filter(None, [self.last_word, *notes])):
            # Some chat templates refuse two user messages in a row.
            if body and body[-1].type == "human" and isinstance(body[-1].content, str):
                note = f"{body.pop().content}\n\n{note}"
            body.append(HumanMessage(note))
        return [*sent, *body], shown

    def caller(self, heard: Objection) -> tuple[Caller, dict[str, Any]]:
        """What to call, and with which options."""
        tools = [{"type": "function", "function": tool} for tool in self.tools]
        mode = self.profile.json_mode
        if mode is None:
            return (self.model if self.is_plan or not tools else self.model.bind_tools(tools)), {}
        if not self.is_plan:
            # The tools stay in a last request, since leaving them out would miss the cache.
            choice = {"tool_choice": "none"} if self.last_word else {}
            return self.model, {"tools": tools, **choice} if tools else {}
        if mode == "object":
            return self.model, {"response_format": {"type": "json_object"}}
        allowed = [t for t in self.tools if not heard.tools or t["name"] in heard.tools]
        schema = plan.reply_schema(
            () if self.last_word else allowed,
            latest_turn(self.messages),
            self.form,
            must_call=self.must_call or bool(heard.tools),
        )
        shape = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        return self.model, {"response_format": shape}

    def _system(self, has_forgotten: bool) -> str:
        own = [text_of(message) for message in self.messages if message.type == "system"]
        extras = list(dict.fromkeys([*self.instructions, *own]))
        form = self.form if self.is_plan else None
        return system_prompt(self.tools, extras, form, has_forgotten=has_forgotten)
