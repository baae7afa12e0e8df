import re
import sys

from tests.support.model import Reply, call

OVERWRITE = call("write_file", path="notes.txt", content="new\n\u200bline")


def test_with_nobody_there_it_exits_3_and_resume_finishes(stepwell, model, notes):
    model.script = ["Earlier answer.", OVERWRITE, "Written."]
    stepwell("ask", "Hi", "--thread", "my notes")
    paused = stepwell("ask", "Replace it", "--thread", "my notes", "--json", stdin="y\n")
    assert (paused.code, notes.read_text()) == (3, "old")
    assert "  path: notes.txt\n  content: new\n    | \\u200bline\n" in paused.err
    assert paused.err.endswith("run: stepwell resume 'my notes'\n")
    assert (paused.json["answer"], paused.json["stop_reason"]) == ("", None)
    assert [request["name"] for request in paused.json["approvals"]] == ["write_file"]
    assert stepwell("threads", "--json").json[0]["status"] == "interrupted"

    assert (stepwell("resume", "my notes").code, notes.read_text()) == (3, "old")
    done = stepwell("resume", "my notes", "--yes", "--json")
    assert (done.code, done.json["answer"]) == (0, "Written.")
    assert notes.read_text(encoding="utf-8") == "new\n\u200bline"

    again = stepwell("resume", "my notes")
    assert (again.code, again.out, len(model.bodies)) == (0, "Written.\n", 3)
    assert "already finished" in again.err


def test_a_new_question_drops_the_call_that_was_waiting(stepwell, model, notes):
    model.script = [call("calculate", expression="1+1"), OVERWRITE, "Fine."]
    stepwell("ask", "Replace it", "--thread", "t")
    result = stepwell("ask", "Never mind", "--thread", "t", "--yes")
    assert (result.out, notes.read_text()) == ("Fine.\n", "old")
    assert "->" not in result.err


def test_each_decision_goes_to_its_own_call(stepwell, model, notes):
    paths = [notes.with_name(name) for name in "abc"]
    for path in paths:
        path.write_text("old")
    model.script = [
        Reply(calls=[("write_file", {"path": p.name, "content": "new"}) for p in paths]),
        "Done.",
    ]
    result = stepwell("chat", stdin="Write\nn\nＹ\ne\n\nmine\n")
    assert (result.code, [path.read_text() for path in paths]) == (0, ["old", "new", "mine"])


def test_a_scripts_next_question_is_not_taken_for_a_decision(stepwell, model, notes):
    model.script = [OVERWRITE, "Done."]
    result = stepwell("chat", stdin="Write\nAnother question\nyes\n")
    assert (result.code, notes.read_text()) == (3, "old")


def test_yes_approves_inside_the_parts_of_research(stepwell, model, notes):
    other = notes.with_name("other.txt")
    other.write_text("old")

    def reply(body):
        last = body["messages"][-1]
        name = re.search(r"\w+\.txt", last["content"])
        is_question = last["role"] == "user" and name
        return call("write_file", path=name[0], content="new") if is_question else "Done."

    parts = [("research_part", {"question": f"Write {path.name}"}) for path in (notes, other)]
    model.script = [Reply(calls=parts), reply]
    result = stepwell("ask", "Write both", "--graph", "research", "--yes")
    assert (result.code, notes.read_text(), other.read_text()) == (0, "new", "new")


def test_a_tool_of_the_users_own_can_ask_its_own_question(stepwell, model, tmp_path, monkeypatch):
    (tmp_path / "asking.py").write_text(
        "from langchain_core.tools import tool\nfrom langgraph.types import interrupt\n"
        "@tool\ndef colour():\n    'Asks.'\n    return interrupt('Which colour?')\n"
    )
    monkeypatch.setattr("sys.path", [*sys.path])
    monkeypatch.setenv("STEPWELL_EXTRA_TOOLS", "asking:colour")
    model.script = [call("colour"), "Noted."]
    paused = stepwell("ask", "Paint it", "--thread", "t", "--yes")
    assert paused.code == 3 and "A tool asks: Which colour?" in paused.err
    assert stepwell("chat", "--thread", "t", stdin="/resume\nteal\n").out == "Noted.\n"
    assert "teal" in model.bodies[-1]["messages"][-1]["content"]


def test_an_edit_that_overwrites_another_file_is_shown_again(stepwell, model, notes):
    other = notes.with_name("other.txt")
    other.write_text("old")
    model.script = [OVERWRITE, "Done."]
    result = stepwell("chat", stdin="Write\ne\nother.txt\n\nn\n")
    assert "This overwrites other.txt." in result.err
    assert (result.code, notes.read_text(), other.read_text()) == (0, "old", "old")


def test_yes_stops_at_a_repeat_and_resume_approves_that_one(stepwell, model, notes):
    model.script = [OVERWRITE, OVERWRITE, call("list_files"), OVERWRITE, "Done."]
    results = [stepwell("ask", "Write", "--thread", "t", "--yes")]
    results += [stepwell("resume", "t", "--yes") for _ in range(2)]
    assert [result.code for result in results] == [3, 3, 0]
    assert [result.err.count("Approved by --yes") for result in results] == [1, 1, 1]
