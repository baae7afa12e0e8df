"""The chat model for DeepSeek, the embedded engine and any OpenAI-compatible server."""

from collections.abc import AsyncIterator
from typing import Any

import httpx2
import orjson
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_openai.chat_models.base import BaseChatOpenAI

REASONING = "reasoning_content"


class StreamError(ConnectionError):
    """The server reported a fault in the body of a reply whose status was 200."""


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
        # The client's own stream builds several objects for every token, which costs more CPU
        # than all the rest of a run.
        payload = self._get_request_payload(messages, stop=stop, **kwargs)
        payload |= payload.pop("extra_body", None) or {}
        payload |= {"stream": True, "stream_options": {"include_usage": True}}
        response = await self.root_async_client.post(
            "/chat/completions", cast_to=httpx2.Response, content=orjson.dumps(payload), stream=True
        )
        try:
            async for merged in _merge_deltas(_read_events(response)):
                if chunk := self._convert_chunk_to_generation_chunk(merged, AIMessageChunk, None):
                    yield chunk
        finally:
            await response.aclose()


async def _read_events(response: httpx2.Response) -> AsyncIterator[list[dict[str, Any]]]:
    """The stream's events, grouped as they arrived."""
    if "application/json" in response.headers.get("content-type", ""):
        yield [orjson.loads(await response.aread())]
        return
    unfinished = b""
    async for data in response.aiter_bytes():
        *lines, unfinished = (unfinished + data).split(b"\n")
        yield _parse_lines(lines)
    yield _parse_lines([unfinished])


def _parse_lines(lines: list[bytes]) -> list[dict[str, Any]]:
    bodies = (line[5:].strip() for line in lines if line.startswith(b"data:"))
    return [orjson.loads(body) for body in bodies if body and body != b"[DONE]"]


async def _merge_deltas(
    batches: AsyncIterator[list[dict[str, Any]]],
) -> AsyncIterator[dict[str, Any]]:
    """One chunk for the text of each batch, and a last one with the calls and the usage."""
    calls: dict[Any, dict[str, Any]] = {}
    ending: dict[str, Any] = {}
    finish = None
    async for events in batches:
        merged: dict[str, str] = {}
        for event in events:
            if event.get("error"):
                raise StreamError(orjson.dumps(event["error"]).decode())
            ending |= {key: event[key] for key in ("usage", "model") if event.get(key)}
            for choice in event.get("choices") or ():
                finish = choice.get("finish_reason") or finish
                _add_delta(choice.get("delta") or choice.get("message") or {}, merged, calls)
        if merged:
            yield {"choices": [{"delta": merged}]}
    last = {"delta": {"tool_calls": list(calls.values())}, "finish_reason": finish}
    yield ending | {"choices": [last]}


def _add_delta(delta: dict[str, Any], text: dict[str, str], calls: dict[Any, Any]) -> None:
    if content := delta.get("content"):
        text["content"] = text.get("content", "") + content
    if (reasoning := delta.get(REASONING)) is not None:
        text[REASONING] = text.get(REASONING, "") + reasoning
    for part in delta.get("tool_calls") or ():
        # Some servers number no calls, and some give every call the number 0.
        key, function = part.get("index"), part.get("function") or {}
        if key in calls and function.get("name") and part.get("id") not in (None, calls[key]["id"]):
            calls[object()] = calls.pop(key)
        blank = {"index": len(calls), "id": part.get("id"), "function": {"arguments": ""}}
        merged = calls.setdefault(key, blank)["function"]
        arguments = function.get("arguments") or ""
        merged["name"] = merged.get("name") or function.get("name")
        merged["arguments"] += (
            arguments if isinstance(arguments, str) else orjson.dumps(arguments).decode()
        )
