"""STEPWELL_MODEL_PROVIDER with providers' real packages, against stand-ins for their own APIs."""

import json

import pytest

from stepwell.errors import ModelError
from tests.agent.talk import watch
from tests.providers.job import ANSWER, agent, job
from tests.providers.stand_ins.base import KEY, QUESTION, invalid, next_move
from tests.support.loopback import Response
from tests.support.model import SSE


@pytest.fixture
def provide(model, monkeypatch):
    def point_at(provider, handle):
        pytest.importorskip(f"langchain_{provider}")
        monkeypatch.setenv("STEPWELL_MODEL_PROVIDER", provider)
        monkeypatch.setenv("STEPWELL_MODEL", "claude-sonnet-4-6")
        monkeypatch.setenv("STEPWELL_MODEL_KEY", KEY)
        monkeypatch.setenv("STEPWELL_MODEL_OPTIONS", '{"top_k": 3}')
        model.handle = handle
        return model

    return point_at


def anthropic(request):
    question, *later = request.json["messages"]
    if any(reply["content"][0].get("signature") != "sealed" for reply in later[::2]):
        return invalid("Expected `thinking` or `redacted_thinking`, but found `tool_use`.")
    found = [{"role": "tool", "content": m["content"][0]["content"]} for m in later[1::2]]
    place, answer = next_move([question, *found])
    block, piece = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer}
    if place:
        block = {"type": "tool_use", "id": f"toolu_{place}", "name": "look", "input": {}}
        piece = {"type": "input_json_delta", "partial_json": json.dumps({"place": place})}
    usage = {"input_tokens": 500, "output_tokens": 9}
    opening = {"id": "m", "role": "assistant", "model": "claude", "content": [], "usage": usage}
    events = [
        ("message_start", {"message": opening}),
        ("content_block_start", {"index": 0, "content_block": {"type": "thinking"}}),
        ("content_block_delta", {"index": 0, "delta": {"type": "thinking_delta", "thinking": "?"}}),
        (
            "content_block_delta",
            {"index": 0, "delta": {"type": "signature_delta", "signature": "sealed"}},
        ),
        ("content_block_start", {"index": 1, "content_block": block}),
        ("content_block_delta", {"index": 1, "delta": piece}),
        ("message_delta", {"delta": {"stop_reason": "end_turn"}, "usage": usage}),
        ("message_stop", {}),
    ]
    lines = (f"event: {n}\ndata: {json.dumps(e | {'type': n})}\n\n".encode() for n, e in events)
    return Response(lines, headers=SSE)


def ollama(request):
    place, answer = next_move(request.json["messages"][1:])
    calls = [{"function": {"name": "look", "arguments": {"place": place}}}] if place else []
    message = {"role": "assistant", "content": answer, "tool_calls": calls}
    return {"model": "m", "message": message, "done": True, "done_reason": "stop"}


async def test_anthropic_gets_its_signed_thinking_back(provide):
    server = provide("anthropic", anthropic)
    assert (await watch(agent(), QUESTION))[1] == [ANSWER]
    assert KEY in str(server.requests[0].headers) and server.bodies[0]["top_k"] == 3


async def test_ollama_is_given_its_window(provide):
    server = provide("ollama", ollama)
    assert (await watch(agent(), QUESTION))[1] == [ANSWER]
    assert server.bodies[0]["options"] == {"num_ctx": 16_384, "top_k": 3}


@pytest.mark.parametrize("provider", ["anthropic", "ollama"])
async def test_a_packages_error_is_classed(provide, provider):
    provide(provider, lambda request: invalid("model 'x' not found", 404))
    with pytest.raises(ModelError, match=r"no such model.*'x' not found"):
        await agent().ainvoke(job())
