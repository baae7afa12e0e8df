import sys
from pathlib import Path

from stepwell.settings import load_settings
from stepwell.tools.calculator import evaluate, numbers
from stepwell.tools.external.mcp.config import read_servers
from stepwell.tools.toolbox import load_toolbox
from tests.support.docs import ROOT, examples
from tests.support.model import call
from tests.tools.conftest import use

PAGE = "docs/tools.md"


async def test_the_python_example_adds_a_tool_that_runs_unasked(play, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_tools.py").write_text(*examples(PAGE, "python"))
    Path(".env").write_text(*examples(PAGE, "ini"))
    [result] = await play("Count.", call("count_words", text="one two"))
    assert (result.content, play.asked) == ("2", [])
    names = [tool.name for tool in (await load_toolbox(load_settings())).tools]
    assert names[-3:] == ["draw_chart", "count_words", "sleep"]


def test_the_mcp_example_is_read(monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", "abc")
    monkeypatch.delenv("TEAM", raising=False)
    (config := Path("mcp.json")).write_text(*examples(PAGE, "json"))
    notes, wiki = read_servers(config).values()
    assert (notes.env, wiki.headers) == ({"TOKEN": "abc"}, {"X-Team": "docs"})


def test_the_calculations_and_the_list_of_functions_are_right():
    for line in examples(PAGE, "calculations")[0].splitlines():
        expression, result = line.split(" = ")
        assert evaluate(expression)["result"] == result
    listed = (ROOT / PAGE).read_text("utf-8").split("The functions are `")[1].split("`")[0]
    assert set(listed.split()) == {*numbers.OF_ONE, *numbers.OF_SEVERAL}


async def test_the_query_sums_each_region(workspace):
    (workspace / "sales.csv").write_text("region,amount\nEast,1\nWest,5\nEast,2\n")
    [sql] = examples("docs/tables.md", "sql")
    assert sorted((await use("query_data", sql=sql))["rows"]) == [["East", 3], ["West", 5]]
