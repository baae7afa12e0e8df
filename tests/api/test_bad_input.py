import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.api.conftest import LOG, say
from tests.support.server import PROJECT


def nested(depth):
    return b'{"metadata":' + b'{"a":' * (depth - 1) + b"1" + b"}" * depth


@pytest.mark.parametrize("label", ["text/plain", "application/x-www-form-urlencoded", None])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_body_is_json_however_it_is_labelled(http, label, encoding):
    body = '{"metadata":\r\n{"city": "北京"}}'.encode(encoding)
    response = http.post("/threads", content=body, headers={"Content-Type": label} if label else {})
    assert response.json()["metadata"] == {"city": "北京"}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"metadata": ', "not valid JSON"),
        ('{"metadata": {"a": "北京"}}'.encode("gbk"), "UTF-8"),
        (rb'{"metadata": {"a": "\ud800"}}', "surrogate"),
        (b'{"metadata": {"a": NaN}}', "not valid JSON"),
        (b'{"metadata": {"a": 1e999}}', "not valid JSON"),
        (b'{"metadata": {"a": 9223372036854775808}}', "64 bits"),
        (b'{"metadata": {"a": ' + b"9" * 5000 + b"}}", "not valid JSON"),
        (rb'{"metadata": {"a": ["\u0000"]}}', "NUL"),
        (rb'{"thread_id": "a\u0000"}', "thread_id"),
        (b'{"thread_id": "a/b"}', "slash"),
        (b"[]", "body"),
        (nested(65), "64 levels"),
        (b"[" * 1_000_000, "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused_with_its_cause(http, body, cause):
    response = http.post("/threads", content=body)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


@pytest.mark.parametrize(
    "body",
    [
        nested(64),
        b'{"metadata": {"a": "' + b"[{" * 100 + b"9" * 30 + rb'\\u0000"}}',
        b'{"metadata": {"a": [-9223372036854775808, 0.12345678901234567890123]}}',
    ],
    ids=["deepest", "look-alikes in a string", "widest numbers"],
)
def test_a_body_at_the_limits_comes_back_whole(http, body):
    thread = http.post("/threads", content=body).json()["thread_id"]
    assert http.get(f"/threads/{thread}").json()["metadata"] == json.loads(body)["metadata"]


def test_size_and_queue_limits_are_refused_at_once(serve):
    http = serve(PROJECT, max_body_bytes=1000, max_queued_runs=2)
    assert http.post("/threads", content=b"{}".ljust(1000)).status_code == 200
    for content in (b"{}".ljust(1001), iter([b" " * 600] * 2)):
        response = http.post("/threads", content=content)
        assert response.status_code == 413
        assert "STEPWELL_MAX_BODY_BYTES" in response.json()["detail"]
    later = {"assistant_id": "steps", "input": LOG, "after_seconds": 600}
    assert http.post("/runs/batch", json=[later] * 3).status_code == 429
    replies = [http.post("/runs", json=later) for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert replies[-1].headers["retry-after"] == "1"


@pytest.mark.parametrize(
    ("route", "body", "name"),
    [
        ("POST /runs/wait", {"multitask_stratgy": "reject"}, "multitask_stratgy"),
        ("POST /runs/wait", {"stream_mode": "everything"}, "stream_mode"),
        ("POST /threads", {"ttl": {"ttl": 1, "strategy": "keep_all"}}, "ttl.strategy"),
        ("PUT /store/items", {"namespace": ["a"], "key": "k", "value": {}, "index": 1}, "index"),
    ],
)
def test_an_unsupported_option_is_refused_by_name(http, route, body, name):
    body = {"assistant_id": "steps", **body} if "/runs" in route else body
    response = http.request(*route.split(), json=body)
    assert response.status_code == 422
    assert f"`{name}" in response.json()["detail"]


def test_an_option_that_asks_for_nothing_is_accepted(http):
    empty = {"webhook": None, "feedback_keys": [], "command": {"resume": None}, "config": None}
    assert (
        "log"
        in http.post("/runs/wait", json={"assistant_id": "steps", "input": LOG, **empty}).json()
    )


@pytest.mark.parametrize("way", ["input", "update", "state"])
@pytest.mark.parametrize(
    "messages",
    [[{"role": "wizard", "content": "hi"}], [{"role": "tool"}], [7], {"__overwrite__": 5}],
)
def test_a_bad_message_leaves_the_thread_usable(http, client, thread, way, messages):
    before = client.runs.wait(thread, "chat", input=say("hi"))
    bad = {"messages": messages}
    path, body = {
        "input": ("runs/wait", {"assistant_id": "chat", "input": bad}),
        "update": ("runs/wait", {"assistant_id": "chat", "command": {"update": bad}}),
        "state": ("state", {"values": bad}),
    }[way]
    assert http.post(f"/threads/{thread}/{path}", json=body).status_code == 422
    assert client.threads.get_history(thread)[0]["values"] == before
    assert len(client.runs.wait(thread, "chat", input=say("again"))["messages"]) == 8


def test_nul_in_a_message_is_kept(client, thread):
    client.runs.wait(thread, "chat", input=say("a\0b"))
    assert client.threads.get(thread)["values"]["messages"][0]["content"] == "a\0b"


TEXT = st.text(st.sampled_from('\\u0"[{9\0\ud800é'), max_size=8)
VALUES = st.recursive(
    TEXT | st.integers(-(2**65), 2**65) | st.floats() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(VALUES)
def test_any_value_is_stored_exactly_or_refused(http, value):
    item = {"namespace": ["any"], "key": "k", "value": {"v": value}}
    response = http.put("/store/items", content=json.dumps(item))
    assert response.status_code in (204, 422)
    if response.is_success:
        assert http.get("/store/items?namespace=any&key=k").json()["value"] == {"v": value}


@pytest.mark.parametrize(("path", "status"), [("/run/wait", 404), ("/runs/wait", 405)])
def test_a_wrong_route_points_to_the_list_of_routes(http, path, status):
    response = http.get(path)
    assert response.status_code == status
    assert f"GET {path}: /docs" in response.json()["detail"]


def test_a_first_run_with_no_input_says_what_is_missing(serve, model):
    failure = serve().post("/runs/wait", json={"assistant_id": "agent"}).json()["__error__"]
    assert "`input`" in failure["message"]
