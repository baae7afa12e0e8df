"""The prompt stays small and cacheable while the stored thread stays whole."""

import itertools
import json
import statistics

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from stepwell.graphs import build_agent
from stepwell.model import window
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


def said(body):
    return json.dumps(body["messages"], ensure_ascii=False)


async def test_every_turn_stays_while_the_window_has_room(model):
    await build_agent(tools=[]).ainvoke(thread(60, "鱼" * 100))
    assert len(model.bodies[0]["messages"]) == 1 + 60 * 4 + 1
    assert "no longer shown" not in said(model.bodies[0])


async def test_old_results_leave_before_anything_that_was_said(model, monkeypatch):
    monkeypatch.setenv("STEPWELL_CONTEXT_TOKENS", "16000")
    await build_agent(tools=[]).ainvoke(thread(60, "鱼" * 1000))
    (body,) = model.bodies
    assert "问题0" in said(body) and "no longer shown" not in said(body)
    assert body["messages"][-3]["content"] == "鱼" * 1000
    assert tokens(body) + body["max_tokens"] < 16_000


@pytest.mark.parametrize(
    ("tools", "advice"), [("recall", "find it with recall"), ("calculate", "Say so")]
)
async def test_the_model_is_told_how_to_find_turns_that_left(model, monkeypatch, tools, advice):
    monkeypatch.setenv("STEPWELL_HISTORY_TURNS", "2")
    monkeypatch.setenv("STEPWELL_TOOLS", tools)
    await build_agent().ainvoke(thread(5, "鱼"))
    assert "问题2" not in said(model.bodies[0])
    assert advice in model.bodies[0]["messages"][0]["content"]


def test_a_long_job_is_shortened_in_blocks_and_oldest_first():
    messages, views = thread(1, "鱼")["messages"], []
    for n in range(50):
        asking = AIMessage("", tool_calls=[{"name": "f", "args": {}, "id": f"j{n}"}])
        messages += [asking, ToolMessage(f"Found {n}. {'x' * 6000}", tool_call_id=f"j{n}")]
        views.append(window.fit(messages, tokens=50_000, turns=None)[0])
    breaks = [n for n, (a, b) in enumerate(itertools.pairwise(views), 1) if b[: len(a)] != a]
    assert breaks[0] == 24 and len(breaks) <= 5
    assert all(window.size_of(view) <= 50_000 and view[-1] in messages for view in views)
    assert all(text in str(views[-1]) for text in ("问题0", "Found 0.", "Found 49."))


def test_choosing_the_window_reads_no_further_than_it_reaches():
    class Watched(list):
        def __getitem__(self, place):
            places.append(place.start if isinstance(place, slice) else place)
            return super().__getitem__(place)

        def __iter__(self):
            raise AssertionError("the whole thread was read")

    places, messages = [], Watched(thread(1000, "鱼" * 100)["messages"])
    assert window.fit(messages, tokens=2_000, turns=None)[1]
    assert len(messages) - min(places) < 500
