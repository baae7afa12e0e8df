import asyncio
import json
import tracemalloc
from contextlib import aclosing

from stepwell.runs.records import RunSpec
from tests.runs.steps import events, finish, join, open_gate, row_counts, say, until, work

ANSWER = "two and two make four " * 8


async def collect(engine, spec):
    found = {}
    async for name, data in engine.runs.ask("", None, spec):
        kind, _, ns = name.partition("|")
        found.setdefault(f"{kind}|{ns.partition(':')[0]}".rstrip("|"), []).append(data)
    return found


async def test_every_mode_has_its_events(engine):
    modes = ["values", "updates", "messages", "messages-tuple", "tasks", "checkpoints", "debug"]
    found = await collect(engine, say("hi", stream_mode=[*modes, "tools", "events"]))
    assert [len(values["messages"]) for values in found["values"]] == [1, 2, 3, 4]
    assert [list(update) for update in found["updates"]] == [["plan"], ["tools"], ["answer"]]
    chunks = [chunk for chunk, meta in found["messages"] if meta["langgraph_node"] == "answer"]
    assert "".join(chunk["content"] for chunk in chunks) == ANSWER
    assert found["messages/partial"][-1][0]["content"] == ANSWER
    assert [whole[0]["type"] for whole in found["messages/complete"]] == ["ai", "tool"]
    assert (len(found["messages/metadata"]), len(found["tasks"])) == (3, 6)
    assert [state["next"] for state in found["checkpoints"]][1:3] == [["plan"], ["tools"]]
    assert found["debug"][-1]["payload"]["checkpoint"]["checkpoint_id"]
    assert [(tool["event"], tool["name"]) for tool in found["tools"]] == [
        ("on_tool_start", "double"),
        ("on_tool_end", "double"),
    ]
    assert "on_chat_model_stream" in {event["event"] for event in found["events"]}


async def test_a_subgraph_is_streamed_only_when_asked_for(engine):
    modes = ["updates", "messages-tuple", "lifecycle"]
    found = await collect(engine, say("hi", "nested", stream_mode=modes))
    assert set(found) == {"metadata", "updates", "messages", "lifecycle|inner"}
    assert [message["type"] for message, _ in found["messages"]] == ["ai", "tool", "ai"]
    assert [event["event"] for event in found["lifecycle|inner"]] == ["started", "completed"]
    found = await collect(engine, say("hi", "nested", stream_mode=modes, stream_subgraphs=True))
    assert len(found["updates|inner"]) == 3
    assert "".join(chunk["content"] for chunk, _ in found["messages|inner"]) == "4" + ANSWER


async def test_a_reader_can_rejoin_after_any_event(engine):
    run = await engine.runs.create("", "t", work("a", "b", stream_mode=["updates", "custom"]))
    whole = await events(engine, run)
    assert [event[0] for event in whole] == [str(number) for number in range(1, 8)]
    for seen, (last, _, _) in enumerate(whole, 1):
        assert await events(engine, run, after=last) == whole[seen:]
    names = [name for _, name, _ in await events(engine, run, modes=["custom"])]
    assert names == ["metadata", "custom", "custom"]
    for unknown in ("99", "abc", "9" * 5000):
        gap, *rest = await events(engine, run, after=unknown)
        assert (gap, rest) == ((None, "gap", {"reason": "unknown_id"}), whole)


async def test_a_slow_reader_holds_up_no_run_holds_no_memory_and_misses_nothing(engine):
    await finish(engine, None, work("a"))
    tracemalloc.start()
    try:
        run = await engine.runs.create("", "t", work("flood", stream_mode=["custom"]))
        async with aclosing(engine.runs.stream("", "t", run["run_id"])) as stream:
            seen = await anext(stream)
            await join(engine, run)
            held = tracemalloc.get_traced_memory()[0]
            seen += [event async for batch in stream for event in batch]
    finally:
        tracemalloc.stop()
    assert [json.loads(event.data)["number"] for event in seen[1:-1]] == list(range(300))
    assert held < sum(len(event.data) for event in seen) / 2


async def test_expired_events_leave_a_gap_and_stateless_runs_leave_nothing(database, open_engine):
    async with open_engine(event_retention_seconds=0.3, worker_timeout_seconds=0.5) as engine:
        await finish(engine, None, work("a"))
        await until(lambda: row_counts() == {})
        run = await engine.runs.create("", "t", work("a"))
        await join(engine, run)
        await until(lambda: "events" not in row_counts())
        assert await events(engine, run, after="1") == [(None, "gap", {"reason": "expired"})]
        assert (await join(engine, run)).values["log"] == ["a", "closed"]


async def test_a_thread_stream_follows_run_after_run_and_can_be_rejoined(engine):
    async def read(after, runs, modes=("run_modes",)):
        seen = []
        async with aclosing(
            engine.thread_streams.follow("", "t", after=after, modes=modes)
        ) as stream:
            while sum(b"run_done" in event.data for event in seen) < runs:
                seen += await anext(stream)
        return seen

    await engine.runs.create("", "t", work("hold"))
    await engine.runs.create("", "t", work("b"))
    reading = asyncio.create_task(read("-", 2))
    open_gate("hold")
    whole = await reading
    assert [event.name for event in whole] == ["metadata", *["values"] * 3, "metadata"] * 2
    assert await read(whole[2].id, 2) == whole[3:]
    assert await read(whole[4].id, 1) == whole[5:]
    assert [event.name for event in await read("-", 2, ["lifecycle"])] == ["metadata"] * 4


async def test_metrics_count_runs_and_the_queue(engine):
    await finish(engine, "t", work("fail"))
    await engine.runs.create("", "t", RunSpec("work", after_seconds=60))

    async def is_counted():
        return (
            b'stepwell_run_seconds_count{graph="work",status="error"} 1.0' in await engine.metrics()
        )

    await until(is_counted)
    assert b'stepwell_queue_depth{stage="delayed"} 1.0' in await engine.metrics()
