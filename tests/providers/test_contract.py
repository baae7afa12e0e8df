"""What holds on every server, given only a URL, a key and a model's name."""

import asyncio
import json

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from stepwell.errors import ModelError
from stepwell.graphs import build_agent
from stepwell.settings import load_settings
from tests.agent.talk import THREAD, watch
from tests.providers.job import ANSWER, PROSE, agent, job, looker, restart
from tests.providers.stand_ins import SERVERS
from tests.providers.stand_ins.base import KEY, LOST, QUESTION, invalid
from tests.providers.stand_ins.hosted import Gemini, Groq, Kimi, OpenRouter
from tests.providers.stand_ins.openai import OpenAINewest
from tests.providers.stand_ins.own_machine import VLLM

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
CURES = {
    "key": "refused the API key",
    "balance": "top it up",
    "content": "reword",
    "model": "check STEPWELL_MODEL",
    "region": "this region",
}


def each(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.__name__)


@each(SERVERS)
async def test_a_job_of_two_rounds_is_done_and_the_form_is_remembered(start, monkeypatch, kind):
    server = start(kind)
    monkeypatch.setenv("STEPWELL_MAX_OUTPUT_TOKENS", "500")
    monkeypatch.setenv("STEPWELL_MODEL_OPTIONS", '{"temperature": 0.2}')
    output, shown = await watch(agent(), QUESTION)
    assert (shown, output["usage"]["output_tokens"]) == ([ANSWER], 27)
    restart(monkeypatch)
    server.requests.clear()
    assert (await agent().ainvoke(job()))["answer"] == ANSWER
    assert len(server.requests) == 3


@each(SERVERS)
@pytest.mark.parametrize(("turns", "padding"), [(12, 0), (0, 15_000)], ids=["thread", "results"])
async def test_an_overflow_is_overcome_once(start, monkeypatch, kind, turns, padding):
    server = start(kind)
    first = await agent(padding).ainvoke(job(turns))
    assert first["answer"] == ANSWER
    restart(monkeypatch)
    # A long thread overflows at once, and long results only as they come.
    asked, answer, calls = (QUESTION, ANSWER, 3) if padding else ("Hello.", LOST, 1)
    again = await agent(padding).ainvoke(job(turns, asked))
    assert (again["answer"], again["usage"]["model_calls"]) == (answer, calls)
    assert len(json.dumps(server.bodies[-1])) > server.window, "most of the window is unused"


@each(SERVERS)
async def test_a_question_that_cannot_fit_is_an_error(start, kind):
    start(kind)
    with pytest.raises(ModelError, match=r"too long for .* context window"):
        await agent().ainvoke(job(content=QUESTION + PROSE * 500))


def words_of(refusal):
    body = json.loads(refusal.body) if isinstance(refusal.body, bytes) else refusal.body
    body = body[0] if isinstance(body, list) else body
    for key in ("error", "message"):
        body = body.get(key, body) if isinstance(body, dict) else body
    return body


@each(SERVERS)
async def test_an_error_gives_the_providers_cause_and_its_cure(start, kind):
    server, graph = start(kind), agent()
    await graph.ainvoke(job(content="Hello."))
    for name in sorted(kind.errors.keys() - {"busy"}):
        server.requests.clear()
        server.failures = [kind.errors[name]] * 9
        with pytest.raises(ModelError, match=CURES[name]) as raised:
            await graph.ainvoke(job())
        said = str(raised.value)
        assert words_of(kind.errors[name])[:12] in said and KEY[-4:] not in said, name
        assert len(server.requests) == 1, name


async def test_a_busy_server_is_asked_again(start):
    runs = {}  # All at once, so that their pauses overlap.
    for kind in SERVERS:
        start(kind).failures = [kind.errors["busy"]]
        runs[kind] = agent(settings=load_settings()).ainvoke(job(content="Hello."))
    answers = [output["answer"] for output in await asyncio.gather(*runs.values())]
    assert dict(zip(runs, answers, strict=True)) == dict.fromkeys(SERVERS, LOST)


async def test_ids_of_calls_take_the_form_that_the_chat_template_demands(start):
    class Mistral(VLLM):
        def broken_rule(self, body):
            asked = [call["id"] for m in body["messages"] for call in m.get("tool_calls", ())]
            assert asked == [m["tool_call_id"] for m in body["messages"] if m["role"] == "tool"]
            if not all(len(name) == 9 and name.isalnum() for name in asked):
                said = "Tool call IDs should be alphanumeric strings with length 9!"
                return invalid(said)

    server = start(Mistral)
    assert ((await agent().ainvoke(job()))["answer"], server.refused) == (ANSWER, 1)


@each([kind for kind in SERVERS if kind.no_images])
async def test_a_refused_image_is_left_out_and_the_user_is_told_once(start, kind):
    server = start(kind)
    graph = agent(checkpointer=InMemorySaver())
    output, shown = await watch(graph, [{"type": "text", "text": QUESTION}, IMAGE], THREAD)
    assert output["answer"].startswith(ANSWER) and "image" in output["answer"]
    assert shown == [output["answer"]] and IMAGE in output["messages"][0].content
    assert (await graph.ainvoke(job(), THREAD))["answer"] == ANSWER
    assert server.refused == 1


@pytest.mark.parametrize(
    ("kind", "mark"),
    [
        (Gemini, "sig-0"),
        (OpenRouter, "sealed-0"),
        (OpenAINewest, "sealed-"),
        (Kimi, "Let me look."),
        (Groq, "Let me look."),
    ],
)
@pytest.mark.parametrize("then", [None, Groq, Gemini, Kimi])
async def test_opaque_data_goes_back_to_its_own_model_alone(start, monkeypatch, kind, mark, then):
    def restarted():
        restart(monkeypatch)
        return build_agent(tools=[looker()], checkpointer=saver).with_config(THREAD)

    saver, server = InMemorySaver(), start(kind)
    await restarted().ainvoke(job())
    server = start(then or kind)
    await restarted().ainvoke(Command(resume="approve"))
    assert (mark in json.dumps(server.bodies[-1])) == (then in (None, kind))
    assert (await restarted().ainvoke(Command(resume="approve")))["answer"] == ANSWER
