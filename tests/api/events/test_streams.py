"""Event streaming: what `/stream/events` tells, to whom, and from where."""

import time
import tracemalloc
import uuid

import pytest
from langgraph_sdk.client import SyncLangGraphClient

from tests.api.conftest import LOG, connect, say
from tests.api.events.client import Talk, phases, said, to_the_end
from tests.api.events.graphs import GRAPHS


def test_a_run_is_told_on_every_channel(talk):
    began = time.time() * 1000 - 1
    events = talk.run("steps")
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert all(began <= event["params"]["timestamp"] <= time.time() * 1000 for event in events)
    assert said(events, "lifecycle") == [
        {"event": phase, "graph_name": "steps"} for phase in ("running", "completed")
    ]
    assert [len(values["log"]) for values in said(events, "values")] == [1, 2, 3]
    assert said(events, "updates")[1] == {"node": "second", "values": {"log": ["second"]}}
    assert [task["name"] for task in said(events, "tasks")] == ["first"] * 2 + ["second"] * 2
    assert said(events, "custom") == [{"payload": {"progress": 1}}]


def test_a_checkpoint_comes_just_before_its_values_and_can_be_forked(talk):
    events = talk.run("steps")
    before = [events[n - 1] for n, event in enumerate(events) if event["method"] == "values"]
    first, second, _ = said(before, "checkpoints")
    assert second == {"id": second["id"], "parent_id": first["id"], "step": 1, "source": "loop"}
    fork = {"configurable": {"checkpoint_id": first["id"], "word": "forked"}}
    forked = talk.run("steps", None, config=fork)
    assert said(forked, "values")[-1] == {"log": ["x", "forked", "second"]}


def test_a_stream_opens_before_its_thread_and_stays_open_across_runs(talk):
    with talk.listen() as events:
        live = []
        for _ in range(2):
            through = talk.start("chat", say("hi"))["meta"]["applied_through_seq"]
            run = to_the_end(events)
            assert all(e["seq"] <= through for e in live) and run[0]["seq"] > through
            live += run
        talk.http.delete(talk.path)
        assert list(events) == []
    assert len({event["event_id"] for event in live}) == len(live)


def test_every_connection_gets_the_same_events_from_wherever_it_starts(talk):
    with talk.listen() as events:
        talk.start("chat", say("hi"))
        talk.start("chat", say("again"))
        live = to_the_end(events) + to_the_end(events)
    assert talk.read(runs=2) == live
    for place in (3, len(live) - 3):
        with talk.listen(since=live[place]["seq"]) as events:
            assert [next(events) for _ in live[place + 1 :]] == live[place + 1 :]
    some = ["tools", "lifecycle"]
    assert talk.read(some, runs=2) == [event for event in live if event["method"] in some]


def test_a_subagent_has_its_own_namespace_and_names_the_call_behind_it(talk):
    events = talk.run("boss", say("go"))
    [inner] = {tuple(e["params"]["namespace"]) for e in events} - {()}
    cause = {"type": "toolCall", "tool_call_id": "job"}
    began, ended = said(events, "lifecycle", list(inner))
    assert (began["event"], began["graph_name"], began["cause"]) == ("started", "helper", cause)
    assert ended == {"event": "completed", "graph_name": "helper"}
    started, delta, finished = said(events, "tools", [])
    assert (started["tool_name"], started["input"]) == ("delegate", {})
    assert delta == {"event": "tool-output-delta", "tool_call_id": "job", "delta": "working"}
    assert finished["output"]["content"] == "It is four"
    starts = [data for data in said(events, "messages", list(inner)) if "role" in data]
    roles = [(data["role"], data.get("tool_call_id")) for data in starts]
    assert roles == [("tool", "call-1"), ("ai", None)]

    own = [event for event in events if event["params"]["namespace"]]
    assert talk.read(namespaces=[[]], depth=0) == [event for event in events if event not in own]
    for prefix in (["tools"], inner):
        with talk.listen(namespaces=[["tools:other"], prefix]) as found:
            assert [next(found) for _ in own] == own


def test_a_failure_inside_a_subgraph_ends_both(talk):
    assert phases(talk.run("nested_failure")) == ["running", "started", "failed", "failed"]


def test_custom_events_can_be_picked_by_name(talk):
    progress = {"name": "progress", "percent": 50}
    everything = said(talk.run("announcer"), "custom")
    assert [data["payload"] for data in everything] == [progress, {"name": "other"}, "plain"]
    picked = talk.read(["custom:progress", "lifecycle"])
    assert said(picked, "custom") == [{"name": "progress", "payload": progress}]


@pytest.mark.parametrize("modes", [[], ["values"], ["updates"], ["messages-tuple", "debug"]])
def test_a_run_from_the_older_routes_tells_its_state_and_question(talk, modes):
    body = {"assistant_id": "asking", "input": LOG, "if_not_exists": "create", "stream_mode": modes}
    talk.http.post(f"{talk.path}/runs", json=body).raise_for_status()
    events = talk.read()
    assert said(events, "values")[-1] == {"log": ["x", "first"]}
    assert (len(said(events, "input.requested")), phases(events)[-1]) == (1, "interrupted")


def test_after_expiry_the_last_runs_ending_remains_and_numbers_hold(serve):
    talk = Talk(serve(graphs=GRAPHS, event_retention_seconds=0.3, worker_timeout_seconds=1))
    talk.run("steps")
    whole = talk.run("asking")
    while said(left := talk.read(), "tasks"):
        time.sleep(0.1)
    assert [event["method"] for event in left[1:-1]] == ["values", "input.requested"]
    assert left[0] == whole[0]
    assert [e["event_id"] for e in left[-2:]] == [e["event_id"] for e in whole[-2:]]
    assert talk.read(since=whole[3]["seq"]) == left[1:]
    assert talk.run("asking", "yes")[0]["seq"] > left[-1]["seq"]


def test_a_stream_opened_early_never_shows_another_keys_thread(serve):
    url = serve(graphs=GRAPHS, api_keys="ann:ann-key,bob:bob-key").base_url
    with (
        connect(url, headers={"x-api-key": "ann-key"}) as ann,
        connect(url, headers={"x-api-key": "bob-key"}) as bob,
        Talk(bob, "same").listen() as events,
    ):
        Talk(ann, "same").run("steps", {"log": ["secret"]})
        Talk(bob, "same").start("steps")
        assert said(to_the_end(events), "values")[0] == LOG


def test_a_reader_that_stalls_holds_up_no_run_and_little_memory(talk):
    with talk.listen(["custom", "lifecycle"]) as events:
        tracemalloc.start()
        try:
            run_id = talk.start("flooding")["result"]["run_id"]
            talk.http.get(f"{talk.path}/runs/{run_id}/join").raise_for_status()
            held, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert len(said(to_the_end(events), "custom")) == 400
    assert held < 10_000_000, "of 40 MB"


@pytest.mark.filterwarnings("ignore:.*is deprecated:DeprecationWarning")
def test_the_python_sdk_follows_a_second_turn(http):
    threads, thread_id = SyncLangGraphClient(http).threads, str(uuid.uuid4())
    for _ in range(2):
        with threads.stream(thread_id, assistant_id="chat") as thread:
            thread.run.start(input=say("hi"))
            assert [str(message.text) for message in thread.messages] == ["4", "It is four"]
