"""Commands as real processes, under signals. tests/cli/test_processes.py has the rest."""

# ruff: noqa: F811

import signal

import pytest
from langgraph_sdk import get_sync_client

from tests.cli import test_processes as quick
from tests.cli.conftest import notes, stepwell  # noqa: F401
from tests.cli.halves import Halves
from tests.cli.terminal import at_terminal, started
from tests.cli.test_processes import gate, slow_shanghai  # noqa: F401
from tests.support.model import call
from tests.support.server import ServerProcess


def test_a_thread_belongs_to_its_process_only_while_that_lives(
    stepwell, model, slow_shanghai, gate
):
    with started("ask", "Weather in both?", "--thread", "t", text=True) as process:
        next(line for line in process.stderr if "get_weather done" in line)
        busy = stepwell("resume", "t")
        assert busy.code == 1 and "another process" in busy.error
        assert stepwell("threads", "--json").json[0]["status"] == "busy"
    gate.set()
    assert stepwell("threads", "--json").json[0]["status"] != "busy"
    model.script = ["Hello again."]
    assert stepwell("ask", "Hello?", "--thread", "t").out == "Hello again.\n"


@pytest.mark.parametrize("moment", ["typing", "answering", "approving"])
def test_sigterm_ends_a_chat(model, notes, moment):
    answer = Halves("First half, ", "second half.")
    overwrite = call("write_file", path="notes.txt", content="new")
    model.script = [answer if moment == "answering" else overwrite]
    with at_terminal("chat") as (process, terminal):
        terminal.type("Go" if moment == "typing" else "Go\r")
        terminal.expect({"typing": "Go", "answering": "half,", "approving": "[n]o:"}[moment])
        terminal.await_sleep(process)
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 130
    answer.finish()


def test_resume_after_ctrl_c_repeats_no_finished_call(
    stepwell, model, services, slow_shanghai, gate
):
    quick.test_resume_repeats_no_finished_call(
        stepwell, model, services, slow_shanghai, gate, signal.SIGINT
    )


def test_a_tool_that_hangs_in_a_thread_does_not_hold_up_the_exit(model, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "import threading\nfrom langchain_core.tools import tool\n"
        "@tool\ndef hang():\n    'Never returns.'\n    threading.Event().wait()\n"
    )
    monkeypatch.setenv("STEPWELL_EXTRA_TOOLS", "mine:hang")
    monkeypatch.setenv("STEPWELL_TOOL_TIMEOUT_SECONDS", "0.2")
    model.script = [call("hang"), "It hung."]
    with started("ask", "Hang", "--yes") as process:
        out, err = process.communicate()
    assert (process.returncode, out) == (0, b"It hung.\n") and b"timed out" in err


def test_commands_share_a_database_with_a_running_server(stepwell, model, tmp_path):
    model.script = ["One.", "Two.", "Three."]
    with (
        ServerProcess(tmp_path, env=model.env) as server,
        get_sync_client(url=server.url) as client,
    ):
        assert stepwell("ask", "First", "--thread", "shared").out == "One.\n"
        client.runs.wait("shared", "agent", input={"messages": [("user", "Second")]})
        assert stepwell("ask", "Third", "--thread", "shared").out == "Three.\n"
        assert len(client.threads.get_state("shared")["values"]["messages"]) == 6
        assert stepwell("threads").out.splitlines()[1].split()[:2] == ["shared", "idle"]
    assert len(model.bodies) == 3
