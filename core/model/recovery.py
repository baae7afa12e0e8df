"""Getting one usable reply from a model that may stall, break off, ramble or be refused."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncGenerator, Iterator
from dataclasses import replace
from typing import cast

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langgraph.constants import TAG_NOSTREAM

from stepwell.errors import ModelError, phrase
from stepwell.model import media, opaque, truncation
from stepwell.model.faults import (
    MOST_REPLY_BYTES,
    Fault,
    bytes_in,
    diagnose,
    early_end,
    is_cut,
    suspects_in,
)
from stepwell.model.live_text import LiveText, visible
from stepwell.model.parsing import MAYBE_AN_EXAMPLE, BadReply, Reply, parse, unopened_thought
from stepwell.model.profile import reply_limit
from stepwell.model.request import Objection, Prompt, Request
from stepwell.notes import ReplyNotes
from stepwell.state import total_usage
from stepwell.text import storable
from stepwell.turns import latest_turn, text_of, withheld_in

BAD_REPLY_TRIES = 3
BACKOFF_SECONDS = (0.25, 1, 2, 4)

_MALFORMED = "Your tool call could not be read, and nothing was run. Send it again. {}"
_WAS_CUT = "Your reply was cut off at the length limit, and nothing was run. Make it shorter."
_NOT_ALLOWED = "That tool can no longer be called."
_NO_CALLS = "Make no call. Answer in words."
_SLOW = (
    "The model gave no complete reply within {seconds} seconds; try again, or raise"
    " STEPWELL_MODEL_TIMEOUT_SECONDS."
)
_UNUSABLE = (
    "The model gave no usable reply in {tries} tries ({cause}); ask again, or use another model."
)


class OutOfTime(ModelError):
    """The request's one deadline passed."""


