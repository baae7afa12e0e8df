"""A turn is told of a near limit, and may save its work when it gets there."""

import itertools
import json
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from stepwell.graphs import build_agent, build_research
from tests.agent.talk import THREAD, last_said, question, results
from tests.support.model import Reply, call

REPORT = Path("workspace/report.md")
WRITE = ("write_file", {"path": "report.md", "content": "Found."})


@pytest.fixture(autouse=True)
def few_tools(monkeypatch):
    monkeypatch.setenv("STEPWELL_TOOLS", "calculate,write_file,copy_file")


def endless(body):
    return call("calculate", expression=str(len(body["messages"])))


def diligent(style, *, repeats=False):
    """Works until it is stopped, and then does as it is told."""

    def reply(body):
        if "only write_file can still be called" in last_said(body):
            return style.calls(WRITE)
        if "No more tool calls" in last_said(body):
            return style.answer("Saved.")
        return style.call("calculate", expression="1" if repeats else str(len(body["messages"])))

    return reply


def extends(later, earlier):
    return later["messages"][: len(earlier["messages"])] == earlier["messages"]


@pytest.mark.parametrize(
    ("reason", "context"),
    [
        ("step_limit", {"max_steps": 2}),
        ("token_limit", {"max_tokens": 60}),
        ("time_limit", {"max_seconds": 1e-6}),
        ("loop", {}),
    ],
)
async def test_at_any_limit_a_file_can_still_be_written(model, style, reason, context):
    model.script = [diligent(style, repeats=reason == "loop")]
    output = await build_agent().ainvoke(question(), context=context)
    assert (output["stop_reason"], output["answer"]) == (reason, "Saved.")
    assert (output["files"], REPORT.read_text()) == (["report.md"], "Found.")


async def test_the_last_round_runs_nothing_else_and_is_the_last(model):
    both = Reply(calls=[("calculate", {"expression": "6*7"}), WRITE])
    again = call("write_file", path="other.md", content="x")
    model.script = [call("calculate", expression="1"), both, again, "Done."]
    output = await build_agent().ainvoke(question(), context={"max_steps": 1})
    assert "not run" in results(output)[1]
    assert (output["files"], output["stop_reason"]) == (["report.md"], "step_limit")
    assert [path.name for path in REPORT.parent.iterdir()] == ["report.md"]


async def test_a_model_that_does_not_listen_is_offered_less_and_less(model):
    model.script = [lambda body: "Enough." if body.get("tool_choice") else endless(body)]
    output = await build_agent().ainvoke(question(), context={"max_tokens": 1})
    assert [len(body["tools"]) for body in model.bodies] == [3, 3, 1, 3]
    assert (output["answer"], len(results(output))) == ("Enough.", 1)


@pytest.mark.parametrize(("decision", "text"), [("approve", "Found."), ("reject", "Mine.")])
async def test_the_last_round_asks_before_it_overwrites(model, style, decision, text):
    REPORT.parent.mkdir()
    REPORT.write_text("Mine.")
    model.script = [diligent(style)]
    agent = build_agent(checkpointer=InMemorySaver()).with_config(THREAD)
    assert "__interrupt__" in await agent.ainvoke(question(), context={"max_steps": 1})
    output = await agent.ainvoke(Command(resume=decision))
    assert (output["stop_reason"], REPORT.read_text()) == ("step_limit", text)


@pytest.mark.parametrize(
    ("context", "left"), [({"max_steps": 8}, "2 round(s)"), ({"max_tokens": 384}, "96 tokens")]
)
async def test_a_near_limit_is_told_without_changing_what_was_sent(model, style, context, left):
    model.script = [diligent(style)]
    output = await build_agent().ainvoke(question(), context=context)
    working = model.bodies[:8]
    assert ["limit is near" in last_said(body) for body in working] == [False] * 6 + [True] * 2
    assert left in last_said(working[6])
    assert all(extends(later, earlier) for earlier, later in itertools.pairwise(working))
    assert "limit is near" not in str(output["messages"])


@pytest.mark.parametrize(("steps", "made"), [("", 10), ("12", 12)])
async def test_a_small_model_gets_fewer_steps_unless_they_are_set(model, monkeypatch, steps, made):
    monkeypatch.setenv("STEPWELL_SMALL_MODEL", "true")
    monkeypatch.setenv("STEPWELL_MAX_STEPS", steps)
    model.script = [endless]
    assert len(results(await build_agent().ainvoke(question()))) == made


def parts(*questions):
    return Reply(calls=[("research_part", {"question": text}) for text in questions])


def lead(*moves, part=lambda body: f"About {body['messages'][1]['content']}."):
    waiting = list(moves)

    def reply(body):
        if "research_part" not in json.dumps(body["messages"][0]):
            return part(body)
        move = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        return move(body) if callable(move) else move

    return reply


async def test_research_looks_again_and_asks_before_its_report_overwrites(model):
    REPORT.parent.mkdir()
    REPORT.write_text("Mine.")
    model.script = [lead(parts("a", "b"), parts("gap"), Reply(calls=[WRITE]), "Written.")]
    graph = build_research(checkpointer=InMemorySaver()).with_config(THREAD)
    assert "__interrupt__" in await graph.ainvoke(question())
    output = await graph.ainvoke(Command(resume="approve"))
    assert results(output)[:3] == ["About a.", "About b.", "About gap."]
    assert (output["files"], REPORT.read_text()) == (["report.md"], "Found.")
    assert (output["stop_reason"], output["usage"]["model_calls"]) == ("answered", 7)


async def test_research_looks_three_times_at_most(model):
    def more(body):
        size = len(body["messages"])
        return "All I have." if body.get("tool_choice") else parts(f"a{size}", f"b{size}")

    model.script = [lead(more)]
    output = await build_research().ainvoke(question())
    assert sum(text.startswith("About") for text in results(output)) == 6
    assert (output["answer"], output["stop_reason"]) == ("All I have.", "step_limit")


async def test_research_refuses_parts_that_it_cannot_use(model):
    model.script = [lead(parts("a", "b"), parts(" ", "{{call1}}"), parts(*"cdefghi"), "Done.")]
    output = await build_research().ainvoke(question())
    assert sum("not run" in text for text in results(output)) == 3
    assert (output["answer"], len(results(output))) == ("Done.", 11)


@pytest.mark.parametrize("is_blocking", [False, True])
async def test_the_parts_share_the_tokens_of_the_job(model, is_blocking):
    def part(body):
        return "Some." if "still missing" in last_said(body) else endless(body)

    model.script = [lead(parts("a", "b", "c"), Reply(calls=[WRITE]), "Written.", part=part)]
    graph, context = build_research(), {"max_tokens": 400}
    if is_blocking:
        output = graph.invoke(question(), context=context)
    else:
        output = await graph.ainvoke(question(), context=context)
    # A call costs 48 tokens, so each part's 88 allow two rounds and its last word.
    assert output["usage"]["model_calls"] == len(model.bodies) == 1 + 3 * 3 + 2
    assert (output["stop_reason"], output["files"]) == ("token_limit", ["report.md"])


async def test_a_run_can_take_the_report_away_from_research(model):
    model.script = [lead(parts("a", "b"), Reply(calls=[WRITE]), "Not written.")]
    output = await build_research().ainvoke(question(), context={"tools": ["calculate"]})
    assert "no tool write_file" in results(output)[-1]
    assert not REPORT.exists()
