"""Addresses, options, and forms of request that only some servers want."""

import json
import sys

import pytest

from stepwell.errors import ModelError, SettingsError
from stepwell.graphs import build_agent
from stepwell.model import build_model
from stepwell.model.client.address import read_address
from stepwell.settings import load_settings
from tests.agent.talk import question, results
from tests.providers.job import ANSWER, agent, job
from tests.providers.stand_ins.base import QUESTION, invalid, sse
from tests.providers.stand_ins.openai import Azure, OpenAI, OpenAINewest
from tests.providers.stand_ins.own_machine import LlamaCpp
from tests.support.loopback import Response
from tests.support.model import error

AZURE = "https://r.openai.azure.com"


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("/", "/openai/v1/chat/completions"),
        ("/openai/v1/", "/openai/v1/chat/completions"),
        ("?api-version=1", "/openai/deployments/m/chat/completions?api-version=1"),
        ("/openai/deployments/d", "/openai/deployments/d/chat/completions?api-version=2024-10-21"),
        ("/openai/deployments/d/chat/completions?api-version=1",) * 2,
        ("/models/?api-version=1", "/models/chat/completions?api-version=1"),
    ],
)
def test_each_form_of_an_azure_address_is_understood(given, meant):
    address = read_address(AZURE + given, "m")
    assert address.url("/chat/completions") == AZURE + meant
    assert address.is_azure


async def test_a_gateway_to_azure_gets_its_key_header_when_it_asks(start):
    start(type("Gateway", (Azure,), {"base": "/openai/v1"}))
    assert (await agent().ainvoke(job()))["answer"] == ANSWER


@pytest.mark.parametrize("kind", [OpenAI, Azure])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("STEPWELL_THINKING", "true"),
        ("STEPWELL_MODEL_OPTIONS", '{"reasoning_effort": "high"}'),
        ("STEPWELL_MODEL_OPTIONS", '{"use_responses_api": true}'),
    ],
)
async def test_reasoning_is_kept_through_the_responses_api(start, monkeypatch, kind, name, value):
    server = start(kind)
    monkeypatch.setenv(name, value)
    assert (await agent().ainvoke(job()))["answer"] == ANSWER
    assert server.requests[-1].path.endswith("/v1/responses")
    assert server.bodies[-1].get("reasoning") == ({"effort": "high"} if "high" in value else None)


async def test_a_responses_stream_that_breaks_off_is_no_answer(start, monkeypatch):
    server = start(OpenAI)
    monkeypatch.setenv("STEPWELL_MODEL_URL", f"{server.url}/v1/responses")
    piece = {"type": "response.output_text.delta", "delta": "It ends", "item_id": "msg_1"}
    server.failures = [sse(piece | {"output_index": 0, "content_index": 0})]
    assert (await agent().ainvoke(job()))["answer"] == ANSWER


def test_a_blocking_call_finds_the_responses_api_too(start):
    start(OpenAINewest)
    look = {"name": "look", "parameters": {"type": "object", "properties": {}}}
    reply = build_model(load_settings()).bind_tools([look]).invoke(QUESTION)
    assert reply.tool_calls[0]["args"] == {"place": "gate"}


async def test_options_are_laid_over_each_request(model, monkeypatch):
    options = {"top_k": 5, "max_completion_tokens": 99, "stream_options": None, "a": {"b": [1]}}
    monkeypatch.setenv("STEPWELL_MODEL_OPTIONS", json.dumps(options))
    await build_agent(tools=[]).ainvoke(question())
    assert {name: model.bodies[0].get(name) for name in options} == options
    assert model.bodies[0].keys().isdisjoint({"max_tokens", "stream_options"})


@pytest.mark.parametrize("text", ["{temperature: 1}", "[1]", '{"messages": []}'])
def test_options_that_are_no_json_object_are_refused(monkeypatch, text):
    monkeypatch.setenv("STEPWELL_MODEL_OPTIONS", text)
    with pytest.raises(SettingsError, match="STEPWELL_MODEL_OPTIONS is not valid"):
        load_settings()


