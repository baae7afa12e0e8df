"""A small model, held to a schema, gets one more try at what it evidently got wrong."""

from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from stepwell.graphs import build_agent
from stepwell.settings import load_settings
from stepwell.tools import calculator
from stepwell.tools.contract import Hints, Tool, read_only
from stepwell.tools.examples import Example, read_examples
from stepwell.tools.fishbase.sync import sync
from stepwell.tools.schemas import function_of
from stepwell.tools.toolbox import load_toolbox
from tests.agent.talk import THREAD, Style, last_said, question, results
from tests.fishbase.release import TABLES, write_tables
from tests.support.docs import ROOT


@pytest.fixture
def style(monkeypatch):
    monkeypatch.setenv("STEPWELL_SMALL_MODEL", "true")
    monkeypatch.setenv("STEPWELL_MODEL", "small")
    return Style("plan")


@tool
def set_timer(seconds: int) -> str:
    """Sets a timer."""
    return "Ticking."


@pytest.mark.parametrize(
    "asked", ["Save Paris in Fahrenheit to f.txt", "把巴黎的华氏度保存到f.txt里"]
)
async def test_a_small_model_is_held_to_the_steps_that_it_skipped(model, services, style, asked):
    model.script = [
        style.call("get_weather", city="Paris"),
        style.answer("It is 41.7, and saved."),
        style.call("calculate", expression="3.9 * 1.8 + 32"),
        style.call("write_file", path="f.txt", content="39.02"),
        style.answer("It is 39.02, and saved."),
    ]
    output = await build_agent().ainvoke(question(asked))
    assert "anyOf" not in model.bodies[2]["response_format"]["json_schema"]["schema"]
    assert allowed_in(model.bodies[2]) == {"calculate", "get_weather"}
    assert (Path("workspace/f.txt").read_text(), output["unsupported"]) == ("39.02", [])


@pytest.mark.parametrize(
    "asked",
    [
        "Is it safe to store API keys in config.json?",
        "把密钥存到config.json里安全吗",
        "Save it to a.txt",
    ],
)
async def test_no_wording_makes_the_model_write_a_file(model, style, asked):
    model.script = [style.call("list_files"), style.answer("Done.")]
    assert (await build_agent().ainvoke(question(asked)))["usage"]["model_calls"] == 2


async def test_a_sum_finished_in_the_head_is_sent_back_once(model, style):
    model.script = [
        style.call("calculate", expression="7^9"),
        style.answer("It is 40353473."),
        style.call("calculate", expression="40353607 - 1234"),
        style.answer("It is 40352999."),
    ]
    output = await build_agent().ainvoke(question("7^9 less 1234?"))
    assert (output["usage"]["model_calls"], output["unsupported"]) == (4, ["40352999"])


@pytest.mark.parametrize("written", ["call1", "{call1}", "call1.result", "{{call1}}"])
async def test_a_formula_needs_no_braces_around_a_reference(model, style, written):
    sums = [("calculate", {"expression": text}) for text in ("2 - 7", f"{written}^2 + 4")]
    model.script = [style.calls(*sums), style.answer("29")]
    output = await build_agent().ainvoke(question("(2 - 7)^2 + 4?"))
    assert results(output)[1] == '{"result": "29"}'


@pytest.mark.parametrize("declare", [read_only, lambda same: same], ids=["read", "side effect"])
async def test_a_number_that_the_model_derived_is_used(model, style, monkeypatch, declare):
    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", "set_timer")
    model.script = [style.call("set_timer", seconds=300), style.answer("Set.")]
    agent = build_agent(tools=[declare(set_timer)])
    assert results(await agent.ainvoke(question("Set a timer for five minutes"))) == ["Ticking."]


async def test_a_nudge_offers_no_tool_with_side_effects(model, style, monkeypatch):
    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", "set_timer")
    model.script = [style.call("set_timer", seconds=90), style.answer("It rings in 2.5 minutes.")]
    await build_agent(tools=[set_timer, calculator.make_tool()]).ainvoke(question("90 seconds"))
    assert allowed_in(model.bodies[2]) == {"calculate"}


async def test_no_nudge_asks_for_a_namesake_with_side_effects(model, style):
    own = set_timer.model_copy(update={"name": "calculate"})
    model.script = [style.call("look"), style.answer("It is 4711.")]
    look = read_only(tool("look", description="Looks.")(lambda: "Nothing."))
    assert (await build_agent(tools=[own, look]).ainvoke(question()))["usage"]["model_calls"] == 2


async def test_a_country_given_as_a_fish_leads_to_a_search(model, style, tmp_path):
    sync(load_settings(), str(write_tables(tmp_path / "tables", TABLES)), lambda line: None)
    model.script = [
        style.call("lookup_fish", name="泰国"),
        style.answer("那里没有鱼。"),
        style.call("find_fish", country="泰国"),
        style.answer("那里有鱼。"),
    ]
    output = await build_agent().ainvoke(question("泰国有哪些鱼？"))
    assert "is a country" in results(output)[0]
    assert output["answer"] == "那里有鱼。"
    assert output["sources"]


