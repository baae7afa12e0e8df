"""What is stored beside a message is read rightly, whichever version or program wrote it."""

import json
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, ToolMessage, messages_from_dict

from stepwell.errors import InputError
from stepwell.graphs import build_agent
from stepwell.notes import details_of, notes_of
from tests.agent.talk import question

# The messages of one turn on each graph, as version 0.1.0 returned them.
OLD = json.loads(Path(__file__).with_name("messages-0.1.0.json").read_text())


def old(graph):
    return messages_from_dict([{"type": each["type"], "data": each} for each in OLD[graph]])


@pytest.mark.parametrize(("graph", "kind"), [("agent", "call_result"), ("research", "part_answer")])
def test_old_notes_get_their_kind_and_lose_nothing(graph, kind):
    asked, calls, result, answer = old(graph)
    assert notes_of(asked) == {"kind": "foreign"}
    assert notes_of(calls) == calls.response_metadata | {"kind": "tool_calls"}
    assert details_of(result).items() >= (result.artifact | {"kind": kind}).items()
    assert notes_of(answer) == answer.response_metadata | {"kind": "turn_answer"}


async def test_an_old_answer_still_ends_its_turn(model):
    with pytest.raises(InputError, match="no question"):
        await build_agent().ainvoke({"messages": old("agent")})


async def test_an_old_part_backs_only_what_was_backed_there(model, style):
    model.script = [style.call("calculate", expression="1+1"), style.answer("42 and 4711.")]
    output = await build_agent().ainvoke({"messages": [*old("research"), ("user", "Again?")]})
    assert output["unsupported"] == ["4711"]


async def test_new_notes_name_their_kind(model, style):
    model.script = [style.call("calculate", expression="6*7"), style.answer("42")]
    _, calls, result, answer = (await build_agent().ainvoke(question()))["messages"]
    notes = [calls.response_metadata, result.artifact, answer.response_metadata]
    assert [each["kind"] for each in notes] == ["tool_calls", "call_result", "turn_answer"]


@pytest.mark.parametrize("theirs", [{"sources": ["a"], "spent": "$5"}, {"unsupported": 3}])
async def test_another_programs_keys_are_not_taken_for_ours(model, style, theirs):
    call = {"name": "look", "args": {}, "id": "c"}
    messages = [
        ("user", "How many?"),
        AIMessage("", tool_calls=[call], response_metadata=theirs),
        ToolMessage("4711", tool_call_id="c", artifact=theirs),
    ]
    model.script = [style.answer("4711")]
    output = await build_agent().ainvoke({"messages": messages})
    assert (output["answer"], output["sources"], output["unsupported"]) == ("4711", [], [])
