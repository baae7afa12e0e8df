"""What is stored grows with the content. checks/test_load.py has every shape at full size."""

from tests.load.steps import MODES, noise, stored_ratio


def test_ten_streamed_images_are_stored_once(client):
    assert stored_ratio(client, "agent", "image", ["values"], 150_000) < 1.5


def test_a_large_value_under_any_key_is_stored_once_in_every_mode(client):
    assert stored_ratio(client, "keep", "document", MODES, 100_000) < 2


def test_a_message_that_is_sent_whole_each_time_is_stored_in_linear_space(client):
    thread, before = client.new_thread(), client.stored_bytes()
    replay, live = client.turn(thread, "talk", {"messages": [noise(2000)]}, ["messages"])
    assert live[0] > 1_000_000
    assert client.stored_bytes() - before < live[0] / 4
    whole = client.get(replay).text
    later = client.get(replay, headers={"Last-Event-ID": "700"}).text
    assert client.digest("GET", replay)[1] == live
    assert whole.endswith("id: 700\n\n" + later)
