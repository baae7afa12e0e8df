import re

import pytest
from langgraph.graph import START, StateGraph
from langgraph_sdk.errors import ConflictError, NotFoundError

from tests.api.conftest import HANG, LOG, say, until


def is_napping(event):
    return event.event == "values" and event.data["log"][-1] == "first"


def hanging_run(client, thread):
    return until(client.runs.stream(thread, "slow", input=HANG), is_napping)[0].data["run_id"]


def test_a_stateless_run_answers_and_leaves_no_thread(client):
    created = []
    values = client.runs.wait(None, "steps", input=LOG, on_run_created=created.append)
    assert values == {"log": ["x", "plain", "second"]}
    assert client.threads.search(ids=[created[0]["thread_id"]]) == []


def test_a_background_run_can_be_joined_listed_and_deleted(client, thread):
    run = client.runs.create(thread, "steps", input=LOG, context={"word": "w"})["run_id"]
    assert client.runs.join(thread, run) == {"log": ["x", "w", "second"]}
    assert client.runs.list(thread, select=["run_id", "status"]) == [
        {"run_id": run, "status": "success"}
    ]
    client.runs.delete(thread, run)
    with pytest.raises(NotFoundError):
        client.runs.get(thread, run)


def test_a_batch_takes_either_sdks_spelling(client):
    runs = client.runs.create_batch(
        [
            {"assistant_id": "steps", "input": LOG, "on_completion": "keep"},
            {"assistant_id": "steps", "assistantId": "steps", "input": LOG, "onCompletion": "keep"},
        ]
    )
    for run in runs:
        values = client.runs.join(run["thread_id"], run["run_id"])
        assert client.threads.get(run["thread_id"])["values"] == values


def test_a_failed_run_reports_its_error_both_ways(client, thread):
    failure = {"error": "ValueError", "message": "it broke"}
    assert client.runs.wait(thread, "failing", input=LOG, raise_error=False) == {
        "__error__": failure
    }
    assert list(client.runs.stream(thread, "failing", input=LOG))[-1][:2] == ("error", failure)


def test_null_input_continues_and_empty_input_starts_over(http, client):
    logs = {}
    for name, given in (("null", None), ("empty", {})):
        thread = client.threads.create()["thread_id"]
        client.runs.wait(thread, "steps", input=LOG, interrupt_before=["second"])
        body = {"assistant_id": "steps", "input": given}
        logs[name] = http.post(f"/threads/{thread}/runs/wait", json=body).json()["log"]
    assert logs == {"null": ["x", "plain", "second"], "empty": ["x", "plain", "plain", "second"]}


@pytest.mark.parametrize("answer", ["yes", False, 0, "", {"a": None}])
def test_an_interrupt_is_resumed_with_exactly_the_answer_given(client, thread, answer):
    [waiting] = client.runs.wait(thread, "asking", input=LOG)["__interrupt__"]
    assert waiting["value"] == {"question": "go on?"}
    values = client.runs.wait(thread, "asking", command={"resume": answer})
    assert values["log"] == ["x", "first", str(answer), "second"]


@pytest.mark.parametrize(
    ("strategy", "log", "statuses"),
    [
        ("enqueue", ["hang", "first", "x", "first", "nap"], ["success", "interrupted"]),
        ("interrupt", ["hang", "first", "x", "first", "nap"], ["success", "interrupted"]),
        ("rollback", ["x", "first", "nap"], ["success"]),
    ],
)
def test_a_second_message_follows_its_strategy(client, thread, strategy, log, statuses):
    first = hanging_run(client, thread)
    with pytest.raises(ConflictError):
        client.runs.create(thread, "slow", input=LOG, multitask_strategy="reject")
    second = client.runs.create(thread, "slow", input=LOG, multitask_strategy=strategy)["run_id"]
    if strategy == "enqueue":
        assert [run["status"] for run in client.runs.list(thread)] == ["pending", "running"]
        client.runs.cancel_many(thread_id=thread, run_ids=[first])
    assert client.runs.join(thread, second) == {"log": log}
    assert [run["status"] for run in client.runs.list(thread)] == statuses


@pytest.mark.parametrize("way", ["wait", "stream"])
def test_leaving_cancels_a_run_that_asked_for_it(http, client, thread, way):
    body = {"assistant_id": "slow", "input": HANG, "on_disconnect": "cancel"}
    with http.stream("POST", f"/threads/{thread}/runs/{way}", json=body) as response:
        run = response.headers["content-location"]
    http.get(f"{run}/join").raise_for_status()
    assert http.get(run).json()["status"] == "interrupted"


