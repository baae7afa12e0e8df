"""An ordinary turn, in both call styles."""

import asyncio
import json
import subprocess
import sys
from datetime import date
from pathlib import Path
from typing import Annotated

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolRuntime

from stepwell.errors import InputError, SettingsError
from stepwell.graphs import build_agent, build_research
from stepwell.tools.contract import read_only
from tests.agent.talk import THREAD, last_said, question, results, watch
from tests.support.model import Reply, call

PUBLIC = {
    "files",
    "messages",
    "answer",
    "intent",
    "keywords",
    "sources",
    "unsupported",
    "stop_reason",
    "usage",
}


async def test_a_direct_reply_takes_one_model_call(model, style):
    model.script = [style.answer("你好！")]
    output, shown = await watch(build_agent(), "你好")
    assert shown == ["你好！"]
    assert (output["answer"], output["stop_reason"]) == ("你好！", "answered")
    assert output["usage"] == {
        "model_calls": 1, "input_tokens": 100, "cached_tokens": 64, "output_tokens": 10
    }  # fmt: skip
    assert str(date.today()) in model.bodies[0]["messages"][0]["content"]


async def test_two_temperatures_and_their_difference_take_two_model_calls(model, services, style):
    model.script = [
        style.calls(
            ("get_weather", {"city": "上海"}),
            ("get_weather", {"city": "北京"}),
            ("calculate", {"expression": "{{call1.temperature}} - {{call2}}"}),
        ),
        style.answer("上海 8.2°C，北京 -3.5°C，相差 11.7 度。"),
    ]
    output = await build_agent().ainvoke(question("温差？"))
    assert set(output) == PUBLIC
    assert json.loads(results(output)[2])["result"] == "11.7"
    assert (output["usage"]["model_calls"], output["unsupported"]) == (2, [])
    assert "open-meteo.com" in output["sources"][0]["url"]
    assert (output["intent"], output["keywords"]) == {
        "native": ("温差", ["温差"]),
        "plan": ("work", ["k"]),
    }[style.name]


async def test_independent_calls_run_at_the_same_time(model, style):
    meeting = asyncio.Barrier(2)

    @tool
    async def meet(name: str) -> str:
        """Returns only once another call has arrived."""
        await meeting.wait()
        return name

    model.script = [style.calls(("meet", {"name": "a"}), ("meet", {"name": "b"})), "Done."]
    assert results(await build_agent(tools=[read_only(meet)]).ainvoke(question())) == ["a", "b"]


async def test_calls_on_one_file_run_in_the_order_given(model):
    write = ("write_file", {"path": "a.txt", "content": "{{call1}}"})
    copy = ("copy_file", {"source": "a.txt", "destination": "b.txt"})
    calls = [("calculate", {"expression": "3+3"}), write, copy, ("read_file", {"path": "b.txt"})]
    model.script = [Reply(calls=calls), "Done."]
    output = await build_agent().ainvoke(question())
    assert json.loads(results(output)[3])["content"] == "6"


@pytest.mark.parametrize("text", ["$100 and $1", "{{name}} {{ 1 }}", "${{ steps.call1 }}", "call1"])
async def test_ordinary_text_is_no_reference(model, text):
    write = ("write_file", {"path": "a.txt", "content": text})
    model.script = [Reply(calls=[("calculate", {"expression": "1"}), write]), "Done."]
    await build_agent().ainvoke(question())
    assert Path("workspace/a.txt").read_text() == text


async def test_a_reference_that_the_user_wrote_stays_text(model):
    model.script = [call("write_file", path="a.txt", content="{{call1}}"), "Done."]
    await build_agent().ainvoke(question("Save the text {{call1}} in a.txt"))
    assert Path("workspace/a.txt").read_text() == "{{call1}}"


@pytest.mark.parametrize(
    ("first", "reference", "cause"),
    [
        (("calculate", {"expression": "1/0"}), "{{call1}}", "call1 failed"),
        (("calculate", {"expression": "1"}), "{{call1.nope}}", "no field nope"),
        (("calculate", {"expression": "1"}), "{{call2}}", "no earlier call"),
        (("read_file", {"path": "big.txt"}), "{{call1}}", "only part"),
    ],
)
async def test_a_bad_reference_runs_nothing(model, first, reference, cause):
    Path("workspace").mkdir()
    Path("workspace/big.txt").write_text("word " * 50_000)
    write = ("write_file", {"path": "a.txt", "content": reference})
    model.script = [Reply(calls=[first, write]), "It failed."]
    output = await build_agent().ainvoke(question())
    assert any(cause in result for result in results(output))
    assert not Path("workspace/a.txt").exists()


async def test_nothing_is_substituted_into_a_shell_command(model):
    shell = ("run_shell", {"command": "echo {{call1}}"})
    model.script = [Reply(calls=[("calculate", {"expression": "1"}), shell]), "No."]
    assert "takes no references" in "".join(results(await build_agent().ainvoke(question())))


async def test_a_reference_takes_the_type_of_its_argument(model, style):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}, "s": {"type": "string"}}}
    echo = StructuredTool(name="echo", description="", args_schema=schema, func=lambda **a: a)
    first, second = {"n": 7, "s": "08"}, {"n": "{{call1.s}}", "s": "{{call1.n}}"}
    model.script = [style.calls(("echo", first), ("echo", second)), "Done."]
    output = await build_agent(tools=[read_only(echo)]).ainvoke(question())
    assert json.loads(results(output)[1]) == {"n": 8, "s": "7"}


