"""A function in a child process: kept warm, kept within limits, and kept from our keys."""

import asyncio
import os
import subprocess
import sys
import time

import psutil
import pytest

from stepwell.tools.workspace.child import Children, Stopped, in_thread


@pytest.fixture
def children():
    children = Children(memory_bytes=200 * 2**20)
    yield children
    children.close()


def test_one_light_child_serves_many_calls_and_has_no_keys(children, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    pid = children.run(20, os.getpid)
    assert children.run(20, os.getenv, "OPENAI_API_KEY") is None
    assert children.run(20, os.write, 1, b"noise") == 5
    assert not children.run(20, eval, "'langchain_core' in __import__('sys').modules")
    with pytest.raises(Stopped, match="ValueError"):
        children.run(20, int, "x")
    assert children.run(20, os.getpid) == pid != os.getpid()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("x = b'x' * 2**28; import time; time.sleep(9)", "limit of 200 MB"),
        ("import os; os._exit(1)", "crashed"),
    ],
)
def test_a_child_that_fails_is_replaced(children, code, words):
    with pytest.raises(Stopped, match=words):
        children.run(20, exec, code)
    assert children.run(20, abs, -1) == 1


def test_a_slow_child_is_ended(children):
    pid = children.run(20, os.getpid)
    with pytest.raises(Stopped, match=r"0\.05 seconds"):
        children.run(0.05, time.sleep, 60)
    assert not psutil.pid_exists(pid)


def wait_for_end(pid):
    deadline = time.monotonic() + 10
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                raise psutil.ZombieProcess(pid)
            time.sleep(0.01)


async def test_cancelling_ends_the_child(children):
    pid = children.run(20, os.getpid)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(in_thread(children.run, 60, time.sleep, 60), 0.2)
    wait_for_end(pid)


def test_a_child_dies_with_its_parent():
    code = (
        "import os; from stepwell.tools.workspace.child import Children;"
        "print(Children(2**28).run(20, os.getpid), flush=True); os._exit(0)"
    )
    wait_for_end(int(subprocess.check_output([sys.executable, "-c", code])))
