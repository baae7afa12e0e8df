import re
import shlex
from pathlib import Path

import pytest

from tests.support.docs import examples
from tests.support.model import Reply, call, error

FIELDS = {"files", "answer", "intent", "keywords", "sources", "unsupported", "stop_reason", "usage"}
HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\rover\u202e [bold red]x[/]"


def questions(body):
    return [message["content"] for message in body["messages"] if message["role"] == "user"]


def test_output_holds_the_answer_and_its_sources_and_nothing_else(stepwell, model, services):
    remark = Reply("I will search.", calls=[("web_search", {"query": "tesla"})])
    model.script = [remark, "It is 412.37 dollars."]
    result = stepwell("ask", "Tesla's", "price?")
    assert result.code == 0
    assert result.out.startswith("It is 412.37 dollars.\n\nSources:\n- ")
    assert "- [1] Tesla (TSLA) stock price <https://finance.example/tsla>\n" in result.out
    assert re.search(
        r'Step 1.*\n  -> web_search\(query="tesla"\)\n  <- web_search done in', result.err
    )
    assert (
        "[answered]" in result.err and "model calls: 2, tokens in: 200 (128 cached)" in result.err
    )
    assert "Tesla's price?" in questions(model.bodies[0])[-1]


@pytest.mark.parametrize(("answer", "shown"), [("Red [4].", "4"), ("Red.", "123")])
def test_sources_that_are_not_cited_are_folded_away(stepwell, model, services, answer, shown):
    hits = [{"title": name, "link": f"https://{name}.example/"} for name in "abcde"]
    services.searches["towers"] = {"organic_results": hits}
    model.script = [call("web_search", query="towers"), answer]
    out = stepwell("ask", "Colour?").out
    assert "".join(re.findall(r"^- \[(\d)\]", out, re.M)) == shown
    assert f"and {5 - len(shown)} more, not cited" in out


def test_json_is_one_object_with_the_public_fields(stepwell, model):
    model.script = [call("calculate", expression="3+3"), "结果是 6。"]
    result = stepwell("ask", "计算3+3", "--json")
    assert result.json.keys() == FIELDS | {"thread_id"}
    assert (result.json["answer"], result.json["stop_reason"]) == ("结果是 6。", "answered")
    assert result.json["usage"]["model_calls"] == 2
    assert f"Thread {result.json['thread_id']}" in result.err


def test_an_unsupported_figure_is_shown(stepwell, model):
    model.script = [call("calculate", expression="3+3"), "It is 6, and gold costs 1,234.5."]
    assert "Unsupported by any tool result: 1,234.5" in stepwell("ask", "3+3?").err


def test_a_limit_exits_3_with_what_was_found(stepwell, model):
    model.script = [call("calculate", expression="1+1"), call("calculate", expression="2+2"), "2."]
    result = stepwell("ask", "Count", "--max-steps", "1")
    assert (result.code, result.out) == (3, "2.\n")
    assert "step limit: --max-steps raises it" in result.err


def test_max_steps_can_exceed_the_setting(stepwell, model, monkeypatch):
    monkeypatch.setenv("STEPWELL_MAX_STEPS", "1")
    model.script = [*(call("calculate", expression=f"{n}+1") for n in range(3)), "Done."]
    result = stepwell("ask", "Count", "--max-steps", "4")
    assert (result.code, result.err.count("calculate done")) == (0, 3)


def test_a_reply_that_broke_off_is_printed_once(stepwell, model):
    model.script = [Reply("It is one", drop=True), "Eighteen."]
    assert stepwell("ask", "How many?").out == "Eighteen.\n"


def test_a_named_thread_is_created_continued_and_listed(stepwell, model):
    assert "no threads yet" in stepwell("threads").err
    assert (
        stepwell("ask", "First", "--thread", "南京 trip", "--json").json["thread_id"] == "南京 trip"
    )
    stepwell("ask", "Other")
    stepwell("ask", "Second", "--thread", "南京 trip")
    assert len(questions(model.bodies[-1])) == 2
    header, latest, other = stepwell("threads").out.splitlines()
    assert header.split() == ["THREAD", "STATUS", "UPDATED", "GRAPH", "TITLE"]
    assert re.fullmatch(r"南京 trip +idle +[\d: -]+agent +First", latest) and other.endswith(
        "Other"
    )
    assert [row["title"] for row in stepwell("threads", "--json", "--limit", "1").json] == ["First"]


