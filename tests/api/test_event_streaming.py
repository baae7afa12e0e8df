"""Event streaming: `/commands` and `/stream/events`."""

import contextlib
import json
import time
import tracemalloc
import uuid
from collections import defaultdict

import pytest
from langgraph_sdk.client import SyncLangGraphClient

from stepwell.api import create_app
from stepwell.settings import Settings
from tests.api.conftest import HANG, LOG, connect, say
from tests.api.event_graphs import GRAPHS
from tests.support.server import PROJECT, ServerProcess, serving

CHANNELS = [
    "values",
    "updates",
    "messages",
    "tools",
    "lifecycle",
    "input",
    "checkpoints",
    "tasks",
    "custom",
]
ENDS = ("completed", "failed", "interrupted")


class Talk:
    """One thread, as a client of the protocol uses it."""

    def __init__(self, http, thread_id=None):
        self.http = http
        self.id = thread_id or str(uuid.uuid4())
        self.path = f"/threads/{self.id}"

    def send(self, method, **params):
        command = {"id": 7, "method": method, "params": params}
        return self.http.post(f"{self.path}/commands", json=command).raise_for_status().json()

    def start(self, graph, graph_input=LOG, **params):
        reply = self.send("run.start", assistant_id=graph, input=graph_input, **params)
        assert (reply["type"], reply["id"]) == ("success", 7), reply
        return reply

    def run(self, graph, graph_input=LOG, **params):
        return self.events_of(self.start(graph, graph_input, **params))

    def events_of(self, reply):
        return self.read(since=reply["meta"]["applied_through_seq"])

    @contextlib.contextmanager
    def listen(self, channels=CHANNELS, **filters):
        body = {"channels": channels, **filters}
        with self.http.stream("POST", f"{self.path}/stream/events", json=body) as response:
            lines = response.raise_for_status().iter_lines()
            yield (json.loads(line[5:]) for line in lines if line.startswith("data:"))

    def read(self, channels=CHANNELS, runs=1, **filters):
        with self.listen(channels, **filters) as events:
            return [event for _ in range(runs) for event in to_the_end(events)]


def to_the_end(events):
    seen = []
    for event in events:
        seen.append(event)
        if any(data["event"] in ENDS for data in said([event], "lifecycle", [])):
            return seen
    raise AssertionError(f"the stream ended first: {seen}")


def said(events, method, namespace=None):
    found = (event["params"] for event in events if event["method"] == method)
    return [each["data"] for each in found if namespace in (None, each["namespace"])]


def phases(events, namespace=None):
    return [data["event"] for data in said(events, "lifecycle", namespace)]


def blocks(events):
    return [d["content"] for d in said(events, "messages") if d["event"] == "content-block-finish"]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with serving(create_app(Settings(home=tmp_path_factory.mktemp("home")), graphs=GRAPHS)) as url:
        yield url


@pytest.fixture
def talk(http):
    return Talk(http)


def play(talk, *chunks):
    return talk.run("player", say("hi"), config={"configurable": {"chunks": chunks}})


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


def test_events_and_a_waiting_question_survive_a_crash(tmp_path):
    with ServerProcess(tmp_path, "--config", PROJECT) as server, connect(server.url) as http:
        talk = Talk(http)
        events = talk.run("nested")
        server.kill()
        server.start()
        assert talk.read() == events
        [asked] = said(events, "input.requested")
        reply = talk.send("input.respond", interrupt_id=asked["interrupt_id"], response="yes")
        assert "yes" in said(talk.events_of(reply), "values", [])[-1]["log"]


def test_reasoning_text_and_tool_calls_arrive_as_blocks(talk):
    usage = {"input_tokens": 3, "output_tokens": 4, "total_tokens": 7}
    events = play(
        talk,
        {"additional_kwargs": {"reasoning_content": "Hm"}},
        {"additional_kwargs": {"reasoning_content": "m."}},
        {"content": "Let me "},
        {"content": "look."},
        {"tool_call_chunks": [{"index": 0, "id": "a", "name": "find", "args": '{"q":'}]},
        {"tool_call_chunks": [{"index": 1, "id": "b", "name": "find", "args": "{oops"}]},
        {"tool_call_chunks": [{"index": 0, "args": ' "x"}'}], "usage_metadata": usage},
    )
    thought, text, call, broken = blocks(events)
    assert thought == {"type": "reasoning", "reasoning": "Hmm."}
    assert text == {"type": "text", "text": "Let me look."}
    assert call == {"type": "tool_call", "id": "a", "name": "find", "args": {"q": "x"}}
    assert (broken["type"], broken["id"], broken["args"]) == ("invalid_tool_call", "b", "{oops")
    start, *middle, finish = said(events, "messages")
    assert (start["role"], start["id"]) == ("ai", said(events, "values")[-1]["messages"][-1]["id"])
    assert (finish["event"], finish["usage"]) == ("message-finish", usage)
    deltas = [data["delta"] for data in middle if "delta" in data and data["index"] == 2]
    assert deltas == [{"type": "tool-call-delta", "args": args} for args in ('{"q":', ' "x"}')]


