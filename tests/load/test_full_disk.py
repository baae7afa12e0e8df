"""A server on a real file system of 28 MB, which only its own processes see."""

import contextlib
import shlex
import sys
from pathlib import Path

import pytest

from tests.load.steps import CONFIG, MEGABYTE, Client, noise
from tests.support.capped import CappedServer
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    (home := folder / "home").mkdir()
    command = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--size", f"{28 * MEGABYTE}"]
    python = folder / "python"
    python.write_text(
        f'#!/bin/sh\nexec {shlex.join([*command, "--tmpfs", str(home), sys.executable])} "$@"\n'
    )
    python.chmod(0o700)
    env = {"STEPWELL_WORKER_TIMEOUT_SECONDS": "1"}
    server = CappedServer(folder, "--config", CONFIG, env=env, python=python)
    with server, Client(server) as client:
        client.disk = Path(f"/proc/{server.processes()[-1].pid}/root{home}")
        yield client


def add(client, thread, text):
    order = {"assistant_id": "keep", "input": {"document": text}}
    reply = client.post(f"/threads/{thread}/runs/wait", json=order)
    return reply.status_code == 200 and "__error__" not in reply.json()


def on_disk(client, text):
    return any(
        text.encode() in path.read_bytes()
        for path in client.disk.glob("stepwell.db*")
        if path.is_file()
    )


@contextlib.contextmanager
def filled_by_another(client):
    with (client.disk / "other").open("wb", buffering=0) as other:
        with pytest.raises(OSError, match="No space"):
            while True:
                other.write(bytes(2**16))
        yield
    (client.disk / "other").unlink()


def test_a_disk_that_threads_have_filled_is_emptied_by_deleting_them(small):
    kept, thread, turns = small.new_thread(), small.new_thread(), 0
    assert add(small, kept, "Keep me.")
    while add(small, thread, f"my secret {noise(MEGABYTE)}"):
        turns += 1
    assert 12 < turns < 28
    assert small.get("/ready").status_code == 503
    assert on_disk(small, "my secret")
    assert small.delete(f"/threads/{thread}").status_code == 204
    assert not on_disk(small, "my secret")
    assert small.get("/ready").status_code == 200
    assert small.get(f"/threads/{kept}").json()["values"]["document"] == "Keep me."
    assert add(small, kept, noise(MEGABYTE))


def test_threads_and_items_expire_on_a_disk_that_another_program_has_filled(small):
    thread = small.new_thread()
    for _ in range(9):
        assert add(small, thread, f"my secret {noise(MEGABYTE)}")
    item = {"namespace": ["n"], "key": "k", "value": {"text": "my secret" + noise(3 * MEGABYTE)}}
    # Three seconds, in which the disk must be filled.
    small.put("/store/items", json=item | {"ttl": 0.05}).raise_for_status()
    small.patch(f"/threads/{thread}", json={"ttl": {"ttl": 0.05}}).raise_for_status()
    with filled_by_another(small):
        assert small.get("/ready").status_code == 503
        wait_for(lambda: small.get(f"/threads/{thread}").status_code == 404)
        wait_for(lambda: small.get("/ready").status_code == 200)
        wait_for(lambda: not on_disk(small, "my secret"))
        assert add(small, small.new_thread(), noise(MEGABYTE))