def test_a_thread_keeps_its_graph_and_shows_the_calls_of_its_parts(stepwell, model):
    turn = [call("research_part", question="3+3?"), call("calculate", expression="3+3"), "It is 6."]
    model.script = turn * 2
    stepwell("ask", "Add", "--graph", "research", "--thread", "t")
    result = stepwell("ask", "Again", "--thread", "t")
    assert result.out == "It is 6.\n"
    assert re.findall(r"-> (\w+)", result.err) == ["research_part", "calculate"]


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_text_from_models_and_tools_cannot_steer_the_terminal(stepwell, model, notes, flags):
    notes.write_text(HOSTILE, encoding="utf-8")
    calls = [
        ("read_file", {"path": "notes.txt"}),
        ("write_file", {"path": "notes.txt", "content": HOSTILE}),
    ]
    model.script = [Reply(calls=calls), HOSTILE]
    result = stepwell("ask", HOSTILE, "--yes", *flags)
    shown = result.out + result.err + stepwell("threads").out
    assert all(line.isprintable() for line in shown.split("\n"))
    assert "[bold red]x[/]" in result.out and r"\x1b[2J" in result.err
    assert not flags or result.json["answer"] == HOSTILE


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_the_question_can_come_from_a_file_as_it_was_saved(stepwell, model, encoding):
    stepwell("ask", "-", stdin="北京今天的天气\r\n怎么样？\r\n".encode(encoding))
    assert "北京今天的天气\n怎么样？" in questions(model.bodies[0])[0]


def test_a_question_in_a_doubtful_encoding_is_refused(stepwell, model):
    result = stepwell("ask", "-", stdin="서울".encode("euc_kr"))
    assert (result.code, "ambiguous" in result.error, model.bodies) == (2, True, [])


@pytest.mark.parametrize(
    ("args", "cure"),
    [
        (["ask", " \u3000"], "question is empty"),
        (["ask"], "stepwell ask --help"),
        (["ask", "Hi", "--max-steps", "0"], "--max-steps"),
        (["ask", "Hi", "--graph", "fish"], "agent, fishbase, research"),
        (["ask", "Hi", "--thread", ""], "id is empty"),
        (["ask", "Hi", "--thread", "a/b"], "slashes"),
        (["resume", "nothing"], "`stepwell threads` lists them"),
        (["aks"], "ask"),
        (["计算3+3"], 'stepwell ask "QUESTION"'),
        (["ask", "Hi", "--debug"], "before the command"),
    ],
)
def test_bad_usage_exits_2_and_calls_no_model(stepwell, model, args, cure):
    result = stepwell(*args)
    assert result.code == 2 and cure in result.error and not model.requests


def test_a_name_that_starts_a_new_thread_is_pointed_out(stepwell, model):
    told = [stepwell("ask", "Hi", "--thread", name).err for name in ("trip", "trip", "trpi")]
    assert ["no thread" in text for text in told] == [True, False, True]


def test_bad_settings_exit_2(stepwell, monkeypatch):
    monkeypatch.setenv("STEPWELL_MODEL", "missing.gguf")
    result = stepwell("ask", "Hi")
    assert result.code == 2 and "STEPWELL_MODEL" in result.error


def test_a_database_under_an_unknown_home_folder_is_named(stepwell, monkeypatch):
    monkeypatch.setenv("STEPWELL_DATABASE_URL", "sqlite:///~no-such-user/data.db")
    result = stepwell("threads")
    assert result.code == 2 and "STEPWELL_DATABASE_URL" in result.error


def test_a_wrong_key_exits_1_and_resume_tries_again(stepwell, model, monkeypatch):
    monkeypatch.setenv("STEPWELL_MODEL_KEY", "sk-wrong-secret")
    model.script = [error(401, "Your api key: sk-wrong-secret is invalid"), "Hello."]
    result = stepwell("ask", "Hi", "--thread", "t")
    assert result.code == 1 and "STEPWELL_MODEL_KEY" in result.error
    assert "sk-wrong" not in result.err
    assert stepwell("resume", "t").out == "Hello.\n"


@pytest.mark.parametrize("args", [["ask", "Hi"], ["threads"]])
def test_a_home_that_cannot_be_written_is_named(stepwell, model, monkeypatch, args):
    Path("file").touch()
    monkeypatch.setenv("STEPWELL_HOME", "file/home")
    result = stepwell(*args)
    assert result.code == 2 and "STEPWELL_HOME" in result.error


def test_chat_keeps_one_thread_until_exit(stepwell, model):
    model.script = ["One.", "Two."]
    result = stepwell("chat", stdin="\ufeffFirst\r\n\r\nSecond\r\n/exit\r\nThird\r\n")
    assert (result.code, result.out) == (0, "One.\nTwo.\n")
    assert [text[:5] for text in questions(model.bodies[-1])] == ["First", "Secon"]
    assert "stepwell chat --thread " in result.err


def test_the_examples_in_the_manual_run(stepwell, model):
    for line in "".join(examples("docs/command-line.md", "sh")).splitlines():
        program, *args = shlex.split(line, comments=True)
        assert (program, stepwell(*args).code) == ("stepwell", 0), line
