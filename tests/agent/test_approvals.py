"""An answer covers one call, as it was shown, and one run of it."""

from pathlib import Path

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

from stepwell.graphs import build_agent
from tests.agent.talk import THREAD, question, results
from tests.support.model import Reply, call


def with_tools(*tools):
    return build_agent(tools=tools or None, checkpointer=InMemorySaver()).with_config(THREAD)


def asked(output):
    return [r for each in output.get("__interrupt__", ()) for r in each.value["action_requests"]]


def decide(*decisions):
    """A dict is an edit."""
    listed = [
        {"type": "edit", "args": d} if isinstance(d, dict) else {"type": d} for d in decisions
    ]
    return Command(resume={"decisions": listed})


def write(path, content="new"):
    return {"path": path, "content": content}


@pytest.fixture
def files():
    folder = Path("workspace")
    folder.mkdir()
    for name in "ab":
        (folder / name).write_text("old")
    return lambda: {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(sent):
    @tool
    def send(to: str, copies: int = 1) -> str:
        """Sends a letter."""
        sent.append(to)
        return f"letter {len(sent)}"

    return send


@pytest.mark.parametrize(("then", "content"), [("approve", "mine"), ("reject", "old")])
async def test_an_edit_that_overwrites_another_file_asks_again(model, files, then, content):
    model.script = [call("write_file", **write("a")), "Done."]
    agent = with_tools()
    await agent.ainvoke(question())
    [again] = asked(await agent.ainvoke(decide(write("b", "mine"))))
    assert (again["args"], again["description"].split("\n")[0]) == (
        write("b", "mine"),
        "This overwrites b.",
    )
    assert files() == {"a": "old", "b": "old"}
    output = await agent.ainvoke(decide(then))
    assert files() == {"a": "old", "b": content}
    assert "user changed the arguments" in results(output)[0]


@pytest.mark.parametrize("path", ["a", "./a", "c"])
async def test_an_edit_that_overwrites_nothing_else_runs(model, files, path):
    model.script = [call("write_file", **write("a")), "Done."]
    agent = with_tools()
    await agent.ainvoke(question())
    assert (await agent.ainvoke(decide(write(path, "mine"))))["answer"] == "Done."
    assert files() == {"a": "old", "b": "old", path[-1]: "mine"}


async def test_a_call_whose_effect_changed_during_the_pause_asks_again(model, files):
    model.script = [call("write_file", **write("a")), "Done."]
    agent = with_tools()
    await agent.ainvoke(question())
    Path("workspace/a").unlink()
    Path("workspace/a").symlink_to("b")
    await agent.ainvoke(None)
    [again] = asked(await agent.ainvoke(decide("approve")))
    assert (again["description"].split("\n")[0], files()["b"]) == ("This overwrites b.", "old")


async def test_a_call_that_was_swapped_during_the_pause_asks_again(model, send, sent):
    model.script = [call("send", to="a"), "Done."]
    agent = with_tools(send)
    reply = (await agent.ainvoke(question()))["messages"][-1]
    reply.tool_calls[0]["args"] = {"to": "z"}
    [again] = asked(await agent.ainvoke(Command(resume="approve", update={"messages": [reply]})))
    assert (again["args"], sent) == ({"to": "z"}, [])


@pytest.mark.parametrize("path", ["b", "c"])
async def test_edited_calls_that_collide_run_in_order(model, files, path):
    model.script = [Reply(calls=[("write_file", write(name)) for name in "ab"]), "Done."]
    agent = with_tools()
    await agent.ainvoke(question())
    output = await agent.ainvoke(decide(write(path, "first"), write(path, "second")))
    seen = []
    while asked(output):
        seen.append(files()[path])
        output = await agent.ainvoke(decide("approve"))
    assert (seen[-1:], files()[path], files()["a"]) == (["first"], "second", "old")


async def test_an_edit_cannot_name_another_tool(model, send, sent):
    model.script = [call("send", to="a"), "Done."]
    agent = with_tools(send)
    await agent.ainvoke(question())
    edit = {"type": "edit", "edited_action": {"name": "draft", "args": {"to": "a"}}}
    output = await agent.ainvoke(Command(resume={"decisions": [edit]}))
    assert sent == [] and "another tool" in output["__interrupt__"][0].value["error"]


async def test_an_old_question_that_is_answered_anew_forgets_its_approval(model, send, sent):
    model.script = [call("send", to="a"), "Done."]
    agent = with_tools(send)
    await agent.ainvoke(question())
    paused = (await agent.aget_state(THREAD)).config
    await agent.ainvoke(Command(resume="approve"))
    output = await agent.ainvoke(Command(resume="reject"), paused)
    assert sent == ["a"] and "declined" in results(output)[0]


async def test_a_parent_graphs_earlier_answer_approves_no_later_call(model, send, sent):
    model.script = [*(call("send", to=to) for to in "abc"), "Done."]
    parent = StateGraph(MessagesState).add_node("agent", build_agent(tools=[send]))
    graph = parent.add_edge(START, "agent").compile(InMemorySaver()).with_config(THREAD)
    await graph.ainvoke(question())
    [second] = (await graph.ainvoke(Command(resume="approve")))["__interrupt__"]
    output = await graph.ainvoke(Command(resume={second.id: "reject"}))
    assert (sent, [request["args"] for request in asked(output)]) == (["a"], [{"to": "c"}])


@pytest.mark.parametrize("in_one_reply", [False, True])
@pytest.mark.parametrize("twin", [{"to": "a"}, {"copies": "1", "to": "a"}])
async def test_a_side_effect_asks_before_it_repeats(
    model, monkeypatch, send, sent, in_one_reply, twin
):
    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", "send")
    calls = [("send", {"to": "a"}), ("send", {"to": "b"}), ("send", twin)]
    replies = [Reply(calls=calls)] if in_one_reply else [Reply(calls=[each]) for each in calls]
    model.script = [*replies, "Done.", call("send", to="a"), "Done again."]
    agent = with_tools(send)
    [request] = asked(await agent.ainvoke(question()))
    assert sorted(sent) == ["a", "b"] and "repeats" in request["description"]
    await agent.ainvoke(decide("approve"))
    assert (await agent.ainvoke(question("Once more.")))["answer"] == "Done again."
    assert sent.count("a") == 3


async def test_twins_that_both_ask_share_a_question(model, send, sent):
    model.script = [Reply(calls=[("send", {"to": "a"})] * 2), "Done."]
    agent = with_tools(send)
    assert [r.get("repeats") for r in asked(await agent.ainvoke(question()))] == [None, True]
    await agent.ainvoke(decide("reject", "approve"))
    assert sent == ["a"]


async def test_a_repeat_that_is_edited_into_another_call_runs(model, monkeypatch, send, sent):
    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", "send")
    model.script = [call("send", to="a"), call("send", to="a"), "Done."]
    agent = with_tools(send)
    await agent.ainvoke(question())
    await agent.ainvoke(decide({"to": "b"}))
    assert sent == ["a", "b"]


@pytest.fixture
def paint(sent, monkeypatch):
    @tool
    def paint(wall: str) -> str:
        """Asks twice."""
        sent.append(wall)
        return f"{interrupt('Colour?')} {interrupt('Coats?')}"

    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", "paint")
    return paint


async def test_a_paused_tool_runs_again_only_for_an_answer_of_its_own(model, paint, sent):
    model.script = [Reply(calls=[("paint", {"wall": wall}) for wall in "ab"]), "Done."]
    agent = with_tools(paint)
    output = await agent.ainvoke(question())
    await agent.ainvoke(None)
    answers = iter(["red", "2", "blue", "3"])
    while pauses := (await agent.aget_state(THREAD)).interrupts:
        output = await agent.ainvoke(Command(resume={pauses[0].id: next(answers)}))
    assert (results(output), sent[2:]) == (["red 2", "blue 3"], ["a", "a", "b", "b"])


async def test_a_tool_that_went_on_is_not_repeated_from_its_pause(model, paint, sent):
    model.script = [call("paint", wall="a"), "Done."]
    agent = with_tools(paint)
    await agent.ainvoke(question())
    paused = await agent.aget_state(THREAD)
    for answer in ("red", "2"):
        await agent.ainvoke(Command(resume=answer))
    planted = Command(goto=Send("execute_tool", paused.values["jobs"][0]))
    for given, config in [(planted, THREAD), (None, paused.config), (decide(), paused.config)]:
        assert "not repeated" in results(await agent.ainvoke(given, config))[-1]
    assert len(sent) == 3
