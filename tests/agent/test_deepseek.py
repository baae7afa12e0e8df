"""DeepSeek's request rules, and its recorded replies."""

import json
import os
import time

import pytest
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from stepwell.errors import ModelError, SettingsError
from stepwell.graphs import build_agent
from stepwell.model.client.transport import stream_chunks
from stepwell.tools.contract import read_only
from tests.agent.talk import THREAD, question, results
from tests.support.loopback import Response
from tests.support.model import SSE, Reply
from tests.support.shared import DATA, needs_data


def recorded(name, status=200):
    body = (DATA / "recorded" / "deepseek" / name).read_bytes()
    if name.endswith(".sse"):
        return Response([body[at : at + 61] for at in range(0, len(body), 61)], status, SSE)
    return Response(body, status)


def echo(name):
    return StructuredTool(name=name, description="", args_schema={}, func=lambda **args: args)


async def test_a_default_request_follows_the_rules(model, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-for-deepseek-only")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-only")
    monkeypatch.delenv("STEPWELL_MODEL")
    await build_agent().ainvoke(question())
    body = model.bodies[0]
    assert (body["model"], body["thinking"]) == ("deepseek-flash", {"type": "disabled"})
    assert body["max_tokens"] == 8192
    assert "max_completion_tokens" not in body
    assert "only" not in str(model.requests[0].headers)


async def test_another_server_gets_its_own_key_and_none_of_deepseeks_options(model, monkeypatch):
    monkeypatch.setenv("STEPWELL_MODEL", "other")
    monkeypatch.setenv("STEPWELL_MODEL_KEY", "its-own")
    monkeypatch.setenv("STEPWELL_CALL_STYLE", "plan")
    await build_agent().ainvoke(question())
    assert model.requests[0].headers["Authorization"] == "Bearer its-own"
    assert "thinking" not in model.bodies[0]
    assert model.bodies[0]["response_format"]["type"] == "json_schema"


@pytest.mark.parametrize("reasoning", ["Let me think.", ""])
async def test_reasoning_is_sent_back_after_a_resume_too(model, monkeypatch, style, reasoning):
    monkeypatch.setenv("STEPWELL_THINKING", "true")
    model.script = [style.calls(("act", {}), reasoning=reasoning), style.answer("Done.")]
    saver = InMemorySaver()
    history = [("user", "Hi"), ("assistant", "Hello"), ("user", "Act")]
    await build_agent(tools=[echo("act")], checkpointer=saver).ainvoke(
        {"messages": history}, THREAD
    )
    restarted = build_agent(tools=[echo("act")], checkpointer=saver)
    assert (await restarted.ainvoke(Command(resume="approve"), THREAD))["answer"] == "Done."
    body = model.bodies[1]
    assert body["thinking"] == {"type": "enabled"}
    sent = [m["reasoning_content"] for m in body["messages"] if m["role"] == "assistant"]
    assert sent == ["", reasoning]


@pytest.fixture
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy"])
@pytest.mark.parametrize("scheme", ["http://", ""])
async def test_the_model_is_reached_through_the_proxy(
    model, monkeypatch, no_proxies, variable, scheme
):
    address = model.url.removeprefix("http://")
    monkeypatch.setenv(variable, scheme + address)
    monkeypatch.setenv("STEPWELL_MODEL_URL", f"http://model.invalid/{address}")
    assert (await build_agent(tools=[]).ainvoke(question()))["answer"] == "Hello."
    assert model.requests[0].headers["Host"] == "model.invalid"


async def test_a_socks_proxy_is_not_silently_passed_by(model, monkeypatch, no_proxies):
    monkeypatch.setenv("all_proxy", model.url.replace("http", "socks5"))
    with pytest.raises(SettingsError, match=r"HTTPS_PROXY.*model\.invalid to NO_PROXY"):
        await anext(stream_chunks("https://model.invalid/chat/completions", {}, {}, 1))


async def test_a_socks_proxy_does_not_disturb_a_local_model(model, monkeypatch, no_proxies):
    monkeypatch.setenv("all_proxy", model.url.replace("http", "socks5"))
    assert (await build_agent().ainvoke(question()))["answer"] == "Hello."


