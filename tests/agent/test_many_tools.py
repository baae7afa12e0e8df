"""More tools than a request can hold, and schemas that the model's server refuses."""

import json

import pytest
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from stepwell.errors import ModelError
from stepwell.graphs import build_agent
from stepwell.tools.contract import read_only
from tests.support.model import call, error
from tests.tools.odd_server import offered

THREAD = {"configurable": {"thread_id": "1"}}
NUMBER = {"number": {"type": "integer", "description": "The number that is printed on it."}}


def make(name, description="Does one of many routine jobs in the office.", fields=NUMBER):
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return StructuredTool(
        name=name, description=description, args_schema=schema, func=lambda **a: f"{name} {a}"
    )


def office():
    return [
        *(make(f"routine_job_{n}") for n in range(197)),
        read_only(make("get_invoice", "Fetch an invoice by its number.")),
        read_only(make("t_17", "查询快递包裹的物流状态")),
        make("cancel_order", "Cancel an order."),
    ]


async def ask(agent, question="Go.", **options):
    state = await agent.ainvoke({"messages": [("user", question)]}, THREAD, **options)
    return state, [message.content for message in state["messages"] if message.type == "tool"]


@pytest.mark.parametrize("window", [4096, 256_000])
@pytest.mark.parametrize("style", ["native", "plan"])
@pytest.mark.parametrize(("query", "name"), [("invoices", "get_invoice"), ("快递在哪", "t_17")])
async def test_one_of_200_is_found_and_called(model, monkeypatch, style, window, query, name):
    monkeypatch.setenv("STEPWELL_CALL_STYLE", style)
    monkeypatch.setenv("STEPWELL_CONTEXT_TOKENS", str(window))
    model.script = [
        call("find_tools", query=query),
        call("call_tool", name=name, arguments={"number": 7}),
        "Done.",
    ]
    agent = build_agent(tools=office(), checkpointer=InMemorySaver())
    state, (found, result) = await ask(agent, query)
    assert json.loads(found)["tools"][0]["name"] == name
    assert "printed on it" in json.dumps(model.bodies[1]["messages"][-1])
    assert result == f"{name} {{'number': 7}}"
    assert state["messages"][-3].tool_calls[0]["name"] == name
    assert "call_tool" in json.dumps(model.bodies[2]["messages"][-2])
    await ask(agent, "Something else.")
    first, *_, last = model.bodies
    assert (first.get("tools"), first["messages"][0]) == (last.get("tools"), last["messages"][0])
    assert len(json.dumps(first)) // 3 < min(window * 3 // 4, 5_000)


async def test_a_tool_that_was_not_shown_can_be_called_outright(model):
    model.script = [
        call("get_invoice", id=7),
        call("get_invoice", number=7),
        call("call_tool", name="get_invoice", arguments='{"number": 8}'),
        call("get_invoices"),
        "Done.",
    ]
    _, (wrong, right, encoded, unknown) = await ask(build_agent(tools=office()))
    assert "printed on it" in wrong
    assert (right, encoded) == ("get_invoice {'number': 7}", "get_invoice {'number': 8}")
    assert "get_invoice" in unknown and len(unknown) < 500


async def test_approval_is_asked_for_the_real_call(model):
    model.script = [call("call_tool", name="cancel_order", arguments={"number": 7}), "Done."]
    agent = build_agent(tools=office(), checkpointer=InMemorySaver())
    state, results = await ask(agent)
    [request] = state["__interrupt__"][0].value["action_requests"]
    assert (request["name"], request["args"], results) == ("cancel_order", {"number": 7}, [])
    state = await agent.ainvoke(Command(resume="approve"), THREAD)
    assert state["messages"][-2].content == "cancel_order {'number': 7}"


