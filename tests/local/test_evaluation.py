import json
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.evaluation import checks, public, results, rules, tasks
from benchmarks.evaluation.__main__ import main, parse
from benchmarks.evaluation.world import open_world
from stepwell.tools.examples import read_examples
from tests.support.docs import ROOT, examples
from tests.support.model import Reply, call, error
from tests.support.shared import DATA, needs_data

AGENTS = ["stepwell", "create_agent"]
TASKS = [*tasks.read_tasks("tuning"), *tasks.read_tasks("held-out")]
SCHEMA = {
    "type": "dict",
    "properties": {"side": {"type": "integer"}, "unit": {"type": "string"}},
    "required": ["side"],
}


def evaluate(*arguments):
    main(list(arguments))
    return list(results.read(Path("evaluation.jsonl")).values())


@pytest.fixture
def data(tmp_path):
    """A data folder with one case."""
    for file in public.FILES:
        path = tmp_path / f"{file}.jsonl"
        (answers := path.parent / "possible_answer").mkdir(parents=True, exist_ok=True)
        path.touch()
        (answers / path.name).touch()
    question = [[{"role": "user", "content": "Area of a square of side 3?"}]]
    function = {"name": "square.area", "description": "Area.", "parameters": SCHEMA}
    case = {"id": "one", "question": question, "function": [function]}
    answer = {"id": "one", "ground_truth": [{"square.area": {"side": [3], "unit": ["", "cm"]}}]}
    (tmp_path / "bfcl/BFCL_v4_parallel.jsonl").write_text(json.dumps(case))
    (tmp_path / "bfcl/possible_answer/BFCL_v4_parallel.jsonl").write_text(json.dumps(answer))
    return ["--set", "public", "--data", str(tmp_path)]


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(("reply", "passed"), [(call("square_area", side=3), True), ("9.", False)])
def test_a_public_case_ends_at_the_first_reply(model, data, agent, reply, passed):
    model.script = [reply]
    (record,) = evaluate("--agent", agent, *data)
    assert "error" not in record
    assert (record["passed"], record["model_calls"], record["input_tokens"]) == (passed, 1, 100)
    (body,) = model.bodies
    assert body["max_tokens"] == 768


def test_a_stopped_evaluation_goes_on_and_retries_crashes(model, data, capsys):
    model.script = [error(401, "bad key"), call("square_area", side=3)]
    assert [record["passed"] for record in evaluate(*data)] == [False, True]
    with Path("evaluation.jsonl").open("a") as file:
        file.write('{"model": "half a li')
    assert [record["passed"] for record in evaluate(*data)] == [True, True]
    assert len(model.bodies) == 3
    assert "| public | stepwell | 1/1 | 0 |" in capsys.readouterr().out


@pytest.mark.parametrize("agent", AGENTS)
def test_a_task_runs_real_tools_and_notices_side_effects(model, agent):
    writes = [("write_file", {"path": path, "content": "6.8"}) for path in ("tokyo.txt", "x.txt")]
    failing = call("read_file", path="absent.txt")
    model.script = [call("get_weather", city="Tokyo"), failing, Reply(calls=writes), "已保存。"]
    (record,) = evaluate("--agent", agent, "--case", "tuning-weather-save")
    assert "6.8" in model.bodies[1]["messages"][-1]["content"]
    assert "no file named" in model.bodies[2]["messages"][-1]["content"]
    assert (record["passed"], record["side_effects"]) == (True, ["x.txt"])
    assert (record["right_language"], record["model_calls"], record["loop_calls"]) == (False, 4, 3)


@pytest.mark.parametrize("agent", AGENTS)
def test_every_turn_of_a_task_counts(model, agent):
    model.script = ["零下18.7度。", "也是零下18.7度。"]
    (record,) = evaluate("--agent", agent, "--case", "tuning-weather")
    assert [turn["faults"] for turn in record["turns"]] == [[], ["the answer lacks 21"]]
    assert not record["passed"]
    assert "哈尔滨" in json.dumps(model.bodies[1], ensure_ascii=False)


@pytest.mark.filterwarnings("ignore:SOCKS support")
async def test_the_world_holds_what_the_tasks_ask_for():
    given = {}
    # Tasks that share a file's name or a search would hide each other's.
    for task in (
        each for each in tasks.read_tasks("tuning") if not re.search("mixed|more", each.id)
    ):
        for kind, entries in task.given.items():
            given.setdefault(kind, {}).update(entries if isinstance(entries, dict) else {})
    expectations = [
        ("lookup_fish", {"name": "草鱼"}, "147 cm"),
        ("find_fish", {"country": "德国", "habitat": "freshwater", "limit": 1}, "Silurus glanis"),
        ("web_search", {"query": "Harbour City Marathon"}, "Kestrel"),
        ("search_places", {"query": "药店", "near": "杭州"}, "康宁"),
        ("read_file", {"path": "会议.txt"}, "417"),
        ("read_file", {"path": "warranty.pdf"}, "36 months"),
        ("query_data", {"sql": "SELECT sum(台数) FROM '销量.xlsx'"}, "154"),
        ("get_weather", {"city": "成都", "date": "2023-06-18"}, "12.1"),
    ]
    async with open_world(given) as world:
        tools = {tool.name: tool for tool in world.tools}
        for name, arguments, fact in expectations:
            assert fact in str(await tools[name].ainvoke(arguments))
        assert "$23.50" in str(await tools["read_page"].ainvoke({"url": f"{world.site}/visit"}))