async def test_an_error_that_arrives_in_pieces_is_read_whole(model):
    def pieces():
        yield b'{"error": {"message": "Content Exi'
        time.sleep(0.2)
        yield b'sts Risk"}}'

    model.script = [lambda body: Response(pieces(), 400)]
    with pytest.raises(ModelError, match="refused this content"):
        await build_agent(tools=[]).ainvoke(question())


async def test_calls_that_a_server_numbers_badly_stay_apart(model):
    def event(delta, finish=None):
        chunk = {"choices": [{"delta": delta, "finish_reason": finish}]}
        return f"data:{json.dumps(chunk)}\r\n\r\n".encode()

    def whole(call_id, n):
        function = {"name": "act", "arguments": {"n": n}}
        return event({"tool_calls": [{"id": call_id, "function": function}]})

    stream = [b": keep-alive\n\n", whole("a", 1), whole("b", 2), event({}, "stop")]
    model.script = [Response(stream, headers=SSE), Response(stream, headers=SSE), Reply("Done.")]
    output = await build_agent(tools=[read_only(echo("act"))]).ainvoke(question())
    assert results(output) == ['{"n": 1}', '{"n": 2}'] * 2
    assert len({m.tool_call_id for m in output["messages"] if m.type == "tool"}) == 4


@needs_data
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("plain_tool_call.sse", 1),
        ("plain_parallel_tool_calls.json", 2),
        ("legacy_alias_tool_call.json", 1),
        ("roundtrip_1_tool_call.json", 1),
        ("thinking_parallel_tool_calls.sse", 2),
        ("thinking_parallel_tool_calls.json", 2),
    ],
)
async def test_recorded_calls_are_made_and_answered(model, monkeypatch, name, count):
    monkeypatch.setenv("STEPWELL_THINKING", "true")
    model.script = [recorded(name), recorded("roundtrip_3_answer.json")]
    output = await build_agent(tools=[read_only(echo("get_weather"))]).ainvoke(question())
    assert (len(results(output)), output["usage"]["model_calls"]) == (count, 2)
    assert "Tokyo" in output["answer"]
    has_thought = name.startswith(("thinking", "roundtrip"))
    assert bool(model.bodies[1]["messages"][2]["reasoning_content"]) == has_thought


@needs_data
@pytest.mark.parametrize(
    "name", ["thinking_answer.sse", "thinking_answer.json", "thinking_answer_2025.sse"]
)
async def test_recorded_reasoning_stays_out_of_the_answer(model, name):
    model.script = [recorded(name)]
    output = await build_agent(tools=[]).ainvoke(question())
    reasoning = output["messages"][-1].additional_kwargs["reasoning_content"]
    assert output["answer"] and reasoning and reasoning not in output["answer"]


@needs_data
async def test_recorded_cache_hits_are_counted(model):
    model.script = [recorded("cache_hit.json")]
    usage = (await build_agent(tools=[]).ainvoke(question()))["usage"]
    assert (usage["input_tokens"], usage["cached_tokens"]) == (900, 896)


@needs_data
@pytest.mark.parametrize(
    "name", ["length_cut_arguments.sse", "length_cut_arguments.json", "length_reasoning_only.json"]
)
async def test_a_recorded_cut_reply_runs_nothing(model, name):
    model.script = [recorded(name)]
    output = await build_agent(tools=[read_only(echo("file_report"))]).ainvoke(question())
    assert (results(output), output["stop_reason"]) == ([], "truncated")


@needs_data
@pytest.mark.parametrize(
    ("name", "status", "cure"),
    [
        ("error_401_bad_key.json", 401, "check DEEPSEEK_API_KEY"),
        ("error_400_unknown_model.json", 400, "check STEPWELL_MODEL"),
        ("error_400_context_length.json", 400, "shorten it"),
        ("error_400_tool_choice.json", 400, "does not support this tool_choice"),
    ],
)
async def test_a_recorded_error_names_its_cure(model, name, status, cure):
    model.script = [recorded(name, status)]
    with pytest.raises(ModelError, match=cure):
        await build_agent(tools=[]).ainvoke(question())
    assert len(model.requests) == 1
