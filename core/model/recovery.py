"""Getting one usable reply from a model that may stall, break off, ramble or be refused."""

import asyncio
import contextlib
import itertools
import random
import re
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import cast

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langgraph.constants import TAG_NOSTREAM

from stepwell.errors import ModelError
from stepwell.model.faults import Fault, diagnose
from stepwell.model.live_text import LiveText, visible
from stepwell.model.parsing import BadReply, Reply, parse
from stepwell.model.request import Objection, Request
from stepwell.model.window import size_of
from stepwell.notes import ReplyNotes
from stepwell.state import total_usage
from stepwell.text import storable
from stepwell.turns import latest_turn, results_in, rounds_in, text_of

BAD_REPLY_TRIES = 3
BACKOFF_SECONDS = (0.25, 1, 2, 4)

# Each provider has its own words for a reply that did not end by itself.
_CUT = re.compile("length|max_tokens|window|filter|safety|sensitive|recitation", re.I)
_BROKEN_OFF = re.compile("insufficient|abort|error|timeout|cancel", re.I)
_WAS_CUT = "Your reply was cut off at the length limit, and nothing was run. Make it shorter."


class OutOfTime(ModelError):
    """The request's one deadline passed."""


class Exchange:
    """All the attempts at one reply. `usage` and `message` hold even when `ask` raises."""

    def __init__(self, request: Request, live_text: LiveText) -> None:
        self.usage = total_usage()
        self.live_text = live_text
        self._request = request
        self._started = time.monotonic()
        self._tokens = request.room_tokens()
        self._heard = request.demand
        self._feedback = [self._heard.words] if self._heard else []
        self.withheld: list[str] = []
        self._suspects: Iterator[list[str]] | None = None
        self._pauses = iter(BACKOFF_SECONDS)
        self._shown: list[BaseMessage] = []
        self._raw = ""
        self._extras: dict[str, object] = {}

    async def ask(self) -> Reply:
        """A reply, which may be marked as cut, or a `ModelError`."""
        try:
            async with asyncio.timeout(self._request.seconds):
                while True:
                    if reply := await self._attempt():
                        return reply
        except TimeoutError:
            raise OutOfTime(
                f"The model gave no complete reply within {self._request.seconds:g} seconds;"
                " try again, or raise STEPWELL_MODEL_TIMEOUT_SECONDS."
            ) from None

    def message(self, reply: Reply, notes: ReplyNotes) -> AIMessage:
        """Finish the stream, and return the reply as the thread will store it."""
        self.live_text.show(reply.text, is_whole=True)
        usage = self.usage
        notes = notes | {"seconds": round(time.monotonic() - self._started, 3)}
        if self.withheld:
            notes["withheld"] = self.withheld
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

    async def _attempt(self) -> Reply | None:
        prompt, self._shown = self._request.prompt(self._tokens, self.withheld, self._feedback[-1:])
        try:
            message = await self._stream(prompt)
        except Exception as error:
            if (fault := diagnose(error)) is None:
                raise
            return await self._overcome(fault)
        notes = message.response_metadata
        finish = notes.get("finish_reason") or notes.get("stop_reason") or notes.get("done_reason")
        if _BROKEN_OFF.search(str(finish)):
            said = f"The model's server broke off its reply ({finish}); try again later."
            return await self._overcome(Fault("passing", said))
        if _CUT.search(str(finish)):
            return self._after_cut(has_calls=bool(message.tool_calls or message.invalid_tool_calls))
        try:
            return self._accept(parse(message, self._shown, is_plan=self._request.is_plan))
        except BadReply as bad:
            if self._send_back(str(bad)):
                return None
            raise ModelError(
                f"The model gave no usable reply in {BAD_REPLY_TRIES} tries ({bad.cause});"
                " ask again, or use another model."
            ) from None

    async def _stream(self, prompt: list[BaseMessage]) -> AIMessage:
        caller, options = self._request.caller(self._heard or Objection(""))
        self.usage["model_calls"] += 1
        self._raw = ""
        chunks: list[AIMessage] = []
        # LangGraph would stream the raw tokens. Only what is fit to show may go out.
        stream = caller.astream(prompt, {"tags": [TAG_NOSTREAM]}, **options)
        async with contextlib.aclosing(cast(AsyncGenerator[AIMessage, None], stream)):
            async for chunk in stream:
                chunks.append(chunk)
                if chunk.content:
                    self._raw += storable(text_of(chunk))
                    if self.live_text.is_watched:
                        self.live_text.show(self._visible())
        pieces = [chunk for chunk in chunks if isinstance(chunk, AIMessageChunk)]
        # A model that cannot stream gives one whole message.
        message = add_ai_message_chunks(*pieces) if pieces else chunks[0]
        self._extras = {
            key: storable(value) if isinstance(value, str) else value
            for key, value in message.additional_kwargs.items()
            if key not in ("tool_calls", "function_call")
        }
        if used := message.usage_metadata:
            self.usage["input_tokens"] += used["input_tokens"]
            self.usage["output_tokens"] += used["output_tokens"]
            self.usage["cached_tokens"] += used.get("input_token_details", {}).get("cache_read", 0)
        return message

    def _visible(self) -> str:
        return visible(self._raw, is_plan=self._request.is_plan)

    def _accept(self, reply: Reply) -> Reply | None:
        request = self._request
        if request.last_word and reply.calls:
            raise BadReply("Make no call. Answer in words.", "it kept calling tools")
        if self._heard or len(self._feedback) == BAD_REPLY_TRIES - 1:
            return reply
        if not (objection := request.objection(reply)):
            return reply
        self._heard = objection
        self._send_back(objection.words)
        return None

    def _after_cut(self, *, has_calls: bool) -> Reply | None:
        """Cut text is still an answer. A cut call is never completed, so it is asked for again."""
        text = "" if has_calls else self._visible()
        if not text and self._send_back(_WAS_CUT):
            return None
        return Reply(text, is_cut=True)

    def _send_back(self, feedback: str) -> bool:
        self._feedback.append(storable(feedback))
        return len(self._feedback) < BAD_REPLY_TRIES

    async def _overcome(self, fault: Fault) -> Reply | None:
        """Change what the fault calls for and return None to try again, or give up."""
        if fault.kind == "passing":
            if (pause := next(self._pauses, None)) is not None and self._has_time(fault):
                await asyncio.sleep(max(fault.wait_seconds, pause * random.uniform(0.5, 1)))
                return None
            if text := self._visible():
                return Reply(text, is_cut=True)
        if fault.kind == "too_long":
            size = size_of(self._shown)
            self._tokens = min(self._tokens, size) // 2
            if size_of(self._request.prompt(self._tokens, self.withheld, ())[1]) < size:
                return None
        if fault.kind == "moderated":
            self._suspects = self._suspects or _suspects(self._shown)
            self.withheld = next(self._suspects, [])
            if self.withheld:
                return None
        raise ModelError(fault.message)

    def _has_time(self, fault: Fault) -> bool:
        return time.monotonic() - self._started + fault.wait_seconds < self._request.seconds


def _suspects(shown: Sequence[BaseMessage]) -> Iterator[list[str]]:
    """Ever wider guesses at what a provider's moderation objects to, as it does not say."""
    turn = latest_turn(shown)
    newest = [result for calls in rounds_in(turn)[-1:] for _, result in calls if result]
    guesses: list[Sequence[BaseMessage]] = [
        *([result] for result in sorted(newest, key=lambda result: -len(result.content))[:4]),
        newest,
        [a for a, b in itertools.pairwise(shown) if a.type == b.type == "human"],  # Unanswered.
        results_in(shown),
        [*shown[: -len(turn)], *results_in(turn)],
    ]
    ids = (tuple(sorted(m.id for m in guess if m.id)) for guess in guesses)
    return (list(guess) for guess in dict.fromkeys(ids) if guess)
