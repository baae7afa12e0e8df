"""OpenAI's Responses API, which langchain-openai speaks for us."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from urllib.parse import SplitResult, parse_qsl

import httpx2
import openai
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from stepwell.model.client.assembly import Json
from stepwell.model.client.payload import LIMIT_NAMES
from stepwell.model.client.transport import Meter
from stepwell.per_loop import PerLoop

# These have other names or shapes in that API, which langchain-openai knows.
_TRANSLATED = {"tools", "tool_choice", "response_format", "reasoning_effort", "verbosity", "stop"}
_OURS = ("model", "stream", "stream_options")


async def _meter(response: httpx2.Response) -> None:
    """The client would gather a line, or an error's body, for as long as the server sends it."""
    read, meter = response.aiter_bytes, Meter()

    async def metered(chunk_size: int | None = None) -> AsyncGenerator[bytes]:
        async for data in read(chunk_size):
            meter.count(data)
            yield data

    response.aiter_bytes = metered  # type: ignore[method-assign]


async def _new_client() -> openai.DefaultAsyncHttpxClient:
    return openai.DefaultAsyncHttpxClient(event_hooks={"response": [_meter]})


# By default langchain-openai shares one client between all event loops.
_clients = PerLoop(_new_client)


async def stream_response(
    base: SplitResult,
    headers: Mapping[str, str],
    messages: Sequence[BaseMessage],
    parameters: Json,
    seconds: float,
) -> AsyncGenerator[AIMessageChunk]:
    known = {name: parameters[name] for name in parameters.keys() & {*_TRANSLATED, *LIMIT_NAMES}}
    model = ChatOpenAI(
        model=parameters["model"],
        base_url=base._replace(query="").geturl(),
        default_query=dict(parse_qsl(base.query)),
        api_key=SecretStr(headers["Authorization"].removeprefix("Bearer ")),
        default_headers=headers,
        http_async_client=await _clients.get(),
        openai_proxy=None,
        timeout=seconds,
        max_retries=0,
        use_responses_api=True,
        output_version="responses/v1",
        # Nothing stays on the server: the reasoning comes encrypted, and goes back with the reply.
        store=False,
        include=["reasoning.encrypted_content"],
        extra_body={k: v for k, v in parameters.items() if k not in known and k not in _OURS},
    )
    has_ended = False
    # The caller's callbacks already watch the model that this stands behind.
    async for chunk in model.astream(messages, {"callbacks": []}, **known):
        has_ended |= chunk.response_metadata.get("status") in ("completed", "incomplete")
        yield chunk
    if not has_ended:
        raise ConnectionError("the stream ended early")
