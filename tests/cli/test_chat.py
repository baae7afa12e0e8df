"""`stepwell chat`: its commands, and its prompt at a real terminal."""

import signal
from pathlib import Path

import pytest

from tests.cli.halves import Halves
from tests.cli.terminal import at_terminal

UP = "\x1b[A"


def said(body):
    return [m["content"] for m in body["messages"] if m["role"] != "system"]


def test_the_prompt_takes_pastes_whole_and_remembers_living_threads(stepwell, model):
    model.script = ["Fine."] * 7
    stepwell("ask", "昨天的问题")
    stepwell("ask", "A secret", "--thread", "gone")
    stepwell("threads", "delete", "gone", "--yes")
    code = "    if x:\n\treturn 1\n\n/exit"
    with at_terminal("chat") as (process, terminal):
        terminal.enter(UP)
        terminal.enter("\x1b[200~\r" + code.replace("\n", "\r") + "\r\x1b[201~")
        terminal.enter("discarded\x03one\x1b\rtwo")
        terminal.enter("/nwe")
        assert "did you mean /new?" in terminal.enter("Still here?")
        terminal.enter(UP)
        terminal.type("\x04")
        assert process.wait() == 0
    asked = [said(body)[-1] for body in model.bodies[2:]]
    assert asked == ["昨天的问题", code, "one\ntwo", "Still here?", "Still here?"]


def test_the_next_question_finds_an_answer_that_ctrl_c_stopped(model):
    model.script = [answer := Halves("Once upon", " a time"), "Briefly."]
    with at_terminal("chat") as (process, terminal):
        terminal.enter("A story")
        terminal.expect("Once upon")
        terminal.await_sleep(process)
        process.send_signal(signal.SIGINT)
        terminal.expect("stepwell resume")
        terminal.enter("Shorter")
        terminal.expect("Briefly.")
    answer.finish()
    assert said(model.bodies[-1]) == ["A story", "Once upon", "Shorter"]


def test_retry_replaces_the_last_answer_and_new_leaves_the_thread(stepwell, model):
    model.script = ["A1", "A2", "B1", "B2", "B3", "C", "D"]
    lines = "A?\n/retry\nB?\n/retry\n/RETRY\nC?\n/new\nD?\n"
    result = stepwell("chat", "--thread", "t", stdin=lines)
    assert result.out.split() == ["A1", "A2", "B1", "B2", "B3", "C", "D"]
    assert said(model.bodies[1]) == ["A?"]
    assert said(model.bodies[5]) == ["A?", "A2", "B?", "B3", "C?"]
    assert said(model.bodies[6]) == ["D?"]
    assert "stepwell chat --thread t\n" in result.err
    assert len(stepwell("threads", "--json").json) == 2


@pytest.mark.parametrize("typed", ["{}", "'{}'", '"{}"', "escaped"])
def test_a_file_goes_with_the_next_question_alone(stepwell, model, tmp_path, typed):
    (path := tmp_path / "my 表.csv").write_text("a\n1\n")
    typed = str(path).replace(" ", "\\ ") if typed == "escaped" else typed.format(path)
    model.script = ["One.", "Two."]
    assert stepwell("chat", stdin=f"/file {typed}\nSum it\nThanks\n").code == 0
    first, _, second = said(model.bodies[1])
    assert '"my 表.csv"' in first and first.endswith("Sum it") and second == "Thanks"
    assert Path("workspace/my 表.csv").read_text() == "a\n1\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("/frobnicate now", "no command /frobnicate"),
        ("／帮助", "no command /帮助"),
        ("/new topic", "takes nothing"),
        ("/retry", "no question"),
        ("/file", "Name the file"),
        ("/file ~nobody-at-all/it's.txt", "does not exist"),
        ("/file " + "x" * 5000, "xxx"),
    ],
)
def test_a_mistaken_command_never_reaches_the_model(stepwell, model, line, cause):
    result = stepwell("chat", stdin=f"{line}\n")
    assert result.code == 2 and cause in result.error and not model.bodies


def test_help_lists_the_commands_and_a_path_is_a_question(stepwell, model):
    model.script = ["One.", "Two."]
    result = stepwell("chat", stdin="/help\n/etc/hosts is what?\n /tmp is what?\n")
    assert all(f"\n/{name} " in result.err for name in ("new", "retry", "file", "exit"))
    assert said(model.bodies[1]) == ["/etc/hosts is what?", "One.", "/tmp is what?"]
