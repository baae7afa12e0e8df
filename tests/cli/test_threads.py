"""`stepwell threads show`, `search` and `delete`."""

import pytest
from langgraph.graph import START, StateGraph

from stepwell.api.app import create_app
from stepwell.settings import load_settings
from stepwell.turns import mention
from tests.api.conftest import connect, serving
from tests.support.model import call


def run_over_http(given, result):
    """Leaves thread `t`, finished by a graph that the commands do not know."""
    graph = StateGraph(dict).add_node("work", lambda state: result).add_edge(START, "work")
    app = create_app(load_settings(), graphs={"own": graph.compile()})
    with serving(app) as url, connect(url) as http:
        body = {"assistant_id": "own", "input": given, "if_not_exists": "create"}
        assert http.post("/threads/t/runs/wait", json=body).json() == result


def test_a_thread_started_over_http_is_listed_by_its_first_words(stepwell):
    run_over_http({"messages": [{"role": "user", "content": "Where is cod?"}]}, {"n": 1})
    assert stepwell("threads").out.endswith("Where is cod?\n")
    assert stepwell("threads", "list", "--json").json[0]["title"] == "Where is cod?"


@pytest.mark.parametrize(
    ("state", "shown"),
    [
        ({"messages": [{"role": "assistant", "content": "At sea."}]}, "At sea."),
        ({"answer": 42, "files": 3, "sources": ["a"], "usage": "low"}, "42"),
    ],
)
def test_resume_shows_the_outcome_of_a_users_own_graph(stepwell, state, shown):
    run_over_http({"n": 0}, state)
    result = stepwell("resume", "t")
    assert result.code == 0 and shown in result.out
    assert "[answered]" in result.err and "model calls: 0" not in result.err


def test_a_question_to_a_users_own_graph_is_refused_before_a_model_is_fetched(stepwell):
    run_over_http({"n": 0}, {"n": 1})
    assert "'own'" in stepwell("ask", "Hi", "--thread", "t").error


def test_a_finished_turn_is_shown_again_with_no_model(stepwell, model, monkeypatch):
    stepwell("ask", "Hi", "--thread", "t")
    for name in model.env:
        monkeypatch.delenv(name)
    result = stepwell("resume", "t")
    assert (result.code, result.out) == (0, "Hello.\n")


def test_show_prints_the_turns_and_what_waits(stepwell, model, notes):
    overwrite = call("write_file", path="notes.txt", content="new")
    model.script = [call("calculate", expression="6*7"), "42\nYou:\n\x1b[2J", overwrite]
    stepwell("ask", "六乘七？", "--thread", "t")
    stepwell("ask", "Save it", "--thread", "t")
    lines = stepwell("threads", "show", "t").out.splitlines()
    assert lines[:4] == ["Thread t (interrupted)", "", "You:", "  六乘七？"]
    assert '-> calculate {"expression": "6*7"}' in lines
    assert lines.count("You:") == 2 and "  \\x1b[2J" in lines
    assert lines[-1].startswith("Waits for:") and "notes.txt" in lines[-1]
    assert len(stepwell("threads", "show", "t", "--json").json["values"]["messages"]) == 6


def test_show_quotes_attached_input_and_hides_its_marks(stepwell, model, tmp_path):
    (tmp_path / "a.csv").write_text("a\n1\n")
    stepwell("ask", "Why?", "--thread", "t", "--file", "a.csv", stdin="a log\nits end")
    lines = stepwell("threads", "show", "t").out.splitlines()
    files = f"  > {mention(['a.csv'])}"
    assert lines[2:9] == ["You:", "  > a log", "  > its end", "  >", files, "  Why?", ""]


def test_delete_needs_a_yes_and_a_thread(stepwell, model):
    stepwell("ask", "Hi", "--thread", "t")
    assert "--yes" in stepwell("threads", "delete", "t", stdin="y\n").error
    assert len(stepwell("threads", "--json").json) == 1
    assert stepwell("threads", "delete", "t", "--yes").code == 0
    assert stepwell("threads", "--json").json == []
    for command in (["show", "t"], ["delete", "t", "--yes"]):
        result = stepwell("threads", *command)
        assert result.code == 2 and "no thread t" in result.error


def test_search_finds_what_either_side_said_until_it_is_deleted(stepwell, model):
    model.script = ["Try the salted ducks.", "记住了。"]
    stepwell("ask", "What to eat?", "--thread", "food")
    stepwell("ask", "我对花生过敏", "--thread", "health")
    [_, row] = stepwell("threads", "search", "Duck", "100%").out.splitlines()
    assert row.startswith("food ") and row.endswith("Try the salted ducks.")
    assert [m["thread_id"] for m in stepwell("threads", "search", "花生", "--json").json] == [
        "health"
    ]
    stepwell("threads", "delete", "health", "--yes")
    result = stepwell("threads", "search", "花生")
    assert (result.code, result.out) == (0, "") and "No thread" in result.err
