"""The project's own langgraph.json under `langgraph dev`, with its check for blocking calls on."""

from pathlib import Path

from langgraph_sdk import get_sync_client

from tests.support.docs import ROOT
from tests.support.model import Reply

CONFIG = ROOT / "langgraph.json"


def test_it_loads_with_no_key_and_gives_studio_a_chat_and_settings(langgraph_dev):
    with get_sync_client(url=langgraph_dev(CONFIG)) as client:
        assistants = client.assistants.search()
        assert {each["graph_id"] for each in assistants} == {"agent", "fishbase", "research"}
        for assistant in assistants:
            schemas = client.assistants.get_schemas(assistant["assistant_id"])
            assert list(schemas["input_schema"]["properties"]) == ["messages"]
            assert "HumanMessage" in schemas["input_schema"]["$defs"]
            assert "HumanMessage" in schemas["state_schema"]["$defs"]
            assert {"max_steps", "instructions"} <= schemas["context_schema"]["properties"].keys()


def test_it_runs_the_agent(langgraph_dev, model):
    calls = [
        ("calculate", {"expression": "3+3"}),
        ("write_file", {"path": "a.txt", "content": "六"}),
    ]
    model.script = [Reply(calls=calls), "等于 6。"]
    with get_sync_client(url=langgraph_dev(CONFIG)) as client:
        question = {"messages": [{"role": "user", "content": "计算 3+3"}]}
        context = {"instructions": "Answer as a pirate."}
        values = client.runs.wait(None, "agent", input=question, context=context)
    assert values["answer"] == "等于 6。"
    assert [m["status"] for m in values["messages"] if m["type"] == "tool"] == ["success"] * 2
    assert Path("workspace/a.txt").read_text(encoding="utf-8") == "六"
    assert "pirate" in str(model.bodies[0]["messages"])
