"""The agent inside larger graphs, and the two other built-in graphs."""

import asyncio
import json
import threading
from dataclasses import dataclass

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from stepwell.graphs import build_agent, build_research
from tests.agent.talk import THREAD, last_said, question, results, watch
from tests.support.model import call


@tool
def send(to: str) -> str:
    """Sends a letter."""
    return f"sent to {to}"


async def test_tokens_interrupts_and_resume_work_through_a_parent(model):
    @dataclass
    class OwnContext:
        tools: str

    parent = StateGraph(MessagesState, OwnContext)
    parent.add_node("agent", build_agent(tools=[send])).add_edge(START, "agent")
    model.script = [call("send", to="a"), "It was sent."]
    async with AsyncSqliteSaver.from_conn_string("stock.db") as saver:
        graph = parent.compile(saver).with_config(THREAD)
        assert "__interrupt__" in await graph.ainvoke(question(), context=OwnContext("mine"))
        stream = graph.astream(Command(resume="approve"), stream_mode="messages", subgraphs=True)
        tokens = [m.content async for _, (m, _) in stream if m.type == "AIMessageChunk"]
        output = await graph.ainvoke(question("Thanks."))
    assert "".join(tokens) == "It was sent."
    assert [m.type for m in output["messages"]] == ["human", "ai", "tool", "ai", "human", "ai"]
    assert set(output) == {"messages"}


def splitting(style, answer_part, *parts):
    def reply(body):
        if "research_part" not in json.dumps(body):
            return answer_part(body)
        if len(body["messages"]) == 2:
            return style.calls(*(("research_part", {"question": part}) for part in parts))
        return style.answer("Oslo is unknown; Paris has 3.9°C and 77% pollen.")

    return reply


async def test_research_runs_the_parts_at_once_and_merges_them(model, services, style):
    both = threading.Barrier(2)

    def answer_part(body):
        city = body["messages"][1]["content"]
        if len(body["messages"]) > 2:
            return style.answer("3.9°C and 77% pollen" if city == "Paris" else "Unknown.")
        both.wait(30)
        return style.call("get_weather", city=city)

    model.script = [splitting(style, answer_part, "Paris", "Oslo", "Paris")]
    output, shown = await watch(build_research(), "Compare them.")
    assert results(output) == ["3.9°C and 77% pollen", "Unknown."]
    assert shown[-1:] == [output["answer"]] == ["Oslo is unknown; Paris has 3.9°C and 77% pollen."]
    assert (output["unsupported"], output["stop_reason"]) == (["77%"], "answered")
    assert (len(output["sources"]), output["usage"]["model_calls"]) == (1, 6)


async def test_research_asks_for_each_parts_approval(model, style):
    def answer_part(body):
        if "sent to" in last_said(body):
            return style.answer("Sent.")
        return style.call("send", to=last_said(body))

    model.script = [splitting(style, answer_part, "a", "b")]
    graph = build_research(tools=[send], checkpointer=InMemorySaver()).with_config(THREAD)
    asked = (await graph.ainvoke(question(), context={"tools": ["send"]}))["__interrupt__"]
    output = await graph.ainvoke(Command(resume={each.id: "approve" for each in asked}))
    assert (len(asked), results(output)) == (2, ["Sent.", "Sent."])


@pytest.mark.parametrize("split", ["From memory: 5.", call("calculate", expression="1")])
def test_a_question_that_is_not_split_goes_to_the_agent_whole(model, split):
    model.script = [split, call("calculate", expression="3+3"), "6"]
    output = build_research().invoke(question("3+3?"))
    assert (output["answer"], output["usage"]["model_calls"]) == ("6", 3)
    assert "memory" not in str(output)


def test_studio_can_draw_the_agent_inside_research():
    assert [name for name, _ in build_research().get_subgraphs()] == ["research_part"]


async def test_a_call_is_stored_before_it_starts_under_a_parents_checkpointer(model, monkeypatch):
    class SlowSaver(InMemorySaver):
        async def aput(self, config, checkpoint, *rest):
            await asyncio.sleep(0.02)
            stored.extend(checkpoint["channel_values"].get("jobs", ()))
            return await super().aput(config, checkpoint, *rest)

    stored = []
    act = tool("act", description="Acts.")(lambda: [job["name"] for job in stored])
    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", "act")
    parent = StateGraph(MessagesState).add_node("agent", build_agent(tools=[act]))
    model.script = [call("act"), "Done."]
    output = await parent.add_edge(START, "agent").compile(SlowSaver()).ainvoke(question(), THREAD)
    assert "act" in results(output)[0]


async def test_a_part_that_the_model_wrote_vouches_for_no_link_or_figure(model, style, nowhere):
    def answer_part(body):
        if len(body["messages"]) > 2:
            return style.answer(f"It is 99.5. {last_said(body)}")
        return style.call("read_page", url=f"{nowhere.url}/secret")

    model.script = [splitting(style, answer_part, f"Is it 99.5 at {nowhere.url}/secret ?")]
    output = await build_research().ainvoke(question("How warm is it?"))
    assert "99.5" in output["unsupported"]
    assert "the user" in output["answer"]