def allowed_in(body):
    schema = body["response_format"]["json_schema"]["schema"]
    calls = schema.get("anyOf", [schema])[0]["properties"]["calls"]
    return {step["properties"]["tool"]["const"] for step in calls["items"]["anyOf"]}


@pytest.mark.parametrize("asked", ["Écris un poème dans un fichier.", "詩をファイルに", "Yes, do."])
async def test_no_wording_keeps_the_model_from_writing_a_file(model, style, asked):
    model.script = [style.call("write_file", path="Greeting", content="Hi"), style.answer("Done.")]
    await build_agent().ainvoke(question(asked))
    assert Path("workspace/Greeting").read_text() == "Hi"


async def test_an_address_is_opened_and_not_searched_for(model, style):
    model.script = [style.call("web_search", query=model.url), style.answer("No.")]
    output = await build_agent().ainvoke(question(f"What does {model.url} say?"))
    assert (allowed_in(model.bodies[1]), results(output)) == ({"read_page"}, [])


async def test_a_failed_calculation_is_asked_for_again_at_once(model, style):
    model.script = [
        style.call("calculate", expression="six * 7"),
        style.call("calculate", expression="6 * 7"),
        style.answer("42"),
    ]
    assert (await build_agent().ainvoke(question("Six times 7?")))["answer"] == "42"
    assert allowed_in(model.bodies[1]) == {"calculate"}
    assert len(allowed_in(model.bodies[2])) > 1


@pytest.mark.parametrize(
    ("formula", "is_allowed"),
    [
        ("abs(({{call1}} - 2) * (3 + 4))", True),
        ("abs(1 - 2))", False),
        ("(1 + 2", False),
        ("to_kelvin(3)", False),
    ],
)
async def test_the_schema_pairs_up_a_formulas_brackets(model, style, formula, is_allowed):
    model.script = [style.answer("Hello.")]
    await build_agent().ainvoke(question())
    schema = model.bodies[0]["response_format"]["json_schema"]["schema"]
    plan = {"use": "calculate", "calls": [{"tool": "calculate", "args": {"expression": formula}}]}
    assert Draft202012Validator(schema).is_valid(plan) == is_allowed


async def test_a_capable_model_learns_the_format_and_gets_no_other_help(model, style, monkeypatch):
    monkeypatch.delenv("STEPWELL_SMALL_MODEL")
    monkeypatch.setenv("STEPWELL_CALL_STYLE", "plan")
    model.script = [style.call("calculate", expression="six"), style.answer("It is 4711.")]
    output = await build_agent().ainvoke(question("六乘七是多少？"))
    assert (output["usage"]["model_calls"], output["unsupported"]) == (2, ["4711"])
    prompt = model.bodies[1]["messages"][0]["content"]
    assert '{"id": "call1", "tool": ' in prompt and "User: " not in prompt
    assert "六乘七" not in last_said(model.bodies[1])
    schema = model.bodies[1]["response_format"]["json_schema"]["schema"]
    assert Draft202012Validator(schema).is_valid({"answer": "42"})


@pytest.mark.parametrize("has_calculator", [True, False])
async def test_a_users_tool_brings_examples_that_need_all_their_tools(model, style, has_calculator):
    roll, double = ("roll", {}), ("calculate", {"expression": "{{call1}} * 2"})
    examples = [Example("Roll.", [roll]), Example("Double one.", [roll, double])]
    die = Tool.from_function(lambda: 4, name="roll", description="Rolls.", hints=Hints(examples))
    model.script = [style.answer("Hello.")]
    tools = [die, calculator.make_tool()] if has_calculator else [die]
    await build_agent(tools=tools).ainvoke(question("Roll, and double one."))
    prompt = last_said(model.bodies[0])
    assert "User: Roll." in prompt
    assert ("User: Double one." in prompt) == has_calculator


async def test_similar_examples_follow_the_question_for_one_reply_only(model, services, style):
    model.script = [style.call("get_weather", city="Paris"), style.answer("It is 3.9.")] * 2
    output = await build_agent().ainvoke(question("How humid is it in Paris?"))
    await build_agent().ainvoke(question("Which file mentions rent?"))
    first, second, other, _ = (body["messages"] for body in model.bodies)
    assert "How humid and windy is it in Lagos?" in first[1]["content"]
    assert "Lagos" not in str(second) + str(other) + str(output["messages"])
    assert first[0] == second[0] == other[0]
    assert "tomorrow, " in second[-1]["content"] and "open-meteo.com" not in second[-1]["content"]
    assert [source["title"] for source in output["sources"]] == ["Open-Meteo"]


async def test_a_first_answer_to_a_chinese_message_must_start_in_chinese(model, style):
    model.script = [style.answer("再见。")]
    await build_agent().ainvoke(question("回头见"))
    shape = Draft202012Validator(model.bodies[0]["response_format"]["json_schema"]["schema"])
    verdicts = [shape.is_valid({"use": "none", "answer": text}) for text in ("再见", "Bye")]
    assert verdicts == [True, False]


