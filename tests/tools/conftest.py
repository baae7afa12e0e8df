import json

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from stepwell.graphs import build_agent
from stepwell.scope import CallScope, current_call
from stepwell.settings import load_settings
from stepwell.tools.toolbox import load_toolbox


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


async def find(name):
    """A tool as the current settings offer it."""
    return {tool.name: tool for tool in (await load_toolbox(load_settings())).tools}[name]


async def use(name, /, *, question="", approved=False, **args):
    tool = await find(name)
    token = current_call.set(CallScope(question, approved))
    try:
        return await tool.ainvoke(args)
    finally:
        current_call.reset(token)


@pytest.fixture
def play(model):
    """Runs a turn in which the model makes these replies. Approves all; returns the results."""

    async def play(question, *replies, tools=None):
        model.script = [*replies, "Done."]
        agent = build_agent(tools=tools, checkpointer=InMemorySaver())
        thread = {"configurable": {"thread_id": "1"}}
        state = await agent.ainvoke({"messages": [("user", question)]}, thread)
        play.asked = []
        while "__interrupt__" in state:
            play.asked += state["__interrupt__"][0].value["action_requests"]
            state = await agent.ainvoke(Command(resume="approve"), thread)
        play.state = state
        return [message for message in state["messages"] if message.type == "tool"]

    return play


def parsed(message):
    assert message.status == "success", message.content
    return json.loads(message.content)
