import asyncio
import json
import os
import shutil
import uuid
from pathlib import Path

import psutil
import pytest

from stepwell.tools.workspace.sandbox import describe, find_bubblewrap
from tests.runs.steps import until
from tests.support.loopback import Loopback
from tests.support.model import Reply, call
from tests.tools.conftest import find, parsed, use

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the commands are for bash")


@pytest.fixture
def confined():
    if not find_bubblewrap():
        pytest.skip("bubblewrap does not work here")


@pytest.fixture
def unconfined(tmp_path, monkeypatch):
    """A machine that has the programs used here, but no bubblewrap."""
    (folder := tmp_path / "bin").mkdir()
    for program in ("env", "sleep", "touch"):
        (folder / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(folder))


@pytest.fixture(params=["confined", "unconfined"])
def either(request):
    request.getfixturevalue(request.param)


async def run(command):
    return await use("run_shell", command=command)


async def test_a_command_is_shown_for_approval_and_then_reports(play, workspace, either):
    (workspace / "a.txt").write_text("南京", "utf-8")
    command = 'echo "$(<a.txt)"; echo oops >&2; read answer; exit 3'
    [result] = await play("Run it.", call("run_shell", command=command))
    assert [request["args"] for request in play.asked] == [{"command": command}]
    assert parsed(result) == {"exit_code": 3, "output": "南京\n", "errors": "oops\n"}


async def test_no_result_is_ever_put_into_a_command(play, workspace):
    (workspace / "a.txt").write_text("; touch planted")
    calls = [("read_file", {"path": "a.txt"}), ("run_shell", {"command": "echo {{call1}}"})]
    _, refused = await play("Run it.", Reply(calls=calls))
    assert "takes no references" in refused.content
    assert not (workspace / "planted").exists()


async def test_standing_approval_covers_a_confined_command(play, confined, monkeypatch):
    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", "run_shell")
    [result] = await play("Run it.", call("run_shell", command="pwd"))
    assert (play.asked, parsed(result)["output"]) == ([], "/workspace\n")
    assert (await find("run_shell")).description == "Run a bash command on Linux. No network."


async def test_an_unconfined_command_always_asks_and_says_so(play, unconfined, monkeypatch):
    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", "run_shell")
    await play("Run it.", call("run_shell", command="pwd"))
    assert "unconfined" in play.asked[0]["description"]


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (r"before\0after", "before\ufffdafter"),
        (r"\xb4\xed\xce\xf3\xa3\xba\xd5\xd2\xb2\xbb\xb5\xbd", "错误：找不到"),
        (r"a\0\xd6\xd0\xce\xc4\xb2\xe2\xca\xd4", "a\ufffd中文测试"),
        (r"one\x81", "one\ufffd"),
    ],
)
async def test_any_output_becomes_valid_text(play, model, written, text):
    [result] = await play("Run it.", call("run_shell", command=f"printf '{written}'"))
    assert parsed(result)["output"] == text
    assert model.bodies[-1]["messages"][-1]["content"] == result.content


async def test_long_output_keeps_its_start_and_its_end():
    result = await run("echo 开始; seq 300000; echo 结束; seq 300000 >&2")
    assert result["output"].startswith("开始\n1\n")
    assert result["output"].endswith("\n300000\n结束\n")
    assert result["cut"]
    assert len(json.dumps(result, ensure_ascii=False)) <= 16_000