async def test_a_users_option_that_may_matter_is_never_dropped(start, monkeypatch):
    start(OpenAI)
    monkeypatch.setenv("STEPWELL_MODEL_OPTIONS", '{"data_collection": "deny"}')
    with pytest.raises(ModelError, match="Unknown parameter: 'data_collection'"):
        await agent().ainvoke(job())


MISTRAL = {"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}]}


@pytest.mark.parametrize(
    ("refusal", "is_refused"),
    [
        (Response({"message": MISTRAL}, 422), lambda body: "stream_options" in body),
        (invalid("Unrecognized request argument supplied: thinking"), lambda b: "thinking" in b),
        (
            invalid("Your organization must be verified to stream this model.", param="stream"),
            lambda body: body.get("stream"),
        ),
        (
            invalid("`max_tokens` must be less than or equal to `4096`, the `context_window`"),
            lambda body: body.get("max_tokens") != 4096,
        ),
        (
            invalid("Unsupported value: 'messages[0].role' does not support 'system' here."),
            lambda body: [message["role"] for message in body["messages"]] != ["user"],
        ),
    ],
)
async def test_what_is_refused_by_name_is_changed_for_good(model, refusal, is_refused):
    model.script = [lambda body: refusal if is_refused(body) else "Fine."]
    for _ in range(2):
        assert (await build_agent(tools=[]).ainvoke(question()))["answer"] == "Fine."
    assert len(model.bodies) == 3


async def test_a_change_that_did_not_help_is_forgotten(model):
    model.script = [*[error(400, "Unknown 'thinking' mood")] * 2, "Fine."]
    with pytest.raises(ModelError, match="mood"):
        await build_agent(tools=[]).ainvoke(question())
    await build_agent(tools=[]).ainvoke(question())
    assert ["thinking" in body for body in model.bodies] == [True, False, True]


@pytest.mark.parametrize(
    "said",
    [
        "registry.ollama.ai/library/gemma3:4b does not support tools",
        '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set',
        "No endpoints found that support tool use.",
    ],
)
async def test_a_server_without_tool_calls_is_asked_for_plans(model, said):
    plan = json.dumps({"calls": [{"id": "call1", "tool": "look", "args": {"place": "gate"}}]})
    model.script = [error(400, said), plan, '{"answer": "Well."}']
    output = await agent().ainvoke(job())
    assert (results(output)[0].strip(), output["answer"]) == ("well", "Well.")
    assert ["tools" in body for body in model.bodies] == [True, False, False]


async def test_one_unreadable_image_costs_only_itself(model):
    def picture(data):
        return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}

    refusal = invalid("You uploaded an unsupported image.", code="invalid_image_format")
    model.script = [lambda body: refusal if "BROKEN" in str(body) else "Seen."]
    graph = build_agent(tools=[])
    assert "left out" in (await graph.ainvoke(question([picture("BROKEN")])))["answer"]
    assert (await graph.ainvoke(question([picture("GOOD")])))["answer"] == "Seen."
    assert "GOOD" in str(model.bodies[-1])


async def test_a_providers_own_package_makes_the_model(start, monkeypatch):
    server = start(LlamaCpp)
    monkeypatch.setenv("STEPWELL_MODEL_PROVIDER", "openai")
    monkeypatch.setenv("STEPWELL_MODEL_OPTIONS", '{"temperature": 0.5, "top_k": 3}')
    assert type(build_model(load_settings())).__module__.startswith("langchain_openai")
    assert (await agent().ainvoke(job(12)))["answer"] == ANSWER
    assert (server.bodies[-1]["temperature"], server.bodies[-1]["top_k"]) == (0.5, 3)


@pytest.mark.parametrize(
    ("provider", "said"), [("cohere", "pip install.* langchain-cohere"), ("nobody", "anthropic")]
)
def test_a_missing_package_names_itself(monkeypatch, provider, said):
    monkeypatch.setitem(sys.modules, "langchain_cohere", None)
    with pytest.raises(SettingsError, match=said):
        build_model(load_settings(model_provider=provider, model="m"))
