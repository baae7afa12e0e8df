"""What the server holds in memory does not grow with what is asked of it."""

import contextlib
import time

import pytest

from tests.load.steps import MEGABYTE, image, noise


def test_a_long_history_of_images_is_sent_as_it_is_read(client):
    thread = client.new_thread(metadata={"graph_id": "keep"})
    for _ in range(20):
        client.post(f"/threads/{thread}/state", json={"values": image(400_000)}).raise_for_status()
    with client.server.growth() as growth:
        _, (size, _) = client.digest("POST", f"/threads/{thread}/history", {"limit": 1000})
    assert size > 84 * MEGABYTE
    assert growth.megabytes < 70


def test_long_lists_of_threads_runs_and_items_come_whole_and_in_order(client):
    thread, mark, values = client.new_thread(), noise(8), [noise(100_000) for _ in range(5)]
    for n, value in enumerate(values):
        client.new_thread(metadata={"mark": mark, "value": value})
        order = {"assistant_id": "keep", "input": {"document": value}}
        client.post(f"/threads/{thread}/runs/wait", json=order)
        item = {"namespace": ["large"], "key": str(n), "value": {"value": value, "n": n}}
        client.put("/store/items", json=item)
    threads = client.post("/threads/search", json={"metadata": {"mark": mark}, "limit": 4})
    runs = client.get(f"/threads/{thread}/runs")
    items = client.post("/store/items/search", json={"filter": {"n": {"$gt": 0}}})
    assert [each["metadata"]["value"] for each in threads.json()] == values[:0:-1]
    assert [each["kwargs"]["input"]["document"] for each in runs.json()] == values[::-1]
    assert [each["value"]["value"] for each in items.json()["items"]] == values[:0:-1]
    assert threads.headers["X-Pagination-Next"] == "4"
    assert not any("Content-Length" in reply.headers for reply in (threads, runs, items))


def test_clients_that_never_read_hold_little(client):
    thread = client.new_thread()
    replay, (size, _) = client.turn(thread, "agent", image(MEGABYTE), ["values", "debug", "tasks"])
    assert size > 10 * MEGABYTE
    asks = [
        ("GET", replay),
        ("GET", f"/threads/{thread}/stream"),
        ("POST", f"/threads/{thread}/stream/events", {"channels": ["values", "tasks"]}),
    ]
    with client.server.growth() as growth, contextlib.ExitStack() as stack:
        for n in range(21):
            stack.enter_context(client.stalled(*asks[n % 3]))
        client.turn(thread, "agent", {"messages": ["And now?"]}, ["values", "debug", "tasks"])
    assert growth.megabytes < 150


@pytest.mark.parametrize("how", ["from_thread", "from_task"])
def test_a_graph_waits_while_its_events_cannot_be_stored(client, how, tmp_path):
    thread, gate, progress = client.new_thread(), tmp_path / "gate", tmp_path / "progress"
    given = {"how": how, "count": 15, "folder": str(tmp_path)}
    order = {"assistant_id": "flood", "input": given, "stream_mode": "custom"}
    run = client.post(f"/threads/{thread}/runs", json=order).headers["Content-Location"]
    while not progress.exists():
        time.sleep(0.01)
    with client.database_locked():
        gate.touch()
        time.sleep(0.3)
        assert progress.stat().st_size < 14
    assert client.digest("GET", f"{run}/stream")[1][0] > 15 * MEGABYTE
