"""The prompt stays small and cacheable while the stored thread stays whole."""

import itertools
import json
import statistics

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from stepwell.graphs import build_agent
from tests.support.model import error


def thread(turns, result):
    messages = [SystemMessage("Call me Captain.")]
    for n in range(turns):
        messages += [
            HumanMessage(f"问题{n}"),
            AIMessage("", tool_calls=[{"name": "f", "args": {}, "id": f"c{n}"}]),
            ToolMessage(result, tool_call_id=f"c{n}"),
            AIMessage(f"回答{n}"),
        ]
    return {"messages": [*messages, HumanMessage(f"问题{turns}")]}


def tokens(body):
    text = "".join(m["content"] or "" for m in body["messages"]) + json.dumps(body.get("tools", ""))
    return sum(0.25 if character.isascii() else 1 for character in text)


@pytest.mark.parametrize(
    ("limit", "size", "least_hits"),
    [("HISTORY_TURNS=16", 100, 13), ("CONTEXT_TOKENS=4096", 150, 7)],
)
async def test_turn_200_costs_about_what_turn_10_does(
    model, monkeypatch, style, limit, size, least_hits
):
    monkeypatch.setenv(*f"STEPWELL_{limit}".split("="))
    agent = build_agent()
    for turns in (9, *range(192, 208)):
        output = await agent.ainvoke(thread(turns, "鱼" * size))
    tenth, *late = model.bodies
    assert statistics.mean(map(tokens, late)) < 1.35 * tokens(tenth)
    assert len(output["messages"]) == 207 * 4 + 3
    assert "Captain" in late[-1]["messages"][0]["content"]
    hits = [
        later["messages"][: len(earlier["messages"])] == earlier["messages"]
        for earlier, later in itertools.pairwise(late)
    ]
    assert sum(hits) >= least_hits


async def test_dense_results_are_cut_to_a_small_window(model, monkeypatch, style):
    monkeypatch.setenv("STEPWELL_CONTEXT_TOKENS", "4096")
    given = thread(3, "鱼" * 9000)
    del given["messages"][-2:]
    output = await build_agent().ainvoke(given)
    (body,) = model.bodies
    assert tokens(body) + body["max_tokens"] < 4096
    assert "鱼… [cut]" in body["messages"][-1]["content"]
    assert output["messages"][-2].content == "鱼" * 9000


async def test_a_window_smaller_than_expected_is_found_by_trying(model):
    too_long = error(400, "This model's maximum context length is 2000 tokens")
    model.script = [lambda body: too_long if tokens(body) > 2000 else "Fits."]
    output = await build_agent(tools=[]).ainvoke(thread(12, "鱼" * 900))
    assert output["answer"] == "Fits."


async def test_a_follow_up_keeps_the_last_question_and_answer(model, monkeypatch):
    monkeypatch.setenv("STEPWELL_CONTEXT_TOKENS", "4096")
    given = thread(1, "鱼" * 9000)
    for call_id in "abc":
        asking = AIMessage("", tool_calls=[{"name": "f", "args": {}, "id": call_id}])
        given["messages"][2:2] = [asking, ToolMessage("鱼" * 9000, tool_call_id=call_id)]
    await build_agent().ainvoke(given)
    assert [m["content"] for m in model.bodies[0]["messages"][1:]] == ["问题0", "回答0", "问题1"]
