"""Event streaming: a model's output as messages of blocks."""

from collections import defaultdict

from tests.api.conftest import say
from tests.api.events.client import blocks, said


def play(talk, *chunks):
    return talk.run("player", say("hi"), config={"configurable": {"chunks": chunks}})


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