async def test_no_key_is_in_a_commands_environment(either, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-secret")
    monkeypatch.setenv("OTHER_TOKEN", "other-secret")
    output = (await run("env"))["output"]
    assert "PATH=" in output
    assert "secret" not in output


async def test_only_the_workspace_is_writable(confined, workspace):
    name = uuid.uuid4().hex
    folders = "/workspace /tmp / /usr /etc /dev"
    result = await run(f"for folder in {folders}; do touch $folder/{name} && echo $folder; done")
    assert result["output"].split() == ["/workspace", "/tmp"]
    assert (workspace / name).exists()
    assert not Path("/tmp", name).exists()
    assert (await run("ls -A /tmp"))["output"] == ""


async def test_nothing_around_the_workspace_is_visible(confined, workspace, tmp_path):
    (tmp_path / ".env").write_text("A=secret")
    (workspace / "link").symlink_to(tmp_path / ".env")
    paths = f". link ../.env {tmp_path} {Path.home()} /home /etc/shadow /proc/{os.getpid()}/environ"
    result = await run(f"for path in {paths}; do test -e $path && echo $path; done")
    assert result["output"] == ".\n"


async def test_keys_and_stepwells_home_are_covered_inside_the_workspace(
    confined, tmp_path, monkeypatch
):
    monkeypatch.setenv("STEPWELL_WORKSPACE", ".")
    monkeypatch.setenv("STEPWELL_HOME", "data/home")
    (tmp_path / "data" / "home").mkdir(parents=True)
    secrets = [tmp_path / name for name in (".env", "data/.env.local", "data/home/runs.db")]
    for file in secrets:
        file.write_text("A=secret")
    (tmp_path / "data" / "open.txt").write_text("A=open")
    await run("mv data moved; mv .env moved.txt; echo B=c > .env; rm -rf data/home")
    assert (await run("grep -rh A= ."))["output"] == "A=open\n"
    assert [file.read_text() for file in secrets] == ["A=secret"] * 3


async def test_there_is_no_network(confined):
    with Loopback(lambda _: {}) as server:
        result = await run(f"exec 3<>/dev/tcp/127.0.0.1/{server.url.rpartition(':')[2]}")
    assert result["exit_code"] == 1
    assert "refused" in result["errors"]


def sleepers(marker):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", marker]]


@pytest.fixture
def marker():
    return f"60.{uuid.uuid4().int}"


async def test_a_cancelled_command_takes_its_children_with_it(either, marker):
    task = asyncio.create_task(run(f"(sleep {marker} &); trap '' TERM; sleep {marker}; echo"))
    await until(lambda: len(sleepers(marker)) == 2)
    task.cancel()
    await until(lambda: not sleepers(marker))


async def test_a_finished_command_leaves_no_child_behind(either, marker):
    assert (await run(f"sleep {marker} & echo done"))["output"] == "done\n"
    await until(lambda: not sleepers(marker))


async def test_the_deadline_ends_even_a_detached_child(confined, play, marker, monkeypatch):
    monkeypatch.setenv("STEPWELL_TOOL_TIMEOUT_SECONDS", "1")
    command = f"setsid sleep {marker} & sleep {marker}"
    [result] = await play("Run it.", call("run_shell", command=command))
    assert "timed out" in result.content
    await until(lambda: not sleepers(marker))


@pytest.mark.parametrize("limit", ["STEPWELL_TOOL_TIMEOUT_SECONDS", "STEPWELL_MAX_SECONDS"])
async def test_a_command_that_runs_out_of_time_gives_its_output_so_far(
    play, model, monkeypatch, limit
):
    monkeypatch.setenv(limit, "1.5")
    command = "echo first; seq 30000; echo last; echo warning >&2; sleep 60"
    [result] = await play("Run it.", call("run_shell", command=command))
    assert result.status == "error" and len(result.content) < 16_100
    told = str(model.bodies[-1]["messages"][3]["content"])
    assert all(part in told for part in ("timed out", "first", r"30000\nlast", "warning"))


def put_bubblewrap_first(script, tmp_path, monkeypatch):
    (program := tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


async def test_a_bubblewrap_from_before_the_size_option_confines(confined, tmp_path, monkeypatch):
    refusal = 'case "$*" in *--size*) echo "bwrap: Unknown option --size" >&2; exit 1;; esac'
    put_bubblewrap_first(f'{refusal}\nexec {find_bubblewrap()} "$@"', tmp_path, monkeypatch)
    assert (await run("pwd"))["output"].strip() == "/workspace"
    assert "version 0.7" in describe()


def test_a_forbidden_bubblewrap_is_explained_with_the_cure(tmp_path, monkeypatch):
    said = "bwrap: setting up uid map: Permission denied"
    put_bubblewrap_first(f'echo "{said}" >&2; exit 1', tmp_path, monkeypatch)
    assert not find_bubblewrap()
    assert said in describe() and "bwrap-userns-restrict" in describe()


HOLD_40_MB = "(x=$(head -c 20000000 /dev/zero | tr '\\0' a); y=$x; sleep 50; :)"


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        (f"for i in 1 2 3 4; do {HOLD_40_MB} & done; wait", "MEMORY_MB"),
        ("f() { if (($1)); then f $(($1-1)) & f $(($1-1)) & fi; sleep 50; }; f 8", "PROCESSES"),
        (
            "for i in {1..20}; do head -c 2000000 /dev/zero >$i; done; sleep 50",
            "DISK_MB",
        ),
    ],
    ids=["memory", "processes", "disk"],
)
async def test_a_command_is_stopped_at_each_limit(
    confined, workspace, monkeypatch, command, setting
):
    for name, value in {"MEMORY_MB": 80, "PROCESSES": 40, "DISK_MB": 8}.items():
        monkeypatch.setenv(f"STEPWELL_SHELL_{name}", str(value))
    result = await run(f"echo begun; {command}; echo ended")
    assert f"STEPWELL_SHELL_{setting}" in result["stopped"]
    assert result["exit_code"] and result["output"] == "begun\n"
    assert await run("echo fine") == {"exit_code": 0, "output": "fine\n"}


async def test_one_leap_past_a_limit_fails(confined, workspace):
    result = await run("fallocate -l 5G big; dd if=/dev/zero of=/dev/null bs=5G count=1")
    assert "memory exhausted" in result["errors"]
    assert (workspace / "big").stat().st_size <= 2**30