def test_rejoining_after_any_event_gives_exactly_the_rest(client, thread):
    modes = ["values", "updates", "messages-tuple"]
    events = list(client.runs.stream(thread, "chat", input=say("hi"), stream_mode=modes))
    run = events[0].data["run_id"]
    for seen, last in enumerate(["-1", *(event.id for event in events)]):
        assert list(client.runs.join_stream(thread, run, last_event_id=last)) == events[seen:]
    lost = next(client.runs.join_stream(thread, run, last_event_id="never-sent"))
    assert lost[:2] == ("gap", {"reason": "unknown_id"})


@pytest.mark.parametrize(
    "query", ["custom&stream_mode=updates", "custom,updates", '["custom", "updates"]']
)
def test_a_join_can_narrow_the_modes_and_keeps_them_on_rejoining(http, client, thread, query):
    modes = ["values", "updates", "custom"]
    run = client.runs.create(thread, "steps", input=LOG, stream_mode=modes)["run_id"]
    response = http.get(f"/threads/{thread}/runs/{run}/stream?stream_mode={query}")
    assert "event: custom" in response.text
    assert "event: updates" in response.text
    assert "event: values" not in response.text
    assert http.get(response.headers["location"]).text == response.text


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("values", "values|inner"),
        ("updates", "updates|inner"),
        ("messages", "messages/partial"),
        ("messages-tuple", "messages|inner"),
        ("tasks", "tasks|inner"),
        ("checkpoints", "checkpoints|inner"),
        ("debug", "debug|inner"),
        ("events", "events"),
        ("tools", "tools|inner"),
        ("lifecycle", "lifecycle|inner"),
    ],
)
def test_each_mode_reaches_into_subgraphs(client, mode, name):
    options = {"input": say("hi"), "stream_mode": mode, "stream_subgraphs": True}
    names = [
        part.event.split(":")[0] for part in client.runs.stream(None, "nested_chat", **options)
    ]
    assert names[0] == "metadata"
    assert name in names
    assert "error" not in names


def test_a_reader_that_stalls_holds_up_no_run_and_misses_nothing(serve):
    async def flood(state, writer):
        for number in range(300):
            writer({"number": number, "padding": "x" * 50_000})

    http = serve(graphs={"flood": StateGraph(dict).add_node(flood).add_edge(START, "flood")})
    body = {"assistant_id": "flood", "input": LOG, "stream_mode": "custom"}
    with http.stream("POST", "/runs/stream", json=body) as stalled:
        assert http.get(f"{stalled.headers['content-location']}/join").json() == LOG
        assert re.findall(rb'"number":(\d+)', stalled.read()) == [b"%d" % n for n in range(300)]


def test_a_command_may_be_spelt_as_langgraph_js_does(client, thread):
    client.runs.wait(thread, "steps", input=LOG)
    goto = [{"lg_name": "Send", "node": "second", "args": LOG}]
    values = client.runs.wait(thread, "steps", command={"lg_name": "Command", "goto": goto})
    assert values["log"] == ["x", "plain", "second", "second"]


def test_quiet_replies_send_heartbeats_and_end_when_the_thread_is_deleted(http, client, thread):
    run = f"/threads/{thread}/runs/{hanging_run(client, thread)}"
    with (
        http.stream("GET", f"{run}/join") as waiting,
        http.stream("GET", f"{run}/stream") as stream,
    ):
        lines, chunks = stream.iter_lines(), waiting.iter_bytes()
        assert ": heartbeat" in lines
        assert next(chunks) == b"\n"
        client.threads.delete(thread)
        assert "event: values" not in list(lines)
        assert b"".join(chunks).strip().startswith(b"{")


def test_a_threads_stream_follows_run_after_run(client, thread):
    runs = [client.runs.create(thread, "steps", input=LOG)["run_id"] for _ in range(2)]
    stream = client.threads.join_stream(
        thread, last_event_id="-", stream_mode=["run_modes", "lifecycle"]
    )
    events = until(stream, lambda event: event.data == {"status": "run_done", "run_id": runs[1]})
    assert [event.event for event in events] == ["metadata", *["values"] * 3, "metadata"] * 2