@pytest.fixture
def table():
    Path("workspace").mkdir()
    Path("workspace/a.csv").write_text("kind,eur\nBooks,25\n")
    return Path("workspace/a.csv")


async def test_a_query_that_its_error_can_mend_must_be_tried_again(model, style, table):
    model.script = [style.call("query_data", sql="SELECT cost FROM 'a.csv'")] * 3
    model.script.append(style.answer("I cannot."))
    await build_agent().ainvoke(question())
    assert [allowed_in(body) == {"query_data"} for body in model.bodies[:3]] == [0, 1, 1]
    # At the turn's limit it is offered no tool, as it would save a file that nobody asked for.
    assert "calls" not in str(model.bodies[3]["response_format"])


async def test_a_file_is_read_before_it_is_written_over(model, style, table):
    write = style.call("write_file", path="a.csv", content="Pens,3")
    model.script = [write, style.call("read_file", path="a.csv"), style.answer("Written."), write]
    output = await build_agent().ainvoke(question())
    assert [allowed_in(body) for body in model.bodies[1::2]] == [{"read_file"}, {"write_file"}]
    assert "overwrites a.csv" in str(output["__interrupt__"]) and "Books" in table.read_text()


async def test_a_write_that_was_put_off_and_never_made_is_owned_up_to(model, style, table):
    write = style.call("write_file", path="a.csv", content="Pens,3")
    model.script = [write, style.call("read_file", path="a.csv"), *[style.answer("Written.")] * 2]
    output = await build_agent().ainvoke(question())
    assert output["answer"] == "Written.\n\n(Nothing was saved or changed in this turn.)"


async def test_text_written_before_its_source_was_read_is_not_saved(model, style, table):
    blind = ("write_file", {"path": "b.txt", "content": "(the kinds go here)"})
    model.script = [
        style.calls(("read_file", {"path": "a.csv"}), blind),
        style.call("write_file", path="b.txt", content="Books"),
        style.answer("Saved."),
    ]
    await build_agent().ainvoke(question())
    assert allowed_in(model.bodies[1]) == {"write_file"}
    assert Path("workspace/b.txt").read_text() == "Books"


@pytest.mark.parametrize(
    "blind",
    [
        ("get_weather", {"city": "Paris"}),
        ("write_file", {"path": "b.txt", "content": "Kind: {{call1}}"}),
    ],
)
async def test_a_call_made_before_its_source_was_read_is_made_again(model, style, table, blind):
    model.script = [style.calls(("read_file", {"path": "a.csv"}), blind), style.answer("No.")]
    output = await build_agent().ainvoke(question())
    assert allowed_in(model.bodies[1]) == {blind[0]}
    assert "not run" in results(output)[1] and not Path("workspace/b.txt").exists()


async def test_a_name_copied_from_an_example_is_sent_back_without_it(model, services, style):
    cities = (style.call("get_weather", city=city) for city in ("Lagos", "Paris"))
    model.script = [*cities, style.answer("Damp.")]
    output = await build_agent().ainvoke(question("How humid is it in Paris?"))
    assert ["Lagos" in str(body) for body in model.bodies] == [True, False, False]
    assert len(results(output)) == 1


@pytest.mark.parametrize(
    ("asked", "date", "is_allowed"),
    [
        ("后天杭州下雨吗", "后天", True),
        ("后天杭州下雨吗", "2027-01-03", False),
        ("Was it wet in Oslo on Friday 4 April 2025?", "2025-04-04", True),
        ("Will the sun be out in Oslo for salmon fishing?", "today", True),
        ("奥斯陆这周天气怎么样", "今天", True),
    ],
)
async def test_a_day_named_in_words_is_passed_on(model, style, asked, date, is_allowed):
    model.script = [style.answer("不知道。")]
    await build_agent().ainvoke(question(asked))
    shape = Draft202012Validator(model.bodies[0]["response_format"]["json_schema"]["schema"])
    call = {"tool": "get_weather", "args": {"city": "Oslo", "date": date}}
    assert shape.is_valid({"use": "get_weather", "calls": [call]}) == is_allowed


async def test_each_example_fits_its_tools_arguments(model, services):
    tools = {tool.name: tool for tool in (await load_toolbox(load_settings())).tools}
    examples = [each for file in ROOT.glob("tools/*/examples.toml") for each in read_examples(file)]
    for name, args in (call for example in examples for call in example.calls):
        Draft202012Validator(function_of(tools[name])["parameters"]).validate(args)
    assert {name for example in examples for name in example.tools} == tools.keys()


async def test_a_file_that_the_user_never_named_is_asked_about(model, style, table):
    model.script = [style.call("write_file", path="result.txt", content="Books")]
    agent = build_agent(checkpointer=InMemorySaver())
    output = await agent.ainvoke(question("What is the result in a.csv?"), THREAD)
    [request] = output["__interrupt__"][0].value["action_requests"]
    assert "result.txt, which you did not name" in request["description"]
    assert not Path("workspace/result.txt").exists()
