"""What only a real process shows: terminals, signals, pipes, locales and start-up."""

import os
import re
import signal
import subprocess
import sys
import threading

import pytest

from tests.cli.halves import Halves
from tests.cli.terminal import at_terminal, started
from tests.support.model import Reply, call


@pytest.fixture
def gate():
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def slow_shanghai(model, services, gate):
    """Two parallel look-ups. Shanghai's does not return until the gate opens."""
    answer = services.handle

    def handle(request):
        if request.query.get("latitude") == "31.2":
            gate.wait()
        return answer(request)

    services.handle = handle
    calls = [("get_weather", {"city": city}) for city in ("Beijing", "Shanghai")]
    model.script = [Reply(calls=calls), "Beijing -3.5, Shanghai 8.2."]


def test_a_terminal_streams_and_takes_an_edit_a_refusal_and_ctrl_c(model, notes):
    answer = Halves("First half, ", "second half.")
    overwrite = call("write_file", path="notes.txt", content="new")
    model.script = [overwrite, answer, overwrite, "Left alone."]
    with at_terminal("chat", "--thread", "t") as (process, terminal):
        terminal.enter("Replace it")
        assert "content: new" in terminal.answer("Approve?", "what?")
        terminal.answer("Approve?", "e")
        terminal.answer("New path", "")
        terminal.answer("New content", "我的")
        terminal.expect("First half,")
        answer.finish()
        assert terminal.expect("[answered]").count("half") == 1

        terminal.enter("Once more")
        terminal.expect("Approve?")
        terminal.await_sleep(process)
        process.send_signal(signal.SIGINT)
        terminal.expect("stepwell resume t")
        terminal.enter("/resume")
        terminal.answer("Approve?", "n")
        terminal.answer("Reason", "keep mine")
        assert "Left alone." in terminal.enter("/exit")
        terminal.expect("stepwell chat --thread t")
        assert process.wait() == 0
    assert notes.read_text(encoding="utf-8") == "我的"
    assert "keep mine" in model.bodies[-1]["messages"][-1]["content"]


def test_resume_repeats_no_finished_call(
    stepwell, model, services, slow_shanghai, gate, stop=signal.SIGKILL
):
    with started("ask", "Weather in both?", text=True) as process:
        thread_id = process.stderr.readline().split()[1]
        next(line for line in process.stderr if "get_weather done" in line)
        process.send_signal(stop)
        rest = process.stderr.read()
        if stop == signal.SIGINT:
            assert process.wait() == 130
            assert rest.strip() == f"Interrupted. To go on, run: stepwell resume {thread_id}"
    gate.set()
    result = stepwell("resume", thread_id)
    assert (result.code, result.out.splitlines()[0]) == (0, "Beijing -3.5, Shanghai 8.2.")
    assert [request.query.get("latitude") for request in services.requests].count("40") == 1
    assert len(model.bodies) == 2


def test_an_ascii_locale_reads_and_writes_chinese(model):
    model.script = ["你好！"]
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with started("ask", "在吗", "--thread", "问候", env=ascii_only) as process:
        out, err = process.communicate()
    assert (process.returncode, out.decode()) == (0, "你好！\n")
    assert err.decode().startswith("Thread 问候\n")
    assert "在吗" in model.bodies[0]["messages"][-1]["content"]


def test_a_closed_pipe_ends_quietly(model):
    with started("ask", "Hi") as process:
        process.stdout.close()
        assert re.fullmatch(rb"Thread \S+\n", process.stderr.read())
        assert process.wait() == 1


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "stepwell", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"langgraph", "langchain_core", "fastapi", "duckdb", "rich", "asyncio"}
    for name in ("ask", "chat", "resume", "threads", "serve", "worker", "fishbase", "doctor"):
        assert f"\n  {name} " in result.stdout


def test_ctrl_c_during_the_first_imports_shows_no_traceback(tmp_path):
    (tmp_path / "typer.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    with started("threads") as process:
        assert (*process.communicate(), process.returncode) == (b"", b"", 130)
