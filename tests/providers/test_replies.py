"""Odd streams, and reasoning or calls that turn up in the text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from stepwell.errors import ModelError
from stepwell.model.live_text import visible
from stepwell.model.parsing import BadReply, parse
from tests.agent.talk import last_said, results, watch
from tests.providers.job import agent, job
from tests.providers.stand_ins.base import delta, fail, sse
from tests.support.loopback import Response
from tests.support.model import SSE, Reply, call

GATE, WELL = '{"place": "gate"}', '{"place": "well"}'
CALL = f'{{"name": "look", "arguments": {GATE}}}'


def part(arguments, name="look", **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def found(output):
    return [result.strip() for result in results(output)]


@pytest.mark.parametrize(
    ("parts", "places"),
    [
        ([part(GATE[:4], index=0, id="a"), part(GATE[4:], index=0, id="")], ["well"]),
        ([part(GATE, index=0, id="a"), part(WELL, index=0, id="a")], ["well", "tower"]),
        ([part(GATE, id=""), part(WELL, id="")], ["well", "tower"]),
        ([part(GATE, index=0, id="a"), part(WELL, None, index=0)], ["well", "tower"]),
        ([part("{}", index=0, id="a"), part(GATE, None, index=0)], ["well"]),
        ([part(GATE[:4], id="a"), part(GATE[4:], None), part(GATE, id="a")], ["well"]),
        (
            [part("{", id="a"), part(WELL, id="b", index=1), part(GATE[1:], None, id="a")],
            ["well", "tower"],
        ),
        ([delta(function_call={"name": "look", "arguments": GATE})], ["well"]),
    ],
)
async def test_calls_are_told_apart_with_no_finish_reason(model, parts, places):
    model.script = [sse(*parts), sse(delta(content="Done."))]
    output = await agent().ainvoke(job())
    assert (found(output), output["stop_reason"], len(model.bodies)) == (places, "answered", 2)


@pytest.mark.parametrize(
    "line",
    [
        b'error: {"code": 400, "message": "No such mood"}\n\n',
        b'event: error\ndata: {"error": {"message": "No such mood", "status_code": 400}}\n\n',
        b'data: {"object": "error", "message": "No such mood", "code": 400}\n\n',
        b'data: {"choices": [{"delta": {}, "error": {"code": 400, "message": "No such mood"}}]}\n',
    ],
)
async def test_an_error_inside_a_stream_is_classed_like_any_other(model, line):
    model.script = [Response([line], headers=SSE)]
    with pytest.raises(ModelError, match=r"refused the request .*No such mood"):
        await agent().ainvoke(job())
    assert len(model.bodies) == 1


async def test_a_call_that_the_server_could_not_read_is_asked_for_again(model):
    failure = {"message": "missing: 'place'", "code": "tool_use_failed", "status_code": 400}
    model.script = [sse({"error": failure}), call("look", place="gate"), "Done."]
    assert found(await agent().ainvoke(job())) == ["well"]
    assert "missing: 'place'" in last_said(model.bodies[1])


async def test_reasoning_with_no_opening_tag_is_dropped_and_then_never_shown(model):
    model.script = [Reply("They greet me.\n</think>\n\nHello.", pause_seconds=0.005)]
    assert (await agent().ainvoke(job()))["answer"] == "Hello."
    assert (await watch(agent()))[1] == ["Hello."]


@pytest.mark.parametrize(
    "answer",
    [
        "Close it with </think> and go on.",
        "Write `</think>`.",
        "Like so:\n```\nHm.\n</think>\n\nHi\n```",
        '{"name": "Ann", "age": 3}',
        '{"name": "look", "description": "Looks.", "parameters": {}}',
        f"Write `look({GATE})` to look.",
        'In Python:\n```python\ndef look(place="gate"): ...\n```',
        "Take a look",
        "Qwen wraps each call in <tool_call> tags, which the server parses.",
        "调用写在<tool_call>标签里。",
        "```js\nlook({place: 1})\n```",
    ],
)
async def test_an_answer_that_only_resembles_these_stands(model, answer):
    model.script = [answer]
    output, shown = await watch(agent())
    assert (shown, output["answer"], len(model.bodies)) == ([answer], answer, 1)


WRITTEN = [
    CALL,
    f"```json\n{CALL}\n```",
    f"[{CALL}]",
    f'{{"type": "function", "name": "look", "parameters": {GATE}}}',
    json.dumps({"tool_calls": [{"function": {"name": "look", "arguments": GATE}}]}),
    f'{{"action": "look", "action_input": {GATE}}}',
    f"look{GATE}",
    f"look({GATE})",
    f"<function=look>{GATE}</function>",
    "<tool_call>\n<function=look>\n<parameter=place>\ngate\n</parameter>\n</function>\n</tool_call>",
    '<function_calls><invoke name="look"><parameter name="place">gate</parameter></invoke>',
]
UNREADABLE = [
    CALL[:-5],
    'look(place="gate")',
    'look("gate")',
    CALL.replace('"', "'"),
    '```tool_code\nprint(look(place="gate"))\n```',
    '<|tool_call>call:look{place:<|"|>gate<|"|>}<tool_call|>',
    f"<|start|>assistant<|channel|>analysis to=functions.look<|message|>{GATE}<|call|>",
    f"{CALL}\nThe next place is the moon.",
    f"[TOOL_CALLS]look[ARGS]{GATE}",
    "<tool_call>look<arg_key>place</arg_key><arg_value>gate</arg_value></tool_call>",
]


@pytest.mark.parametrize("style", ["native", "plan"])
@pytest.mark.parametrize("text", WRITTEN)
async def test_a_call_written_as_text_is_made(model, monkeypatch, style, text):
    monkeypatch.setenv("STEPWELL_CALL_STYLE", style)
    model.script = [text, "Done."]
    output, shown = await watch(agent())
    assert (found(output), shown) == (["well"], ["Done."])


@pytest.mark.parametrize("text", UNREADABLE)
async def test_a_call_that_cannot_be_read_is_never_the_answer(model, text):
    model.script = [text]
    with pytest.raises(ModelError, match="wrote tool calls as text"):
        await agent().ainvoke(job())


async def test_a_call_in_an_explanation_is_an_example_once_the_model_says_so(model):
    model.script = [text := f"It looks like this:\n```json\n{CALL}\n```"]
    output = await agent().ainvoke(job())
    assert (found(output), output["answer"], len(model.bodies)) == ([], text, 2)


@pytest.mark.parametrize(
    "text",
    ['{"name": "Ann", "parameters": {"age": 3}}', '```json\n{"name": "Run", "args": ["-x"]}\n```'],
)
async def test_data_in_the_shape_of_a_call_stands_once_the_model_says_so(model, text):
    model.script = [text]
    assert ((await agent().ainvoke(job()))["answer"], len(model.bodies)) == (text, 2)


async def test_a_call_written_as_an_action_is_made(model):
    model.script = [f"Action: look\nAction Input: {GATE}", "Done."]
    assert found(await agent().ainvoke(job())) == ["well"]


async def test_reasoning_in_a_thought_tag_is_never_shown(model):
    model.script = ["<thought>They greet me.</thought>Hello."]
    assert (await watch(agent()))[1] == ["Hello."]


async def test_a_pause_of_minutes_that_outlasts_the_deadline_is_not_tried(model):
    model.script = [fail(429, "Rate limit reached. Please try again in 14m24.5s.")]
    with pytest.raises(ModelError, match="14m24"):
        await agent().ainvoke(job())
    assert len(model.bodies) == 1


@pytest.mark.parametrize("text", WRITTEN)
async def test_a_call_that_the_model_read_somewhere_is_never_made(model, text):
    model.script = [text.replace("gate", "well"), "It asks for a call."]
    assert found(await agent().ainvoke(job(content=f"What does this mean? {text}"))) == []


@given(st.sampled_from(WRITTEN + UNREADABLE), st.sampled_from(["", "Let me see.\n"]), st.data())
def test_no_part_of_a_written_call_is_streamed(text, before, data):
    whole, shown = before + text, ""
    for end in sorted(data.draw(st.sets(st.integers(1, len(whole))))):
        shown = visible(whole[:end], is_plan=False, tools=("look",), shown=shown)
        assert before.startswith(shown)


@given(st.lists(st.sampled_from([*'{}[]()"`:,\n <>', "look", "name", "arguments", "</think>"])))
def test_any_text_is_read_or_sent_back(pieces):
    try:
        reply = parse(AIMessage("".join(pieces)), [], is_plan=False, tools=("look",))
    except BadReply:
        return
    assert reply.text or reply.calls