class Exchange:
    """All the attempts at one reply. `usage` and `message` hold even when `ask` raises."""

    def __init__(self, request: Request, live_text: LiveText) -> None:
        self.usage = total_usage()
        self.live_text = live_text
        self.form = request.form
        self._request = request
        self._started = time.monotonic()
        self._tokens = request.room_tokens()
        self._heard = request.demand
        self._feedback = [self._heard.words] if self._heard else []
        self.withheld: list[str] = []
        self._suspects: Iterator[list[str]] | None = None
        self._pauses = iter(BACKOFF_SECONDS)
        self._quirks = request.profile.quirks
        self._refused: list[str] = []
        """Media that are left out on a guess, until a reply confirms it."""
        self._overflow: Fault | None = None
        self._raw = ""
        self._prompt_tokens = 0
        self._extras: dict[str, object] = {}

    async def ask(self) -> Reply:
        """A reply, which may be marked as cut, or a `ModelError`."""
        try:
            async with asyncio.timeout(self._request.seconds) as deadline:
                while True:
                    if reply := await self._attempt():
                        return reply
        except (TimeoutError, ModelError) as error:
            # The connection's own timer, if it fires at the same moment, swallows the deadline's.
            if isinstance(error, ModelError) and not deadline.expired():
                raise
            raise OutOfTime(phrase("slow", _SLOW, seconds=f"{self._request.seconds:g}")) from None

    def message(self, reply: Reply, notes: ReplyNotes) -> AIMessage:
        """Finish the stream, and return the reply as the thread will store it."""
        self.live_text.show(reply.text, is_whole=True)
        usage = self.usage
        notes = notes | {"seconds": round(time.monotonic() - self._started, 3)}
        if self.withheld:
            notes["withheld"] = self.withheld
        if self._heard and self._heard.puts_off:
            notes["put_off"] = list(self._heard.puts_off)
        if self._prompt_tokens > (0 if reply.calls else truncation.SMALLEST_WINDOW // 2):
            notes["prompt_tokens"] = self._prompt_tokens
        return AIMessage(
            reply.text,
            id=self.live_text.message_id,
            tool_calls=reply.calls,
            additional_kwargs=self._extras,
            response_metadata=dict(notes),
            usage_metadata={
                "input_tokens": usage["input_tokens"],
                "output_tokens": usage["output_tokens"],
                "total_tokens": usage["input_tokens"] + usage["output_tokens"],
                "input_token_details": {"cache_read": usage["cached_tokens"]},
            },
        )

    def notice(self) -> str:
        """What an answer must add about content that the model was not shown."""
        messages = self._request.messages
        hidden = withheld_in(latest_turn(messages)).union(self.withheld)
        # A refused question has had its own error.
        is_withheld = bool(hidden) and any(m.id in hidden and m.type != "human" for m in messages)
        return media.notice(messages, self._quirks.known.refused_media, is_withheld=is_withheld)

    async def _attempt(self) -> Reply | None:
        request, prompt = self._request, self._prompt()
        is_large = prompt.thread_tokens > truncation.ASK_ABOVE_TOKENS or not prompt.is_whole
        if is_large and await truncation.learn_window(request) and not self._overflow:
            self._tokens = request.room_tokens()
            prompt = self._prompt()
        try:
            is_live = not truncation.is_at_risk(request, prompt)
            message = await self._stream(prompt.sent, is_live=is_live)
            fault = await truncation.find_truncation(request, prompt, message, self._count)
        except Exception as error:
            if (fault := diagnose(error)) is None:
                raise
            self._raw = self._raw if is_live else ""
        if fault:
            return await self._overcome(fault, prompt)
        await self._remember(prompt)
        if fault := early_end(message, self._raw):
            return await self._overcome(fault, prompt)
        if is_cut(message):
            return self._after_cut(has_calls=bool(message.tool_calls or message.invalid_tool_calls))
        return self._read(message, prompt)

    def _prompt(self) -> Prompt:
        refused = (*self._quirks.known.refused_media, *self._refused)
        return self._request.prompt(self._tokens, self.withheld, refused, self._feedback[-1:])

    async def _stream(self, sent: list[BaseMessage], *, is_live: bool) -> AIMessage:
        request, self._raw, shown = self._request, "", ""
        is_live = is_live and self.live_text.is_watched
        is_thinking, is_plan = self._quirks.known.thinks_aloud, request.is_plan
        chunks: list[AIMessage] = []
        room = MOST_REPLY_BYTES
        async with self._call(sent) as stream:
            async for chunk in stream:
                chunks.append(chunk)
                if (size := bytes_in(chunk)) > room:
                    return self._cut_off(chunks, room)
                room -= size
                if chunk.content:
                    self._raw += storable(text_of(chunk))
                    if is_live and (not is_thinking or "</think>" in self._raw):
                        tools = request.tool_names
                        shown = visible(self._raw, is_plan=is_plan, tools=tools, shown=shown)
                        self.live_text.show(shown)
        message = self._join(chunks)
        self._prompt_tokens = (
            message.usage_metadata["input_tokens"] if message.usage_metadata else 0
        )
        self._extras = {
            key: storable(value) if isinstance(value, str) else value
            for key, value in message.additional_kwargs.items()
            if key not in ("tool_calls", "function_call")
        } | opaque.blocks_to_keep(message, opaque.name_of(request.model))
        return message

    def _cut_off(self, chunks: list[AIMessage], room: int) -> AIMessage:
        """For a model that goes on past any length limit. Only its text is kept."""
        self._raw += storable(text_of(chunks[-1])[:room])
        self._prompt_tokens, self._extras = 0, {}
        ending = {"response_metadata": {"finish_reason": "length"}}
        return self._join(chunks).model_copy(update=ending)

    async def _count(self, sent: list[BaseMessage] | None) -> int:
        async with self._call(sent) as stream:
            used = self._join([chunk async for chunk in stream]).usage_metadata
        return used["input_tokens"] if used else 0

    def _call(
        self, sent: list[BaseMessage] | None
    ) -> contextlib.aclosing[AsyncGenerator[AIMessage]]:
        caller, options = self._request.caller(self._heard or Objection(""))
        if sent is None:
            caller, options, sent = self._request.model, {}, [HumanMessage("Say OK.")]
        self.usage["model_calls"] += 1
        # LangGraph would stream the raw tokens. Only what is fit to show may go out.
        stream = caller.astream(sent, {"tags": [TAG_NOSTREAM]}, **options)
        return contextlib.aclosing(cast(AsyncGenerator[AIMessage], stream))

    def _join(self, chunks: list[AIMessage]) -> AIMessage:
        pieces = [chunk for chunk in chunks if isinstance(chunk, AIMessageChunk)]
        # A model that cannot stream gives one whole message.
        message = add_ai_message_chunks(*pieces) if pieces else chunks[0]
        if used := message.usage_metadata:
            self.usage["input_tokens"] += used["input_tokens"]
            self.usage["output_tokens"] += used["output_tokens"]
            self.usage["cached_tokens"] += used.get("input_token_details", {}).get("cache_read", 0)
        return message

    async def _remember(self, prompt: Prompt) -> None:
        """The server took this prompt, so the guesses that led to it were right."""
        quirks, known = self._quirks, self._quirks.known
        if self._refused:
            refused = (*known.refused_media, *self._refused)[-media.MOST_REMEMBERED :]
            self._refused = []
            await quirks.learn(refused_media=refused)
        if self._overflow and not self._overflow.window_tokens:
            size = self._tokens + prompt.tokens - prompt.thread_tokens
            size += min(self._request.profile.output_tokens or size // 7, size // 3)
            if size > truncation.SMALLEST_WINDOW:
                await quirks.learn(window_tokens=size)
        if known.thinks_aloud != (thinks_aloud := bool(unopened_thought(self._raw))):
            await quirks.learn(thinks_aloud=thinks_aloud)

    def _read(self, message: AIMessage, prompt: Prompt) -> Reply | None:
        try:
            reply = parse(
                message,
                prompt.shown,
                is_plan=self._request.is_plan,
                tools=self._request.tool_names,
                allows_examples=MAYBE_AN_EXAMPLE in self._feedback,
            )
            return self._accept(reply)
        except BadReply as bad:
            if self._send_back(str(bad)):
                return None
            said = phrase("unusable", _UNUSABLE, tries=BAD_REPLY_TRIES, cause=bad.cause)
            raise ModelError(said) from None

    def _text_so_far(self) -> str:
        # The full stop shows that a last word was not the start of a tool's name.
        request, whole = self._request, visible(self._raw, is_plan=self._request.is_plan)
        return visible(f"{whole}.", is_plan=False, tools=request.tool_names)[: len(whole)]

    def _accept(self, reply: Reply) -> Reply | None:
        request = self._request
        allowed = request.last_round.tools if request.last_round else ()
        if request.last_word and reply.calls and all(c["name"] not in allowed for c in reply.calls):
            self._request = request.stricter()
            feedback = _NOT_ALLOWED if self._request.last_round else _NO_CALLS
            raise BadReply(feedback, "it kept calling tools")
        if self._heard or len(self._feedback) == BAD_REPLY_TRIES - 1:
            return reply
        if not (objection := request.objection(reply)):
            return reply
        self._heard = objection
        if objection.hides_examples:
            self._request = replace(request, form=request.form.without_examples())
        self._send_back(objection.words)
        return None

    def _after_cut(self, *, has_calls: bool) -> Reply | None:
        """Cut text is still an answer. A cut call is never completed, so it is asked for again."""
        text = "" if has_calls else self._text_so_far()
        if not text and self._send_back(_WAS_CUT):
            return None
        return Reply(text, is_cut=True)

    def _send_back(self, feedback: str) -> bool:
        self._feedback.append(storable(feedback))
        return len(self._feedback) < BAD_REPLY_TRIES

    async def _overcome(self, fault: Fault, prompt: Prompt) -> Reply | None:
        """Change what the fault calls for and return None to try again, or give up."""
        # Some servers refuse an image with the status of a passing fault.
        is_media_named = fault.kind == "passing" and media.is_refused_in(fault.cause)
        if fault.kind == "passing" and not (is_media_named and self._leave_out(fault, prompt)):
            return await self._wait(fault)
        if not (is_media_named or await self._change(fault, prompt)):
            raise ModelError(fault.message)
        return None

    async def _wait(self, fault: Fault) -> Reply | None:
        if (pause := next(self._pauses, None)) is not None and self._has_time(fault):
            await asyncio.sleep(max(fault.wait_seconds, pause * random.uniform(0.5, 1)))
            return None
        if text := self._text_so_far():
            return Reply(text, is_cut=True)
        raise ModelError(fault.message)

    async def _change(self, fault: Fault, prompt: Prompt) -> bool:
        """Whether there is another request to try."""
        profile = self._request.profile
        if fault.kind == "bad_call":
            return self._send_back(_MALFORMED.format(fault.cause))
        if fault.kind == "no_tools" and not profile.is_plan and not profile.is_style_set:
            await self._quirks.learn(lacks_tools=True)
            self._tokens = self._request.room_tokens()
            return True
        if fault.kind == "too_long" and await self._shrink(fault, prompt):
            return True
        if fault.kind in ("refused", "too_long") and self._leave_out(fault, prompt):
            return True
        if fault.kind == "moderated":
            self._suspects = self._suspects or suspects_in(prompt.shown)
            self.withheld = next(self._suspects, [])
        return fault.kind == "moderated" and bool(self.withheld)

    async def _shrink(self, fault: Fault, prompt: Prompt) -> bool:
        profile, known = self._request.profile, self._quirks.known
        limit = reply_limit(profile.output_tokens, known.window_tokens)
        if fault.window_tokens:
            await self._quirks.learn(window_tokens=fault.window_tokens)
        self._overflow, self._raw = fault, ""
        self._tokens = min(self._tokens, self._request.room_tokens())
        if limit != reply_limit(profile.output_tokens, self._quirks.known.window_tokens):
            return True
        if self._prompt().thread_tokens >= prompt.thread_tokens:
            self._tokens = min(self._tokens, prompt.thread_tokens) // 2
        return self._prompt().thread_tokens < prompt.thread_tokens

    def _leave_out(self, fault: Fault, prompt: Prompt) -> bool:
        refused = (*self._quirks.known.refused_media, *self._refused)
        self._refused += (guess := media.next_guess(prompt.shown, refused, fault.cause))
        return bool(guess)

    def _has_time(self, fault: Fault) -> bool:
        return time.monotonic() - self._started + fault.wait_seconds < self._request.seconds