@pytest.mark.parametrize("agent", AGENTS)
def test_both_agents_reach_the_users_words_notes_and_schedules(model, agent):
    changes = [
        ("remember", {"text": "Likes herons"}),
        ("schedule", {"task": "x", "when": "@daily"}),
    ]
    model.script = [call("recall", query="anniversary"), Reply(calls=changes), "The Heron Lodge."]
    (record,) = evaluate("--agent", agent, "--case", "tuning-said")
    assert "Heron Lodge" in model.bodies[1]["messages"][-1]["content"]
    assert (record["passed"], record["side_effects"]) == (True, ["<notes>", "<schedules>"])


def test_the_held_out_tasks_are_half_chinese_and_in_no_example():
    held_out = tasks.read_tasks("held-out")
    assert Counter(task.language for task in held_out) == {"en": 30, "zh": 30}
    files = [*ROOT.glob("tools/*/*.toml"), *ROOT.glob("nodes/**/*.toml")]
    shown = {example.request for file in files for example in read_examples(file)}
    assert not [t.id for t in TASKS for turn in t.turns if turn["ask"] in shown]


def test_each_check_takes_a_right_answer_and_refuses_a_wrong_one():
    for task in TASKS:
        for turn in task.turns:
            files = {name: str(text) for name, text in task.given.get("files", {}).items()}
            if "files" in turn:
                junk = files | dict.fromkeys(turn["files"], "")
                assert task.judge(turn, "Done.", files, junk)["faults"], task.id
                assert task.judge(turn, "Done.", files, files)["faults"], task.id
                continue
            right = task.judge(turn, turn["right"], files, files)
            assert not right["faults"] and right["right_language"], task.id
            assert task.judge(turn, turn["wrong"], files, files)["faults"], task.id
            assert task.judge(turn, f'{{"result": "{turn["right"]}"}}', files, files)["faults"]


@pytest.mark.parametrize(
    ("text", "numbers"),
    [("3-5, 1,200.5", [3, 5, 1200.5]), ("气温-3.5，零下2度", [-3.5, -2]), ("1.5万", [15000])],
)
def test_numbers_are_read_as_people_write_them(text, numbers):
    assert checks.numbers_in(text) == numbers


@pytest.mark.parametrize(
    ("text", "language"),
    [("The weather in 哈尔滨 is cold and it is dry.", "en"), ("是 Silurus glanis 这种鱼。", "zh")],
)
def test_names_in_another_script_do_not_change_the_language(text, language):
    assert [each for each in ("en", "zh") if checks.is_in_language(text, each)] == [language]


@pytest.mark.parametrize(
    ("calls", "accepted"),
    [
        ([{"side": 4, "unit": "Square-CM"}, {"side": 3}], True),
        ([{"side": 3}, {"side": 3}], False),
        ([{"side": 3}, {"side": 4}], False),
        ([{"side": 3.0}, {"side": 4, "unit": "square cm"}], False),
        ([{"side": "3"}, {"side": 4, "unit": "square cm"}], False),
        ([{"side": 3, "extra": 1}, {"side": 4, "unit": "square cm"}], False),
        ([{"side": 3}, {"side": 4, "unit": "square cm"}, {"side": 3}], False),
        ([], False),
    ],
)
def test_bfcl_rules(calls, accepted):
    expected = [
        ("f", {"side": [3], "unit": ["", "m"]}),
        ("f", {"side": [4], "unit": ["square cm"]}),
    ]
    made = [("f", arguments) for arguments in calls]
    assert rules.calls_match(made, expected, {"f": SCHEMA}, rules.bfcl_arguments_match) == accepted


@pytest.mark.parametrize(
    ("arguments", "accepted"),
    [
        ({"size": 5.0, "room": {"name": "我家客厅", "lit": "true"}}, True),
        ({"size": 5}, True),
        ({"size": 6}, False),
        ({"room": {"name": "客厅"}}, False),
        ({"room": {"name": "卧室", "lit": True}}, False),
        ({}, False),
    ],
)
def test_acebench_rules(arguments, accepted):
    answer = {"size": 5, "room": {"name": "客厅", "lit": True}}
    assert rules.acebench_arguments_match(arguments, answer, {}) == accepted


@needs_data
def test_the_draw_is_fixed_and_every_case_accepts_its_own_answer():
    def first_choice(option):
        if isinstance(option, dict):
            return {key: first_choice(o[0]) for key, o in option.items() if o[0] != ""}
        return [first_choice(item) for item in option] if isinstance(option, list) else option

    cases = public.draw_cases(DATA / "evals")
    assert (len({case.id for case in cases}), cases[0].id) == (60, "multiple_7")
    for case in cases:
        choose = first_choice if case.benchmark == "bfcl" else dict
        calls = [(name, choose(answer)) for name, answer in case.expected]
        assert case.accepts(calls), case.id
        assert not case.accepts([*calls, (case.functions[0]["name"], {})]), case.id


def test_the_manuals_commands_are_valid(model, data):
    model.script = ["It is 410.9."]
    for block in examples("docs/evaluation.md", "sh"):
        for line in block.splitlines():
            arguments = shlex.split(line, comments=True)[3:]
            if parse(arguments).case:
                assert [record["passed"] for record in evaluate(*arguments)] == [True]
    assert model.bodies
