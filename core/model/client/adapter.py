"""The chat model for DeepSeek, the embedded engine and any OpenAI-compatible server."""

import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing
from functools import cached_property
from typing import Any

from anyio.from_thread import start_blocking_portal
from langchain_core.callbacks import AsyncCallbackManager
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.utils.function_calling import convert_to_json_schema
from langchain_openai.chat_models.base import BaseChatOpenAI
from langgraph.constants import TAG_NOSTREAM
from pydantic import Field

from stepwell.langgraph_internals import StreamMessagesHandler
from stepwell.model.client.address import Address, read_address
from stepwell.model.client.assembly import Json
from stepwell.model.client.mending import mend
from stepwell.model.client.payload import write_messages, write_parameters
from stepwell.model.client.responses import stream_response
from stepwell.model.client.stated_window import StatedWindow, ask_for_window
from stepwell.model.client.transport import stream_chunks
from stepwell.model.faults import as_refusal
from stepwell.model.profile import reply_limit
from stepwell.model.quirks import Quirks, RequestForm
from stepwell.turns import text_of

logger = logging.getLogger(__name__)

MOST_FORMS = 8


class ChatModel(BaseChatOpenAI):
    """Asks in the form that the server wants, and reads a stream in batches, not token by token."""

    timeout_seconds: float
    quirks: Quirks = Field(exclude=True, repr=False)
    options: Mapping[str, object] = Field(exclude=True, repr=False)
    """The user's own, laid over every request."""
    is_deepseek: bool = False
    thinks: bool = False

    async def ask_for_window(self) -> StatedWindow:
        return await ask_for_window(self._address, self._headers(self._form), self.model_name)

    def astream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AIMessageChunk]:
        """LangChain's reports on a call and its tokens cost more than reading them does.

        So they are left out where nobody would hear them, and there is no content to convert.
        """
        messages = self._convert_input(input).to_messages()
        if all(isinstance(each.content, str) for each in messages) and self._is_unheard(config):
            return self._chunks(messages, kwargs)
        return super().astream(messages, config, **kwargs)

    def _is_unheard(self, config: RunnableConfig | None) -> bool:
        config = ensure_config(config)
        if TAG_NOSTREAM not in config["tags"] or self.rate_limiter:
            return False
        # This adds the tracers and other handlers that the environment or a context asks for.
        manager = AsyncCallbackManager.configure(config["callbacks"], self.callbacks, self.verbose)
        return all(isinstance(handler, StreamMessagesHandler) for handler in manager.handlers)

    def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        closing = aclosing(self._astream(*args, **kwargs))
        with start_blocking_portal() as loop, loop.wrap_async_context_manager(closing) as chunks:
            while chunk := loop.call(lambda: anext(chunks, None)):
                yield chunk

    async def _astream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, *_: object, **kwargs: Any
    ) -> AsyncGenerator[ChatGenerationChunk]:
        if is_typed := isinstance(shape := kwargs.get("response_format"), type):
            schema = {"name": shape.__name__, "schema": convert_to_json_schema(shape)}
            kwargs["response_format"] = {"type": "json_schema", "json_schema": schema}
        text = ""
        async with aclosing(self._chunks(messages, {"stop": stop, **kwargs})) as chunks:
            async for chunk in chunks:
                text += chunk.text if is_typed else ""
                if text and chunk.chunk_position == "last" and not chunk.tool_calls:
                    chunk.additional_kwargs.setdefault("parsed", json.loads(text))
                yield ChatGenerationChunk(message=chunk)

    async def _chunks(
        self, messages: list[BaseMessage], given: Json
    ) -> AsyncGenerator[AIMessageChunk]:
        first, rest = await self._begin(messages, self._wanted(given))
        async with aclosing(rest):
            yield first
            async for chunk in rest:
                yield chunk

    def _wanted(self, given: Json) -> Json:
        wanted: Json = {
            "model": self.model_name,
            "max_tokens": reply_limit(self.max_tokens, self.quirks.known.window_tokens),
            "temperature": self.temperature,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if self.is_deepseek:
            wanted["thinking"] = {"type": "enabled" if self.thinks else "disabled"}
        return wanted | (given.pop("extra_body", None) or {}) | given | dict(self.options)

    async def _begin(
        self, messages: list[BaseMessage], wanted: Json
    ) -> tuple[AIMessageChunk, AsyncGenerator[AIMessageChunk]]:
        """Ask until the server accepts a form, and remember only that one."""
        tried = [self._form]
        while True:
            sent, chunks = self._send(messages, wanted, form := tried[-1])
            try:
                first = await anext(chunks)
                break
            except Exception as error:
                if len(tried) == MOST_FORMS or not (refusal := as_refusal(error)):
                    raise
                forms = mend(refusal, sent, form, self.options, thinks=self.thinks)
                if not (untried := next((each for each in forms if each not in tried), None)):
                    raise
                tried.append(untried)
        if len(tried) > 1:
            for name in (form.dropped - tried[0].dropped).intersection(self.options):
                logger.warning("The model refuses %s of STEPWELL_MODEL_OPTIONS: left out.", name)
            await self.quirks.learn(form=form.model_copy(update={"is_opaque_stale": False}))
        return first, chunks

    def _send(
        self, messages: list[BaseMessage], wanted: Json, form: RequestForm
    ) -> tuple[Json, AsyncGenerator[AIMessageChunk]]:
        sent, headers, address = write_parameters(wanted, form), self._headers(form), self._address
        is_chosen = sent.pop("use_responses_api", False) or address.is_responses_route
        if is_chosen or form.needs_responses_api:
            if form.is_opaque_stale:
                messages = [_text_only(message) for message in messages]
            base = address.responses_base
            return sent, stream_response(base, headers, messages, sent, self.timeout_seconds)
        name, is_deepseek = sent["model"], self.is_deepseek
        sent["messages"] = write_messages(messages, name, form, is_deepseek=is_deepseek)
        url = address.url("/chat/completions")
        return sent, stream_chunks(url, headers, sent, self.timeout_seconds)

    @cached_property
    def _address(self) -> Address:
        return read_address(str(self.openai_api_base), self.model_name)

    @property
    def _form(self) -> RequestForm:
        form = self.quirks.known.form
        return (
            form.model_copy(update={"needs_key_header": True}) if self._address.is_azure else form
        )

    def _headers(self, form: RequestForm) -> dict[str, str]:
        key = self.root_client.api_key
        # Azure reads a key from its own header, and a sign-in token, a JWT, from the usual one.
        is_named = form.needs_key_header and not key.startswith("eyJ")
        return {"Authorization": f"Bearer {key}", **({"api-key": key} if is_named else {})}


def _text_only(message: BaseMessage) -> BaseMessage:
    is_reply = message.type == "ai"
    return message.model_copy(update={"content": text_of(message)}) if is_reply else message
