"""The chat model for DeepSeek, the embedded engine and any OpenAI-compatible server."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any

from anyio.from_thread import start_blocking_portal
from langchain_core.messages import BaseMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.utils.function_calling import convert_to_json_schema
from langchain_openai.chat_models.base import BaseChatOpenAI

from stepwell.model.transport import REASONING, stream_chunks


class ChatModel(BaseChatOpenAI):
    """Keeps the model's reasoning, and reads a stream in batches, not token by token."""

    timeout_seconds: float
    returns_reasoning: bool = False
    """DeepSeek wants each assistant message back with its reasoning, even an empty one."""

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
        options = {"max_tokens": self.max_tokens, "temperature": self.temperature, "stop": stop}
        options |= {**(self.extra_body or {}), **(kwargs.pop("extra_body", None) or {}), **kwargs}
        payload = {
            "model": self.model_name,
            "messages": [self._as_sent(message) for message in messages],
            **{key: value for key, value in options.items() if value is not None and key[0] != "_"},
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        url = f"{self.openai_api_base}/chat/completions"
        chunks = stream_chunks(url, self.root_client.api_key, payload, self.timeout_seconds)
        text = ""
        async with aclosing(chunks):
            async for chunk in chunks:
                text += chunk.text if is_typed else ""
                if text and chunk.chunk_position == "last" and not chunk.tool_calls:
                    chunk.additional_kwargs["parsed"] = json.loads(text)
                yield ChatGenerationChunk(message=chunk)

    def _as_sent(self, message: BaseMessage) -> dict[str, object]:
        sent = convert_to_openai_messages(message)
        reasoning = message.additional_kwargs.get(REASONING)
        if sent["role"] == "tool":
            sent.pop("name", None)
        elif sent["role"] == "assistant":
            if "tool_calls" in sent:
                sent["content"] = sent["content"] or None
            if self.returns_reasoning or reasoning is not None:
                sent[REASONING] = reasoning or ""
        return sent
