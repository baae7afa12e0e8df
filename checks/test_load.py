"""The tests of tests/load at full size, with every shape of value."""

import re
import socket

import pytest

from benchmarks.speed.__main__ import main
from benchmarks.speed.results import Results
from tests.load import test_shared as shared
from tests.load.conftest import client  # noqa: F401
from tests.load.steps import MEGABYTE, MODES, SHAPES, image, noise, stored_ratio
from tests.load.test_shared import ann, gate  # noqa: F401
from tests.support.waiting import wait_for

pytestmark = pytest.mark.timeout(900)
CASES = [("agent", "image"), ("agent", "prose"), *(("keep", shape) for shape in SHAPES)]


@pytest.mark.parametrize(("graph", "shape"), CASES)
def test_ten_turns_of_a_megabyte_store_under_three_times_that(client, graph, shape):  # noqa: F811
    assert stored_ratio(client, graph, shape, MODES) < 3


def test_a_whole_message_stream_is_stored_in_linear_space(client):  # noqa: F811
    sizes = []
    for length in (8000, 16_000):
        before = client.stored_bytes()
        client.turn(client.new_thread(), "talk", {"messages": [noise(length)]}, ["messages"])
        sizes.append(client.stored_bytes() - before)
    assert sizes[1] < min(2.5 * sizes[0], 2 * MEGABYTE)


def test_the_agent_s_history_of_twenty_images_is_sent_as_it_is_read(client):  # noqa: F811
    thread = client.new_thread()
    for _ in range(20):
        client.turn(thread, "agent", image(MEGABYTE), ["updates"])
    with client.server.growth() as growth:
        _, (size, _) = client.digest("POST", f"/threads/{thread}/history", {"limit": 1000})
        client.digest("POST", f"/threads/{thread}/copy")
    assert size > 600 * MEGABYTE
    assert growth.megabytes < 300


def test_lists_of_large_records_are_sent_as_they_are_read(client):  # noqa: F811
    thread, value = client.new_thread(), noise(MEGABYTE)
    for n in range(200):
        order = {"assistant_id": "keep", "input": {"document": value}}
        client.digest("POST", f"/threads/{thread}/runs/wait", order)
        client.digest("POST", "/threads", {"metadata": {"kind": {"n": 1}, "value": value}})
        client.put("/store/items", json={"namespace": ["n"], "key": str(n), "value": order})
    for ask in (
        ("GET", f"/threads/{thread}/runs?limit=1000"),
        ("POST", "/threads/search", {"limit": 1000, "metadata": {"kind": {"n": 1}}}),
        ("POST", "/store/items/search", {"limit": 1000, "filter": {"assistant_id": "keep"}}),
    ):
        with client.server.growth() as growth:
            assert client.digest(*ask)[1][0] > 200 * MEGABYTE
        assert growth.megabytes < 50


def test_a_node_that_emits_without_a_pause_fails_at_the_limit(client, tmp_path):  # noqa: F811
    (tmp_path / "gate").touch()
    given = {"how": "without_pause", "count": 3000, "folder": str(tmp_path)}
    order = {"assistant_id": "flood", "input": given, "stream_mode": "custom"}
    run = client.post(f"/threads/{client.new_thread()}/runs", json=order)
    ending = client.get(f"{run.headers['Content-Location']}/join").json()
    assert ending["__error__"]["error"] == "TooManyEvents"


def test_the_benchmark_reports_what_large_turns_store(tmp_path):
    arguments = "storage --here --tiny --servers stepwell --results results.json"
    assert main(arguments.split()) == 0
    assert 1 < Results(tmp_path / "results.json").sheets["storage"].figure("stepwell", "large") < 3


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, tmp_path_factory):
    env = {}
    if request.param == "postgres":
        env["STEPWELL_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    with shared.two_workers(tmp_path_factory.mktemp("shared"), **env) as server:
        yield server


def test_a_hundred_runs_are_shared_by_load(ann, gate):  # noqa: F811
    shared.test_runs_that_one_worker_takes_are_shared_by_load(ann, gate, 100)


def test_one_key_s_thousands_of_runs_leave_slots_for_another(ann, gate):  # noqa: F811
    """More runs than both workers have slots."""
    shared.start_many(ann, 4200, "wait", {"gate": str(gate), "seconds": 600})
    wait_for(lambda: ready_runs(ann) <= 600)
    assert shared.ask(ann, "6", key="bo")["answer"] == "6"
    assert ready_runs(ann) == 600


def ready_runs(caller):
    return float(re.search(r'queue_depth{stage="ready"} (\S+)', caller.get("/metrics").text)[1])


def test_a_deletion_that_a_kill_cuts_short_is_finished_at_the_next_start(client):  # noqa: F811
    server, thread, kept = client.server, client.new_thread(), client.new_thread()
    client.turn(kept, "keep", {"document": "Keep me."}, ["values"])
    for _ in range(20):
        client.turn(thread, "keep", {"document": noise(3 * MEGABYTE)}, ["updates"])
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"DELETE /threads/{thread} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
        [(key,)] = wait_for(lambda: client.select("SELECT thread FROM deletions"))
        server.kill()
    left = f"SELECT 1 FROM parts WHERE thread = {key} LIMIT 1"
    assert client.select(left)
    server.start()
    assert client.get(f"/threads/{thread}").status_code == 404
    wait_for(lambda: not client.select("SELECT thread FROM deletions"))
    assert not client.select(left)
    assert client.get(f"/threads/{kept}").json()["values"]["document"] == "Keep me."


def test_images_sent_through_the_event_protocol_are_stored_once(client):  # noqa: F811
    thread, before = client.new_thread(), client.stored_bytes()
    for n in range(10):
        order = {"assistant_id": "agent", "input": image(MEGABYTE)}
        command = {"id": n, "method": "run.start", "params": order}
        run_id = client.post(f"/threads/{thread}/commands", json=command).json()["result"]["run_id"]
        client.digest("GET", f"/threads/{thread}/runs/{run_id}/join")
    assert client.stored_bytes() - before < 30 * MEGABYTE
