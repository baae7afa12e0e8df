"""The chat model for DeepSeek, the embedded engine and any OpenAI-compatible server."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_openai.chat_models.base import BaseChatOpenAI

from stepwell.model.transport import REASONING, stream_chunks


class ChatModel(BaseChatOpenAI):
    """Keeps the model's reasoning, and reads a stream in batches, not token by token."""

    returns_reasoning: bool = False
    """DeepSeek wants each assistant message back with its reasoning, even an empty one."""

    streaming: bool = True
    use_responses_api: bool | None = False
    require_finish_signal: bool | None = True
    max_retries: int | None = 0
    """Retries belong to `recovery`, which keeps them all inside one deadline."""

    def _should_stream(self, **kwargs: Any) -> bool:
        return True

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        messages = self._convert_input(input_).to_messages()
        payload = super()._get_request_payload(messages, stop=stop, **kwargs)
        for message, sent in zip(messages, payload["messages"], strict=True):
            reasoning = message.additional_kwargs.get(REASONING)
            if sent["role"] == "assistant" and (self.returns_reasoning or reasoning is not None):
                sent[REASONING] = reasoning or ""
        return payload

    def _convert_chunk_to_generation_chunk(
        self,
        chunk: dict[str, Any],
        default_chunk_class: type,
        base_generation_info: dict[str, Any] | None,
    ) -> ChatGenerationChunk | None:
        converted = super()._convert_chunk_to_generation_chunk(
            chunk, default_chunk_class, base_generation_info
        )
        if converted and chunk.get("choices"):
            reasoning = chunk["choices"][0]["delta"].get(REASONING)
            if reasoning is not None:
                converted.message.additional_kwargs[REASONING] = reasoning
        return converted

    async def _astream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, *_: Any, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        payload = self._get_request_payload(messages, stop=stop, **kwargs)
        payload |= payload.pop("extra_body", None) or {}
        payload |= {"stream": True, "stream_options": {"include_usage": True}}
        url = f"{self.openai_api_base}/chat/completions"
        chunks = stream_chunks(url, self.root_client.api_key, payload)
        async with aclosing(chunks):
            async for chunk in chunks:
                if converted := self._convert_chunk_to_generation_chunk(
                    chunk, AIMessageChunk, None
                ):
                    yield converted
