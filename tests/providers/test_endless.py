"""A server that never stops is cut off by size, long before the deadline."""

import itertools
import json

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from stepwell.errors import ModelError
from stepwell.graphs import build_agent
from tests.agent.talk import question
from tests.support.loopback import Response
from tests.support.model import SSE

WORDS = "and so on " * 3_000


def repeating(data, first=b"", status=200):
    """Finite, so that a reader with no bound fails the test and does not hang it."""
    pieces = itertools.repeat(data, 100 * 2**20 // len(data))
    return lambda body: Response(itertools.chain([first], pieces), status, SSE)


@pytest.mark.parametrize(
    "delta",
    [
        {"content": WORDS},
        {"reasoning_content": WORDS},
        {"reasoning": WORDS},
        {"tool_calls": [{"index": 0, "function": {"name": "f", "arguments": WORDS}}]},
    ],
    ids=["text", "reasoning", "other field", "arguments"],
)
async def test_a_reply_without_end_is_truncated(model, delta):
    model.script = [repeating(f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n".encode())]
    output = await build_agent(tools=[]).ainvoke(question())
    assert output["stop_reason"] == "truncated"
    assert output["answer"].startswith("and so on") == ("content" in delta)
    assert len(output["messages"][-1].model_dump_json()) < 1.2 * 2**20


@pytest.mark.parametrize(
    ("route", "first", "data", "status"),
    [
        ("", b"data: ", b"x" * 2**16, 200),
        ("", b'{"choices": [', b"{},\n" * 2**14, 200),
        ("", b"", b'data: {"choices": [], "padding": "%s"}\n\n' % (b"x" * 2**18), 200),
        ("/v1/responses", b"data: ", b"x" * 2**18, 200),
        ("/v1/responses", b"", b"x" * 2**18, 400),
    ],
    ids=["line", "body", "empty events", "responses line", "responses error"],
)
async def test_bytes_that_never_make_a_reply_are_a_clear_error(
    model, monkeypatch, route, first, data, status
):
    monkeypatch.setenv("STEPWELL_MODEL_URL", model.url + route)
    monkeypatch.setenv("STEPWELL_MODEL", "any")
    model.handle = repeating(data, first, status)
    with pytest.raises(ModelError, match="without finishing a reply"):
        await build_agent(tools=[]).ainvoke(question())


async def test_any_other_chat_model_is_cut_off_too():
    class Endless(GenericFakeChatModel):
        async def _astream(self, *_, **__):
            for _ in range(200):
                yield ChatGenerationChunk(message=AIMessageChunk(WORDS))

    output = await build_agent(Endless(messages=iter(())), []).ainvoke(question())
    assert output["stop_reason"] == "truncated"
    assert 2**19 < len(output["answer"]) <= 2**20
