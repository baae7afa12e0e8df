"""The composition examples, run as they are written."""

import json
import runpy
import subprocess
import sys

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from stepwell.api import create_app
from stepwell.graphs import build_agent
from tests.agent.talk import THREAD, question, results
from tests.support.docs import ROOT, examples
from tests.support.model import Reply, call
from tests.support.server import serving

SUM = [call("calculate", expression="17% * 2,340"), lambda body: body["messages"][-1]["content"]]


@pytest.mark.parametrize(
    ("name", "first"), [("as_node", []), ("as_tool", [call("ask_stepwell", question="17%?")])]
)
def test_an_example_prints_the_tools_figure(model, capsys, name, first):
    model.script = [*first, *SUM]
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert "397.8" in capsys.readouterr().out


def test_the_manuals_agent_asks_before_it_orders(model, capsys):
    model.script = [call("stock_level", item="bolts"), call("reorder", item="b", count=38), SUM[1]]
    exec(examples("docs/composing.md", "python")[0], {})
    asked, answer = capsys.readouterr().out.splitlines()
    assert "reorder" in asked
    assert answer == "Ordered 38."


def test_the_manuals_decisions_are_understood(model):
    decisions = json.loads(examples("docs/composing.md", "json")[0])
    reorder = tool("reorder", description="Orders.")(lambda item, count: f"{count} {item}")
    model.script = [Reply(calls=[("reorder", {"item": "nuts", "count": 1})] * 3), "Done."]
    agent = build_agent(tools=[reorder], checkpointer=InMemorySaver()).with_config(THREAD)
    asked = agent.invoke(question())["__interrupt__"][0].value["action_requests"]
    for decision, request in zip(decisions["decisions"], asked, strict=True):
        decision["id"] = request["id"]
    approved, edited, rejected = results(agent.invoke(Command(resume=decisions)))
    assert approved == "1 nuts" and edited.startswith("10 bolts") and "Not this week" in rejected


def test_the_remote_example_prints_the_tools_figure(model):
    model.script = list(SUM)
    with serving(create_app()) as url:
        output = subprocess.check_output([sys.executable, ROOT / "examples/remote.py", url])
    assert b"397.8" in output


def test_the_guides_tool_and_node_work(model):
    tool_example, node_example = examples("CONTRIBUTING.md", "python")
    exec(tool_example, made := {})
    exec(node_example, made)
    model.script = [call("roll_die", sides=2), "Rolled."]
    (rolled,) = results(build_agent(tools=[made["make_tool"](None)]).invoke(question()))
    assert json.loads(rolled)["value"] in (1, 2)
    assert made["graph"].invoke(question())["answer"] == "Rolled. (deepseek-flash)"
