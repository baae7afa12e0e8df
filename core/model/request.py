"""One question to the model: what it is shown, and how the request is sent."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import orjson
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import Runnable

from stepwell.model import media, opaque, plan, window
from stepwell.model.parsing import Reply
from stepwell.model.profile import Profile, reply_limit
from stepwell.model.prompt import forgotten_note, system_prompt
from stepwell.turns import latest_turn, text_of

Caller = Runnable[LanguageModelInput, AIMessage]


@dataclass(frozen=True)
class Objection:
    words: str
    tools: Collection[str] = ()
    """Where a schema can enforce it, the next reply must call one of these.
    They only read, or the model has just chosen them."""
    hides_examples: bool = False
    puts_off: Sequence[str] = ()
    """The tools that the reply chose, where they only have to wait for those above."""


@dataclass(frozen=True)
class LastRound:
    """The only calls that may be made before the last word."""

    words: str
    tools: Collection[str]
    hides_others: bool = False
    """At first the other tools are still sent, since leaving them out would miss the cache."""


@dataclass(frozen=True)
class Prompt:
    sent: list[BaseMessage]
    shown: list[BaseMessage]
    """The thread's messages that it was made from."""
    thread_tokens: int
    tokens: int
    """With the instructions and the tools. Both are cautious estimates."""
    is_whole: bool
    """Whether all of the thread is shown, uncut."""


@dataclass(frozen=True)
class Request:
    model: BaseChatModel
    profile: Profile
    messages: Sequence[BaseMessage]
    tools: Sequence[plan.Schema]
    """Each is an OpenAI function: a name, a description and parameters."""
    instructions: Sequence[str]
    history_turns: int | None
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
    last_round: LastRound | None = None
    """An exception to `last_word`."""
    reminders: Mapping[str, str] = field(default_factory=dict)
    """Lines that follow results, by the result's id. They are never stored."""
    history_tools: Sequence[str] = ()
    """Those that find what has left the window."""

    @property
    def is_plan(self) -> bool:
        return self.profile.is_plan

    @cached_property
    def tool_names(self) -> tuple[str, ...]:
        return tuple(tool["name"] for tool in self.tools)

    def stricter(self) -> "Request":
        """After a call that was not allowed: without the other tools, and then without any."""
        if self.last_round and not self.last_round.hides_others:
            return replace(self, last_round=replace(self.last_round, hides_others=True))
        return replace(self, last_round=None)

    def room_tokens(self) -> int:
        """How much of the context window is left for the thread."""
        profile, size = self.profile, self.profile.window_tokens
        output = reply_limit(profile.output_tokens, size) or size // 8
        fixed = self._fixed_tokens(self._system(has_forgotten=True))
        room = size - output - fixed - 150 - window.count_tokens(self.form.after_question)
        if profile.quirks.known.truncates:  # There, a wrong estimate brings no error.
            room = int(room / window.density(self.messages[-12:]))
        return max(room, 256)

    def prompt(
        self, tokens: int, withheld: Collection[str], refused: Collection[str], notes: Sequence[str]
    ) -> Prompt:
        """`withheld` names whole messages, and `refused` images and other media."""
        shown, has_forgotten = window.fit(
            self.messages, tokens=tokens, turns=self.history_turns, withheld=withheld
        )
        system, model = self._system(has_forgotten), opaque.name_of(self.model)
        body = media.with_tool_images([self._reminded(m) for m in shown], refused)
        body = plan.transcribe(body, self.form) if self.is_plan else body
        body = [media.without_refused(opaque.with_blocks(m, model), refused) for m in body]
        closing = self.last_round.words if self.last_round else self.last_word
        if note := "\n".join(filter(None, [self.form.after_question, closing, *notes])):
            # Some chat templates refuse two user messages in a row.
            if body and body[-1].type == "human" and isinstance(body[-1].content, str):
                note = f"{body.pop().content}\n\n{note}"
            body.append(HumanMessage(note))
        body = media.with_users_joined(body)
        size = window.size_of(shown)
        is_whole = not has_forgotten and set(map(id, shown)) == {
            id(message) for message in self.messages if message.type != "system"
        }
        total = size + self._fixed_tokens(system)
        return Prompt([SystemMessage(system), *body], shown, size, total, is_whole)

    def caller(self, heard: Objection) -> tuple[Caller, dict[str, Any]]:
        """What to call, and with which options."""
        last, mode = self.last_round, self.profile.json_mode
        offered = self.form.tools or self.tool_names
        names = last.tools if last else () if self.last_word else heard.tools or offered
        allowed = [tool for tool in self.tools if tool["name"] in names]
        sent = allowed if last and last.hides_others else self.tools
        tools = [{"type": "function", "function": tool} for tool in sent]
        if mode is None:
            return (self.model if self.is_plan or not tools else self.model.bind_tools(tools)), {}
        if not self.is_plan:
            # The tools stay in a last request, since leaving them out would miss the cache.
            choice = {"tool_choice": "none"} if self.last_word and not last else {}
            return self.model, {"tools": tools, **choice} if tools else {}
        if mode == "object":
            return self.model, {"response_format": {"type": "json_object"}}
        schema = plan.reply_schema(
            allowed,
            latest_turn(self.messages),
            self.form,
            must_call=self.must_call or self.form.must_call or bool(heard.tools),
        )
        shape = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        return self.model, {"response_format": shape}

    def _reminded(self, message: BaseMessage) -> BaseMessage:
        line = self.reminders.get(message.id or "")
        return media.with_line(message, line) if line else message

    def _fixed_tokens(self, system: str) -> int:
        tools = 0 if self.is_plan else self._tool_tokens
        # English prose runs to about four characters a token, not the cautious three.
        return (window.count_tokens(system) + tools) * 7 // 8

    @cached_property
    def _tool_tokens(self) -> int:
        return window.count_tokens(orjson.dumps(self.tools).decode())

    @cached_property
    def _extras(self) -> list[str]:
        own = [text_of(message) for message in self.messages if message.type == "system"]
        return list(dict.fromkeys([*self.instructions, *own]))

    def _system(self, has_forgotten: bool) -> str:
        ending = forgotten_note(self.history_tools) if has_forgotten else ""
        form = self.form if self.is_plan else None
        return system_prompt(self.tools, self._extras, form, ending=ending)
