"""Real processes die here. Each test runs on both databases unless it is about one."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from stepwell.runs.errors import Conflict, Unavailable
from stepwell.runs.records import RunSpec
from tests.runs.graphs import note
from tests.runs.processes import kill
from tests.runs.steps import (
    events,
    finish,
    join,
    ledger,
    log,
    open_gate,
    select,
    started,
    status,
    stored,
    until,
    work,
)


async def runs_of(engine, thread_id):
    return (await engine.runs.list("", thread_id))[::-1]


async def test_after_a_kill_runs_resume_in_order_and_no_finished_call_is_repeated(
    database, open_engine, children
):
    child = children.start(("t", work("quick", "hold")), ("t", work("b")), ("t", work("c")))
    await until(lambda: f"up {child.pid}" in ledger())
    async with open_engine("command") as watcher:
        await stored(watcher, "t", "quick")
    kill(child)
    open_gate("hold")
    async with open_engine() as engine:
        runs = await runs_of(engine, "t")
        outcome = await join(engine, runs[-1])
    assert outcome.values["log"] == ["quick", "hold", "closed", "b", "closed", "c", "closed"]
    assert [ledger().count(f"start {name}") for name in ("quick", "hold", "b")] == [1, 2, 1]


async def die_after_batches(engine, thread_id, spec, count):
    run = await engine.runs.create("", thread_id, spec)
    with Path(f"seen-{thread_id}").open("w") as seen:
        async for batch in engine.runs.stream("", thread_id, run["run_id"]):
            seen.writelines(json.dumps([e.id, e.name, json.loads(e.data)]) + "\n" for e in batch)
            if (count := count - 1) == 0:
                break
    os._exit(9)


def outline(stream):
    """What a run's events say, without what differs between runs."""
    return [
        (name, data.get("next") or data.get("name"), "result" in data)
        if name in ("metadata", "tasks", "checkpoints")
        else (name, data)
        for _, name, data in stream
    ]


async def test_whenever_the_process_dies_a_rejoined_stream_has_no_hole_and_no_double(
    database, open_engine, children
):
    spec = work("a", stream_mode=["values", "updates", "tasks", "checkpoints"])
    for count in range(1, 9):
        children.start(str(count), spec, count, script=die_after_batches).join()
    async with open_engine() as engine:
        expected = outline(await events(engine, await engine.runs.create("", "whole", spec)))
        for count in range(1, 9):
            seen = [json.loads(line) for line in Path(f"seen-{count}").read_text().splitlines()]
            [run] = await runs_of(engine, str(count))
            seen += await events(engine, run, after=seen[-1][0])
            assert [int(event[0]) for event in seen] == list(range(1, len(seen) + 1))
            assert outline(seen) == expected


async def test_a_crash_does_not_carry_a_run_past_its_breakpoint(open_engine, children):
    for count in range(1, 5):
        for side, node in (("before", "call"), ("after", "plan")):
            spec = work("a", stream_mode=["values", "updates"], **{f"interrupt_{side}": [node]})
            children.start(f"{side}{count}", spec, count, script=die_after_batches).join()
    async with open_engine() as engine:
        for thread in await engine.threads.search(""):
            await join(engine, *await runs_of(engine, thread["thread_id"]))
        assert await engine.threads.count("", status="interrupted") == 8
    assert ledger() == []


async def test_a_crash_neither_repeats_a_command_nor_gives_its_answer_to_the_next_question(
    database, open_engine, children
):
    async with open_engine() as engine:
        await finish(engine, "t", RunSpec("twice", input={}, if_not_exists="create"))
    child = children.start(
        ("t", RunSpec("twice", command={"resume": "yes", "update": {"log": [0]}}))
    )
    await started("hold")
    kill(child)
    open_gate("hold")
    async with open_engine() as engine:
        outcome = await join(engine, (await runs_of(engine, "t"))[-1])
        assert [asked["value"] for asked in outcome.values["__interrupt__"]] == ["two"]
        outcome = await finish(engine, "t", RunSpec("twice", command={"resume": "no"}))
    assert outcome.values["log"] == [0, "one=yes", "two=no"]


async def test_a_run_that_keeps_killing_the_process_is_failed_and_no_other_is(
    open_engine, children, monkeypatch
):
    monkeypatch.setenv("STEPWELL_MAX_RUN_ATTEMPTS", "3")
    children.start(("bad", work("die")), ("good", work("nap")), ("bad", work("next"))).join()
    children.start().join()
    children.start().join()
    async with open_engine() as engine:
        deadly, following = await runs_of(engine, "bad")
        assert (await join(engine, deadly)).error["error"] == "TooManyAttempts"
        assert (await join(engine, following)).values["log"] == ["next", "closed"]
        assert (await join(engine, *await runs_of(engine, "good"))).status == "success"
    assert ledger().count("start die") == 3