async def test_a_run_finds_and_calls_only_the_tools_of_its_context(model):
    agent = build_agent(tools=office())
    await ask(agent, context={"tools": ["get_invoice"]})
    assert offered(model.bodies[0]) == ["get_invoice"]
    model.script = [
        call("find_tools", query="get_invoice"),
        call("call_tool", name="get_invoice", arguments={"number": 7}),
        "Done.",
    ]
    context = {"tools": [f"routine_job_{n}" for n in range(150)]}
    _, (found, refused) = await ask(agent, context=context)
    assert "get_invoice" not in found + json.dumps(model.bodies[1]["tools"])
    assert "there is no tool get_invoice" in refused


@pytest.mark.parametrize(("count", "sent"), [(128, 128), (129, 2)])
async def test_all_are_sent_while_they_fit(model, count, sent):
    await ask(build_agent(tools=office()[:count]))
    assert [len(body["tools"]) for body in model.bodies] == [sent]


async def test_one_huge_schema_costs_only_itself(model):
    huge = make("huge", fields={"code": {"enum": [f"code {n}" for n in range(20_000)]}})
    await ask(build_agent(tools=[huge, make("small")]))
    assert offered(model.bodies[0]) == ["small", "find_tools", "call_tool"]


@pytest.mark.parametrize(
    "words",
    [
        "Invalid schema for function 'odd': In context=(), array schema missing items.",
        "GenerateContentRequest.tools[0].function_declarations[6].parameters.properties[x]: bad",
        "tools.6.custom.input_schema: JSON schema is invalid.",
        "tools.function.parameters is not a valid moonshot flavored json schema",
    ],
)
async def test_a_schema_that_the_server_refuses_costs_only_itself(model, words):
    replies = [call("odd", x=[1]), "Done.", "Done."]
    model.script = [lambda body: error(400, words) if "odd" in offered(body) else replies.pop(0)]
    plain = [make(f"t{n}") for n in range(6)]
    agent = build_agent(tools=[*plain, read_only(make("odd", fields={"x": {"type": "array"}}))])
    _, results = await ask(agent)
    await ask(agent)
    assert results == ["odd {'x': [1]}"]
    assert len(model.bodies) == 4
    assert offered(model.bodies[-1]) == [*(t.name for t in plain), "find_tools", "call_tool"]


async def test_a_refusal_that_no_tool_caused_is_reported_and_hides_none(model):
    model.script = [error(400, "The schema is bad.")]
    agent = build_agent(tools=[make("a"), make("b")])
    with pytest.raises(ModelError, match="The schema is bad"):
        await ask(agent)
    model.script = ["Done."]
    await ask(agent)
    assert offered(model.bodies[-1]) == ["a", "b"]


async def test_a_small_model_is_held_to_the_two_tools_and_given_the_names(model, monkeypatch):
    monkeypatch.setenv("STEPWELL_MODEL", "small")
    monkeypatch.setenv("STEPWELL_SMALL_MODEL", "true")
    monkeypatch.setenv("STEPWELL_CONTEXT_TOKENS", "8192")
    args = {"name": "t_17", "arguments": {"number": 7}}
    plan = {"calls": [{"id": "call1", "tool": "call_tool", "args": args}]}
    model.script = [json.dumps(plan), '{"answer": "已送达。"}']
    _, results = await ask(build_agent(tools=office()[::-1]), "快递在哪")
    assert results == ["t_17 {'number': 7}"]
    grammar = json.dumps(model.bodies[0]["response_format"])
    assert "call_tool" in grammar and "routine_job" not in grammar
    assert "t_17 (查询快递" in model.bodies[0]["messages"][0]["content"]


async def test_tools_are_held_back_once_the_window_proves_small(model):
    too_long = error(400, "This model's maximum context length is 4096 tokens.")
    model.script = [lambda body: too_long if len(json.dumps(body)) > 4 * 4096 else "Done."]
    state, _ = await ask(build_agent(tools=office()[:100]))
    assert state["answer"] == "Done."
    assert offered(model.bodies[-1]) == ["find_tools", "call_tool"]
