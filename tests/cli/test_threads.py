"""`stepwell threads show`, `search` and `delete`."""

from stepwell.turns import mention
from tests.support.model import call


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