async def test_a_drain_finishes_short_runs_and_hands_on_long_ones(database, open_engine):
    async with open_engine(drain_seconds=1, max_run_attempts=1) as engine:
        long, short = [await engine.runs.create("", n, work(n)) for n in ("hold", "nap")]
        await engine.runs.create("", "nap", work("queued"))
        await started("hold")
        await started("nap")
        waiting = asyncio.create_task(join(engine, long))
        await engine.drain()
        with pytest.raises(Unavailable):
            await waiting
        with pytest.raises(Unavailable):
            await engine.check_ready()
        assert [await status(engine, run) for run in (long, short)] == ["pending", "success"]
    assert "start queued" not in ledger()
    open_gate("hold")
    async with open_engine(max_run_attempts=1) as engine:
        assert (await join(engine, long)).values["log"] == ["hold", "closed"]
        await stored(engine, "nap", "queued")


async def test_a_server_and_a_command_share_a_thread_and_each_runs_its_own(engine, children):
    children.start(("t", work("hold", stream_mode=["updates"])), role="command")
    await started("hold")
    [theirs] = await runs_of(engine, "t")
    ours = await engine.runs.create("", "t", work("b"))
    following = asyncio.create_task(events(engine, theirs))
    open_gate("hold")
    assert [list(data) for _, _, data in await following][1:] == [["plan"], ["call"], ["close"]]
    assert (await join(engine, ours)).values["log"] == ["hold", "closed", "b", "closed"]
    assert ledger().count("start hold") == ledger().count("start b") == 1


async def test_a_server_can_cancel_a_commands_run(engine, children):
    children.start(("t", work("hold")), role="command")
    await started("hold")
    [run] = await runs_of(engine, "t")
    await engine.runs.cancel("", "t", run["run_id"], wait=True)
    assert await status(engine, run) == "interrupted"


async def test_resume_takes_over_from_a_killed_command_and_not_from_a_live_one(
    database, open_engine, children
):
    child = children.start(("t", work("quick", "hold")), role="command")
    await started("hold")
    async with open_engine("command") as engine:
        await stored(engine, "t", "quick")
        with pytest.raises(Conflict, match="another process"):
            await engine.runs.resume("", "t")
        kill(child)
        if database == "postgres":
            query = "SELECT DISTINCT application_name FROM pg_stat_activity"
            await until(lambda: sum(name.startswith("command") for (name,) in select(query)) == 1)
        open_gate("hold")
        outcome = await join(engine, await engine.runs.resume("", "t"))
        assert outcome.values["log"] == ["quick", "hold", "closed"]
        assert await engine.runs.resume("", "t") is None
    assert ledger().count("start quick") == 1


async def test_a_command_resumes_a_dead_servers_run_only_when_asked(open_engine, children):
    child = children.start(("t", work("hold")))
    await started("hold")
    kill(child)
    open_gate("hold")
    async with open_engine("command") as engine:
        await finish(engine, "other", work("a"))
        with pytest.raises(Conflict, match="stepwell resume t"):
            await engine.runs.create("", "t", work("b"))
        assert ledger().count("start hold") == 1
        assert (await join(engine, await engine.runs.resume("", "t"))).status == "success"


async def test_leaving_a_command_stops_its_runs_for_good(database, open_engine):
    async with open_engine("command") as engine:
        runs = [await engine.runs.create("", "t", work(name)) for name in ("hold", "b")]
        await started("hold")
    async with open_engine() as engine:
        assert [await status(engine, run) for run in runs] == ["interrupted"] * 2
        assert (await engine.threads.get("", "t"))["status"] == "idle"


async def fill_the_disk(engine):
    import resource

    await finish(engine, "t", work("a"))
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    run = await engine.runs.create("", "t", work("flood", stream_mode=["custom"]))
    await started("flood")
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, unlimited[1]))
    note((await events(engine, run))[-1][2]["message"])
    note((await join(engine, run)).status)
    try:
        await engine.threads.create("", "no-room")
    except Unavailable:
        note("refused")
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    note((await finish(engine, "t", work("b"))).status)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
async def test_a_full_disk_fails_the_run_clearly_and_corrupts_nothing(open_engine, children):
    children.start(script=fill_the_disk).join()
    message, *rest = ledger()[2:]
    assert "database" in message and "disk" in message
    assert rest == ["error", "refused", "start b", "success"]
    assert select("PRAGMA integrity_check") == [("ok",)]
    async with open_engine() as engine:
        assert await log(engine, "t") == ["a", "closed", "b", "closed"]
        runs = await runs_of(engine, "t")
        assert [run["status"] for run in runs] == ["success", "error", "success"]
        assert (await events(engine, runs[1]))[-1][1] == "error"
