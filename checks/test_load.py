"""The tests of tests/load at full size, with every shape of value."""

import pytest

from benchmarks.speed.__main__ import main
from benchmarks.speed.results import Results
from tests.load.conftest import client  # noqa: F401
from tests.load.steps import MEGABYTE, MODES, SHAPES, image, noise, stored_ratio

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