async def test_each_request_extends_the_one_before(model, style):
    model.script = [style.call("calculate", expression="1+1"), style.answer("2")]
    agent = build_agent(checkpointer=InMemorySaver())
    for text in ("1+1?", "Again?", "Sure?"):
        output = await agent.ainvoke(question(text), THREAD)
    for earlier, later in zip(model.bodies, model.bodies[1:], strict=False):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later.get("tools") == earlier.get("tools")
    assert output["usage"]["model_calls"] == 1


async def test_any_langchain_model_and_tools_will_do():
    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools):
            return self

    @tool
    def count(state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> str:
        """Counts the messages."""
        return f"{len(state['messages'])} before {runtime.tool_call_id}"

    asking = AIMessage("", tool_calls=[{"name": "count", "args": {}, "id": "c"}])
    scripted = Scripted(messages=iter([asking, "Two."]), disable_streaming=True)
    output = await build_agent(scripted, [read_only(count)]).ainvoke(question())
    assert (results(output), output["answer"]) == (["2 before c"], "Two.")


def test_a_graph_serves_blocking_callers_and_several_event_loops(model):
    model.script = [call("calculate", expression="2^10"), "1024"]
    agent = build_agent()
    assert "1024" in results(agent.invoke(question()))[0]
    assert [asyncio.run(agent.ainvoke(question()))["answer"] for _ in range(2)] == ["1024"] * 2


async def test_a_run_narrows_the_settings_and_cannot_widen_them(model, monkeypatch):
    monkeypatch.setenv("STEPWELL_MAX_STEPS", "1")
    model.script = [call("list_files")]
    context = {"tools": ["calculate", "other"], "max_steps": 50, "instructions": "Be brief."}
    output = await build_agent().ainvoke(question(), context=context)
    first = model.bodies[0]
    assert [each["function"]["name"] for each in first["tools"]] == ["calculate"]
    assert "Be brief." in first["messages"][0]["content"]
    assert "no tool list_files" in last_said(model.bodies[1])
    assert (output["stop_reason"], len(results(output))) == ("step_limit", 1)


@pytest.mark.parametrize("build", [build_agent, build_research])
async def test_a_run_that_misspells_a_tool_is_refused(model, monkeypatch, build):
    monkeypatch.setenv("STEPWELL_DISABLED_TOOLS", "write_file")
    with pytest.raises(InputError, match=r"Calculator.*did you mean calculate"):
        await build().ainvoke(question(), context={"tools": ["list_files", "Calculator"]})
    assert not model.bodies
    real = ["write_file", "search_places", "remember", "find_tools", "none"]
    assert (await build().ainvoke(question(), context={"tools": real}))["answer"]


async def test_a_list_may_name_the_tools_of_another_graph(model):
    def stock_level() -> int:
        """Counts."""
        return 1

    parent = StateGraph(MessagesState).add_node("agent", build_agent()).add_edge(START, "agent")
    for graph in (parent.compile(), build_agent(tools=[stock_level])):
        await graph.ainvoke(question(), context={"tools": ["reorder"], "tool": "theirs"})
        with pytest.raises(InputError, match="did you mean"):
            await graph.ainvoke(question(), context={"tools": ["calculator", "stock_levels"]})


@pytest.mark.parametrize("given", [{}, {"messages": []}, question(" \n")])
async def test_a_run_with_no_question_says_so(model, given):
    with pytest.raises(InputError, match="no question"):
        await build_agent().ainvoke(given)


async def test_a_deepseek_model_with_no_key_names_the_ways_forward(monkeypatch):
    monkeypatch.setenv("STEPWELL_MODEL", "deepseek-flash")
    with pytest.raises(SettingsError, match=r"DEEPSEEK_API_KEY.*embedded"):
        await build_agent().ainvoke(question())


def test_importing_the_graphs_loads_nothing_heavy():
    code = "import sys, stepwell.graphs; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    heavy = {"fastapi", "uvicorn", "psycopg", "duckdb", "xllamacpp", "openai", "mcp", "serpapi"}
    assert "stepwell.graphs.agent" in loaded
    assert not loaded & (heavy | {"langchain_community", "trafilatura", "stepwell.runs"})


@pytest.mark.parametrize("style", ["plan"], indirect=True)
@pytest.mark.parametrize(
    ("guess", "model_calls"), [("It is 60442", 2), ("It is 60342", 3), ("It is: ", 3)]
)
async def test_a_guessed_figure_is_saved_only_if_the_results_bear_it_out(
    model, style, guess, model_calls, monkeypatch
):
    monkeypatch.setenv("STEPWELL_SMALL_MODEL", "true")

    def reply(body):
        if "came from no result" in last_said(body):
            return style.call("write_file", path="a.txt", content="It is {{call1}}")
        return style.answer("Saved.")

    write = ("write_file", {"path": "a.txt", "content": guess})
    model.script = [style.calls(("calculate", {"expression": "1286*47"}), write), reply]
    output = await build_agent().ainvoke(question())
    assert Path("workspace/a.txt").read_text() == "It is 60442"
    assert output["usage"]["model_calls"] == model_calls


async def test_a_run_with_no_new_question_does_not_answer_the_old_one(model):
    agent = build_agent(checkpointer=InMemorySaver()).with_config(THREAD)
    await agent.ainvoke(question())
    with pytest.raises(InputError, match="no question"):
        await agent.ainvoke({"question": "Under the wrong key"})
