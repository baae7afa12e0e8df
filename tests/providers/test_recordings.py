"""Replays other projects' recordings of real servers. CONTRIBUTING.md says how to fetch them."""

import base64
import functools
import json
import re
from pathlib import Path

import pytest
import yaml

from stepwell.errors import ModelError
from stepwell.graphs import build_agent
from stepwell.model import build_model
from stepwell.settings import load_settings
from tests.agent.talk import last_said, question
from tests.support.loopback import Response
from tests.support.model import SSE

FOLDER = Path(__file__).parents[2] / ".recordings"
CASSETTES = FOLDER / "pydantic-ai" / "tests" / "models" / "cassettes"

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="the outside data was not fetched")


class Loader(yaml.CSafeLoader):
    pass


Loader.add_constructor("!binary", lambda loader, node: base64.b64decode(node.value))


def replies_in(path):
    """Each recorded reply's address, status and text."""
    cassette = yaml.load(path.read_bytes(), Loader)
    for each in cassette.get("interactions") or cassette.get("http_interactions") or ():
        reply = each["response"]
        stored = reply.get("body") or {}
        body = stored.get("string") or base64.b64decode(stored.get("base64_string", ""))
        body = json.dumps(reply["parsed_body"]) if "parsed_body" in reply else body
        text = body if isinstance(body, str) else body.decode(errors="replace")
        yield each["request"]["uri"], reply["status"]["code"], text


@functools.cache
def recorded():
    paths = [*FOLDER.glob("*/tests/*/cassettes/*/*.yaml"), *FOLDER.glob("*/spec/*/vcr_*/*.yml")]
    wanted = re.compile(rb"chat/completions|code: 4\d\d")
    chosen = (path for path in sorted(paths) if wanted.search(path.read_bytes()))
    return [(path.stem, *reply) for path in chosen for reply in replies_in(path)]


def events_in(text):
    lines = re.findall(r"^data: ?(\{.*)", text, re.M)
    return [json.loads(line) for line in lines or [text]]


def play(name):
    _, status, text = next(replies_in(CASSETTES / name))
    return Response(text.encode(), status, SSE)


async def test_every_ordinary_reply_is_read_whole_and_its_opaque_data_goes_back(model):
    chat, count = build_model(load_settings(model="recorded")), 0
    for name, _, status, text in recorded():
        if status != 200 or '"choices"' not in text or '"error":{' in text:
            continue
        choices = [choice for event in events_in(text) for choice in event.get("choices") or ()]
        parts = [choice.get("delta") or choice.get("message") or {} for choice in choices]
        if not parts or any(isinstance(part.get("content"), list) for part in parts):
            continue
        model.script = [Response(text.encode()), "Fine."]
        reply = await chat.ainvoke("Hi")
        calls = [call for part in parts for call in part.get("tool_calls") or ()]
        names = [name for call in calls if (name := call.get("function", {}).get("name"))]
        said = "".join(part.get("content") or part.get("refusal") or "" for part in parts)
        assert (reply.text, [call["name"] for call in reply.tool_calls]) == (said, names), name
        await chat.ainvoke([reply])
        seals = re.findall(r'(?:signature|"data)": "([^"]{40,})', json.dumps(parts))
        is_media = any(part.get("audio") or part.get("images") for part in parts)
        assert is_media or all(seal in str(model.bodies[-1]) for seal in seals), name
        model.requests.clear()
        count += 1
    assert count > 300


@pytest.mark.parametrize(
    ("cassettes", "cure"),
    [("context_length", "too long|busy"), ("auth", "API key|denied access")],
)
async def test_recorded_errors_are_classed(model, monkeypatch, cassettes, cure):
    monkeypatch.setenv("STEPWELL_MODEL_TIMEOUT_SECONDS", "20")
    errors = [each for each in recorded() if cassettes in each[0] and each[2] in (400, 401, 403)]
    for _, _, status, text in errors:
        model.script = [Response(text.encode(), status)]
        with pytest.raises(ModelError, match=cure):
            await build_agent(tools=[]).ainvoke(question())
    assert len(errors) > 5


async def test_a_stream_with_no_finish_reason_is_complete(model):
    model.script = [play("test_snowflake/test_snowflake_model_streaming.yaml")]
    output = await build_agent(tools=[]).ainvoke(question())
    assert (output["answer"], output["stop_reason"], len(model.bodies)) == ("4", "answered", 1)


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("test_openrouter/test_openrouter_stream_error.yaml", "cut off at the length limit"),
        ("test_groq/test_tool_use_failed_error_streaming.yaml", "did not match schema"),
    ],
)
async def test_the_model_is_told_of_an_error_in_its_stream(model, name, told):
    model.script = [play(name), "Fine."]
    assert (await build_agent(tools=[]).ainvoke(question()))["answer"] == "Fine."
    assert told in last_said(model.bodies[1])


async def test_a_recorded_round_of_the_responses_api_is_done(model, monkeypatch):
    replies = replies_in(CASSETTES / "test_openai_responses/test_openai_responses_stream.yaml")
    streams = [Response(text.encode(), headers=SSE) for _, _, text in replies]

    def handle(request):
        # The recorded token counts are of another prompt, so the window is asked about.
        if request.method != "POST" or "input" not in request.json:
            return Response(status=404)
        return streams["function_call_output" in str(request.json)]

    model.handle = handle
    monkeypatch.setenv("STEPWELL_MODEL_URL", f"{model.url}/v1/responses")
    output = await build_agent().ainvoke(question())
    assert "Paris" in output["answer"]
    assert "function_call_output" in [body["input"][-1].get("type") for body in model.bodies]
