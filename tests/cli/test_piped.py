import io
import os
import threading

import pytest

from stepwell.cli.app import run
from tests.support.model import call

LOG = "12:00 started\n12:01 磁盘已满，无法写入\n"


def asked(model):
    return model.bodies[0]["messages"][-1]["content"]


@pytest.fixture
def pipe(monkeypatch):
    """The writing end of a real pipe to standard input."""
    theirs, ours = os.pipe()
    with os.fdopen(theirs) as source, os.fdopen(ours, "wb", buffering=0) as sink:
        monkeypatch.setattr("sys.stdin", source)
        yield sink


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
def test_piped_text_reaches_the_model_with_the_question(stepwell, model, encoding):
    result = stepwell("ask", "Summarise it", stdin=LOG.replace("\n", "\r\n").encode(encoding))
    assert LOG in asked(model) and asked(model).endswith("Summarise it")
    assert ("gbk is a guess" in result.err) == (encoding == "gbk")
    assert stepwell("threads", "--json").json[0]["title"] == "Summarise it"


def test_tools_take_their_language_from_the_question(stepwell, model, notes):
    notes.write_bytes("서울".encode("euc_kr"))
    model.script = [call("read_file", path="notes.txt"), "Done."]
    stepwell("ask", "메모를 읽어 줘", stdin="some English words\n" * 50)
    assert "서울" in model.bodies[1]["messages"][-1]["content"]


def test_empty_input_adds_nothing(stepwell, model):
    stepwell("ask", "Hi", stdin="\n")
    assert asked(model) == "Hi"


@pytest.mark.parametrize(
    ("question", "data", "is_chinese"),
    [("总结这份日志", "the disk is full\n" * 200, True), ("Sum it up", "磁盘已满\n" * 200, False)],
    ids=["Chinese", "English"],
)
def test_only_the_question_chooses_the_language(
    stepwell, model, monkeypatch, question, data, is_chinese
):
    monkeypatch.setenv("STEPWELL_SMALL_MODEL", "true")
    model.script = [call("calculate", expression="1+1"), "2"]
    stepwell("ask", question, stdin=data)
    assert data in asked(model)
    request, next_step = model.bodies[1]["messages"][-1]["content"].splitlines()[-2:]
    assert (request, not next_step.isascii()) == (f"> {question}", is_chinese)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"\x89PNG\r\n" + bytes(range(256)), "not a text file"),
        (b"y\n" * 2**22, "limit of 4 MB"),
        (b"a line\n" * 150_000, "STEPWELL_CONTEXT_TOKENS"),
    ],
    ids=["binary", "huge", "past the window"],
)
def test_input_that_cannot_be_sent_whole_is_refused(stepwell, model, data, words):
    result = stepwell("ask", "Summarise it", stdin=data)
    assert (result.code, words in result.error, model.bodies) == (2, True, [])


def test_a_silent_pipe_is_passed_over(model, pipe, capsys):
    assert run(["ask", "Hi"]) == 0
    assert "No input came" in capsys.readouterr().err and asked(model) == "Hi"


@pytest.mark.parametrize(("start", "words"), [(b"first ", []), (b"", ["-"])])
def test_a_slow_pipe_is_read_to_its_end(model, pipe, start, words):
    pipe.write(start)
    threading.Timer(0.3, lambda: (pipe.write(b"last"), pipe.close())).start()
    assert run(["ask", "Hi", *words]) == 0
    assert f"\n{start.decode()}last\n" in asked(model)


def test_a_file_that_a_loop_is_reading_is_left_to_it(model, monkeypatch, capsys):
    questions = io.BytesIO(b"First\nSecond\n")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(questions))
    assert run(["ask", questions.readline().decode()]) == 0
    assert (asked(model), questions.read()) == ("First", b"Second\n")
    assert "left out" in capsys.readouterr().err


def test_chat_refuses_lines_that_would_be_garbled(stepwell, model):
    result = stepwell("chat", stdin="Hi\n".encode("utf-16"))
    assert (result.code, "UTF-16" in result.error, model.bodies) == (2, True, [])