def test_a_providers_own_blocks_become_standard_ones(talk):
    def chunk(block, **fields):
        return {"content": [block], "response_metadata": {"model_provider": "anthropic"}, **fields}

    call = {"index": 2, "id": "a", "name": "find"}
    events = play(
        talk,
        chunk({"type": "thinking", "thinking": "Hm", "index": 0}),
        chunk({"type": "thinking", "signature": "signed", "index": 0}),
        chunk({"type": "text", "text": "One ", "index": 1}),
        chunk({"type": "text", "text": "moment", "index": 1}),
        chunk({"type": "tool_use", "input": {}, **call}, tool_call_chunks=[call | {"args": ""}]),
        chunk(
            {"type": "input_json_delta", "partial_json": '{"q": 1}', "index": 2},
            tool_call_chunks=[{"index": 2, "args": '{"q": 1}'}],
        ),
    )
    assert blocks(events) == [
        {"type": "reasoning", "reasoning": "Hm", "extras": {"signature": "signed"}},
        {"type": "text", "text": "One moment"},
        {"type": "tool_call", "id": "a", "name": "find", "args": {"q": 1}},
    ]


def test_a_failure_ends_the_open_message_and_the_run(talk):
    events = play(talk, {"content": "Half"}, "the line dropped")
    assert said(events, "messages")[-1]["event"] == "error"
    assert said(events, "lifecycle")[-1]["error"] == "the line dropped"


def test_a_message_that_a_retry_replaced_ends_empty(talk):
    broken, text, call = blocks(talk.run("retrying", say("hi")))
    assert (broken["text"], text["text"], call["type"]) == ("", "Whole", "tool_call")


def test_messages_that_one_node_writes_at_once_are_not_mixed(talk):
    by_id, by_node = defaultdict(str), defaultdict(str)
    for params in (event["params"] for event in talk.run("choir", say("sing"))):
        if delta := params["data"].get("delta"):
            by_id[params["data"]["id"]] += delta["text"]
            by_node[params["node"]] += delta["text"]
    assert sorted(by_id.values()) == sorted(by_node.values()) == ["abcd", "wxyz"]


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


def test_an_answer_resumes_the_run_once_and_with_its_settings(talk):
    events = talk.run("setting", config={"configurable": {"word": "kept"}})
    [asked] = said(events, "input.requested")
    assert (asked["payload"], phases(events)[-1]) == ("sure?", "interrupted")
    answer = {"interrupt_id": asked["interrupt_id"], "namespace": [], "response": None}
    events = talk.events_of(talk.send("input.respond", **answer, update={"log": ["edit"]}))
    assert said(events, "input.answered") == [{"interrupt_ids": [asked["interrupt_id"]]}]
    assert said(events, "values")[-1] == {"log": ["x", "edit", "None kept"]}
    assert talk.send("input.respond", **answer)["error"] == "no_such_interrupt"


def test_a_subgraphs_question_is_asked_once_and_new_input_answers_it(talk):
    [asked] = [event for event in talk.run("nested") if event["method"] == "input.requested"]
    assert asked["params"]["data"]["payload"] == {"question": "go on?"}
    assert "yes" in said(talk.run("nested", "yes"), "values", [])[-1]["log"]


def test_several_questions_are_answered_together_or_in_turn(talk):
    def answers(events):
        asked = said(events, "input.requested")
        return [{"interrupt_id": each["interrupt_id"], "response": "ok"} for each in asked]

    both = answers(talk.run("two_questions"))
    assert phases(talk.events_of(talk.send("input.respond", responses=both)))[-1] == "completed"
    first, second = answers(talk.run("two_questions"))
    assert answers(talk.events_of(talk.send("input.respond", **first))) == [second]


def test_an_early_answer_waits_for_the_pause(talk):
    talk.start("slow_pause")
    with talk.listen(["tasks"]) as events:
        tasks = (event["params"]["data"] for event in events)
        [asked] = next(task["interrupts"] for task in tasks if task.get("interrupts"))
    reply = talk.send("input.respond", interrupt_id=asked["id"], response="early")
    assert said(talk.events_of(reply), "values")[-1] == {"log": ["x", "early"]}


@pytest.mark.parametrize("strategy", ["interrupt", "rollback"])
def test_a_run_that_is_stopped_ends_as_interrupted(talk, strategy):
    with talk.listen() as events:
        talk.start("slow", HANG)
        next(event for event in events if event["method"] == "updates")
        talk.start("slow", multitaskStrategy=strategy)
        rest = to_the_end(events) + to_the_end(events)
    assert phases(rest) == ["interrupted", "running", "completed"]
    assert [event["seq"] for event in rest] == sorted({event["seq"] for event in rest})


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


@pytest.mark.parametrize(
    ("method", "params", "error", "words"),
    [
        ("state.get", {}, "unknown_command", "state.get"),
        ("run.start", {}, "invalid_argument", "params.assistant_id"),
        ("run.start", {"assistant_id": "nothing"}, "invalid_argument", "nothing"),
        ("run.start", {"assistant_id": "steps", "colour": 1}, "invalid_argument", "colour"),
        ("input.respond", {"responses": []}, "invalid_argument", "responses"),
        ("input.respond", {"interrupt_id": "x"}, "invalid_argument", "no thread"),
    ],
)
def test_a_command_that_cannot_be_carried_out_says_why(talk, method, params, error, words):
    reply = talk.send(method, **params)
    assert (reply["type"], reply["id"], reply["error"]) == ("error", 7, error)
    assert words in reply["message"]
    assert talk.http.get(talk.path).status_code == 404


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("commands", {"method": "run.start"}, "id"),
        ("stream/events", {}, "channels"),
        ("stream/events", {"channels": ["debug"]}, "channels"),
        ("stream/events", {"channels": ["values"], "since": -1}, "since"),
    ],
)
def test_a_malformed_request_is_400(talk, route, body, words):
    response = talk.http.post(f"{talk.path}/{route}", json=body)
    assert response.status_code == 400
    assert words in response.json()["detail"]
