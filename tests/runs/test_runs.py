"""The rules of a run. Like the other contract tests, each runs on both databases."""

import asyncio
from contextlib import aclosing

import pytest

from stepwell.runs.errors import Conflict, Invalid, NotFound, TooMany
from stepwell.runs.records import RunSpec
from tests.runs.graphs import chat
from tests.runs.steps import (
    events,
    finish,
    join,
    ledger,
    log,
    open_gate,
    row_counts,
    say,
    select,
    started,
    status,
    stored,
    work,
)


async def test_a_run_leaves_its_values_on_the_thread_and_its_id_on_each_checkpoint(engine):
    run = await engine.runs.create("", "t", work("a", metadata={"colour": "red"}))
    assert await join(engine, run) == ("success", {"calls": ["a"], "log": ["a", "closed"]}, None)
    assert await join(engine, run) == ("success", {"calls": ["a"], "log": ["a", "closed"]}, None)
    thread = await engine.threads.get("", "t")
    assert (thread["status"], thread["values"]["log"]) == ("idle", ["a", "closed"])
    history = await engine.states.history("", "t")
    marks = {(state["metadata"]["run_id"], state["metadata"]["colour"]) for state in history}
    assert marks == {(run["run_id"], "red")}


async def test_queued_runs_of_a_thread_keep_their_order_while_other_threads_go_on(engine):
    names = ["hold", *"abcde"]
    runs = [await engine.runs.create("", "t", work(name)) for name in names]
    assert (await finish(engine, "other", work("x"))).status == "success"
    assert (await engine.threads.get("", "t"))["status"] == "busy"
    open_gate("hold")
    assert (await join(engine, runs[-1])).values["log"][::2] == names
    assert (await join(engine, runs[1])).values["log"][::2] == ["hold", "a"]


async def test_reject_refuses_a_second_run(engine):
    await engine.runs.create("", "t", work("hold"))
    with pytest.raises(Conflict, match="already has a run"):
        await engine.runs.create("", "t", work("a", multitask_strategy="reject"))
    assert len(await engine.runs.list("", "t")) == 1


@pytest.mark.parametrize("strategy", ["reject", "interrupt", "rollback"])
async def test_a_run_that_is_not_yet_due_is_left_alone(engine, strategy):
    later = await engine.runs.create("", "t", work("tomorrow", after_seconds=86_400))
    assert (await finish(engine, "t", work("a", multitask_strategy=strategy))).status == "success"
    await engine.runs.create("", "t", work("b", after_seconds=1e6, multitask_strategy=strategy))
    assert await status(engine, later) == "pending"


async def test_interrupt_keeps_the_results_of_finished_parallel_calls(engine):
    first = await engine.runs.create("", "t", work("quick", "hold"))
    queued = await engine.runs.create("", "t", work("never"))
    await stored(engine, "t", "quick")
    outcome = await finish(engine, "t", work("next", multitask_strategy="interrupt"))
    assert outcome.values["log"] == ["quick", "next", "closed"]
    assert [await status(engine, run) for run in (first, queued)] == ["interrupted"] * 2


async def test_rollback_deletes_the_run_and_all_that_it_wrote(engine):
    await finish(engine, "t", work("kept"))
    before = row_counts()
    doomed = await engine.runs.create("", "t", work("quick" + "!" * 999, "hold"))
    await stored(engine, "t", "quick" + "!" * 999)
    await engine.runs.cancel("", "t", doomed["run_id"], action="rollback", wait=True)
    assert row_counts() == before
    await engine.runs.create("", "t", work("gone", "hold"))
    await stored(engine, "t", "gone")
    outcome = await finish(engine, "t", work("next", multitask_strategy="rollback"))
    assert outcome.values["log"] == ["kept", "closed", "next", "closed"]


async def test_rolling_back_an_answer_brings_its_question_back(engine):
    asked = (await finish(engine, "t", work("ask", "ask-hold"))).values["__interrupt__"]
    run = await engine.runs.create("", "t", work(command={"resume": {a["id"]: 0 for a in asked}}))
    await stored(engine, "t", "ask=0")
    await engine.runs.cancel("", "t", run["run_id"], action="rollback", wait=True)
    assert (await engine.states.get("", "t"))["interrupts"] == asked
    open_gate("ask-hold")
    outcome = await finish(engine, "t", work(command={"resume": {a["id"]: 1 for a in asked}}))
    assert outcome.values["log"] == ["ask=1", "ask-hold=1", "closed"]


async def test_null_input_continues_a_cancelled_run_and_empty_input_starts_anew(engine):
    run = await engine.runs.create("", "t", work("quick", "hold"))
    await stored(engine, "t", "quick")
    await engine.runs.cancel("", "t", run["run_id"], wait=True, reason="bored")
    assert (await engine.runs.get("", "t", run["run_id"]))["cancel_reason"] == "bored"
    with pytest.raises(NotFound, match="already ended"):
        await engine.runs.cancel("", "t", run["run_id"])
    open_gate("hold")
    assert (await finish(engine, "t", work())).values["log"] == ["quick", "hold", "closed"]
    assert ledger().count("start quick") == 1
    assert len((await finish(engine, "t", RunSpec("work", input={}))).values["log"]) == 6


async def test_each_answer_goes_to_its_own_interrupt(engine):
    outcome = await finish(engine, "t", work("ask-a", "ask-b"))
    thread = await engine.threads.get("", "t")
    assert (outcome.status, thread["status"], len(thread["interrupts"])) == (
        "success",
        "interrupted",
        2,
    )
    ids = {asked["value"]: asked["id"] for asked in outcome.values["__interrupt__"]}
    outcome = await finish(
        engine, "t", work(command={"resume": {ids["ask-b"]: 2, ids["ask-a"]: 1}})
    )
    assert outcome.values["log"] == ["ask-a=1", "ask-b=2", "closed"]
    assert (await engine.threads.get("", "t"))["interrupts"] == {}


async def test_a_breakpoint_pauses_the_thread(engine):
    await finish(engine, "t", work("a", interrupt_before=["close"]))
    assert (await engine.threads.get("", "t"))["status"] == "interrupted"
    outcome = await finish(engine, "t", work(command={"update": {"log": ["edited"]}}))
    assert outcome.values["log"] == ["a", "edited", "closed"]


async def test_an_error_keeps_its_class_and_loses_its_keys(database, open_engine, caplog):
    async with open_engine(model_key="sk-secret-key") as engine:
        assistant = await engine.assistants.create("", "work")
        spec = work("fail-sk-secret-key", stream_mode=["debug", "tasks"])
        run = await engine.runs.create("", "t", spec)
        failure = {"error": "ValueError", "message": "fail-[key] went wrong"}
        assert (await join(engine, run)).error == failure
        seen = await events(engine, run)
        assert seen[-1][1:] == ("error", failure)
        thread, state = await engine.threads.get("", "t"), await engine.states.get("", "t")
        assert (thread["status"], thread["error"]) == ("error", failure)
        assert "fail-[key] went wrong" in state["tasks"][0]["error"]
        assert "key went wrong" not in repr((seen, state))
        spec = RunSpec(assistant["assistant_id"], input={"calls": ["a"]})
        assert (await finish(engine, "t", spec)).status == "success"
        assert (await engine.threads.get("", "t"))["error"] is None
    assert 'graphs.py", line' in caplog.text and "fail-[key] went wrong" in caplog.text
    assert "sk-secret-key" not in repr([vars(record) for record in caplog.records])


async def test_an_unknown_role_never_leaves_a_thread_unreadable(database, open_engine):
    bad = {"messages": [{"role": "wizard", "content": "hi"}]}
    async with open_engine(graphs={"chat": chat, "made": lambda: chat}) as engine:
        await finish(engine, "t", say("first"))
        with pytest.raises(Invalid, match="wizard"):
            await engine.runs.create("", "t", RunSpec("chat", input=bad))
        with pytest.raises(Invalid, match="wizard"):
            await engine.states.update("", "t", bad)
        for spec in (RunSpec("made", input=bad), RunSpec("made", command={"update": bad})):
            assert "wizard" in (await finish(engine, "t", spec)).error["message"]
            assert len((await engine.states.get("", "t"))["values"]["messages"]) == 4
            assert await engine.states.history("", "t", limit=100)
        assert len((await finish(engine, "t", say("second"))).values["messages"]) == 8


async def test_messages_that_overwrite_the_history_become_ordinary_messages(engine):
    await finish(engine, "t", say("first"))
    fresh = {"messages": {"__overwrite__": [{"role": "user", "content": "only"}]}}
    await engine.states.update("", "t", fresh)
    [message] = (await engine.states.get("", "t"))["values"]["messages"]
    assert message.content == "only" and message.id
    assert len((await finish(engine, "t", RunSpec("chat", input=fresh))).values["messages"]) == 4


async def test_nul_and_lone_surrogates_are_stored(engine):
    run = await engine.runs.create("", "t", say("a\x00b\ud800", metadata={"k\x00": "\udfff"}))
    assert (await events(engine, run))[-1][2]["messages"][0]["content"] == "a\x00b\ufffd"
    assert len((await finish(engine, "t", say("again"))).values["messages"]) == 8
    for name in ("a\x00b", "\ud800", "x" * 5000):
        with pytest.raises(Invalid):
            await engine.runs.create("", name, say("hi"))


async def test_a_config_cannot_set_reserved_keys_or_reach_another_thread(engine):
    await finish(engine, "theirs", work("secret"), owner="ann")
    with pytest.raises(Invalid, match="__pregel_checkpointer"):
        config = {"configurable": {"__pregel_checkpointer": None}}
        await engine.runs.create("bob", None, work("a", config=config))
    forged = {"thread_id": "theirs", "run_id": "x", "langgraph_auth_user_id": "ann", "size": 3}
    config = {"configurable": forged, "callbacks": ["x"], "__pregel_read": 1}
    spec = RunSpec("looking", {}, config=config, context={"mood": "calm"}, if_not_exists="create")
    [seen] = (await finish(engine, "mine", spec, owner="bob")).values["log"]
    assert seen["context"] == {"size": 3, "mood": "calm"}
    expected = {"thread_id": "mine", "langgraph_auth_user_id": "bob", "mood": "calm"}
    assert expected.items() <= seen["configurable"].items()
    assert (await engine.store("bob").aget(("notes",), "last")).value == {"by": "bob"}
    assert await engine.store("ann").asearch(()) == []


async def test_owners_see_nothing_of_each_other(engine):
    run = await engine.runs.create("ann", "t", work("hold"))
    for attempt in (
        engine.threads.get("bob", "t"),
        engine.threads.delete("bob", "t"),
        engine.states.get("bob", "t"),
        engine.runs.get("bob", None, run["run_id"]),
        engine.runs.join("bob", None, run["run_id"]),
        engine.runs.cancel("bob", None, run["run_id"]),
        engine.runs.cancel_many("bob", run_ids=[run["run_id"]]),
        anext(engine.runs.stream("bob", None, run["run_id"])),
    ):
        with pytest.raises(NotFound):
            await attempt
    assert await engine.threads.search("bob", metadata={"graph_id": "work"}) == []
    assert (await finish(engine, "t", work("a"), owner="bob")).values["log"] == ["a", "closed"]


async def test_the_queue_has_a_limit_for_each_owner_and_a_batch_is_all_or_none(
    database, open_engine
):
    async with open_engine(max_queued_runs=2, concurrent_runs=1) as engine:
        await engine.runs.create("", None, work("hold"))
        await started("hold")
        await engine.runs.create("", None, work("a"))
        with pytest.raises(TooMany, match="2 runs"):
            await engine.runs.create_batch("", [work("b"), work("c")])
        await engine.runs.create("", None, work("d"))
        other = await engine.runs.create("ann", None, work("e"))
        assert await engine.runs.cancel_many("", status="pending") == 2
        open_gate("hold")
        await join(engine, other, "ann")
        assert ledger() == ["start hold", "start e"]


async def test_a_delayed_run_waits_and_holds_up_no_other(engine):
    await engine.runs.create("", "t", work("much-later", after_seconds=1e30))
    later = await engine.runs.create("", "t", work("later", after_seconds=0.5))
    await engine.runs.create("", "t", work("now"))
    assert (await join(engine, later)).values["log"][::2] == ["now", "later"]


async def test_a_stateless_run_shows_no_thread_unless_it_is_kept(engine):
    assert (await finish(engine, None, work("a"))).values["log"] == ["a", "closed"]
    assert await engine.threads.count("") == 0
    await finish(engine, None, work("a", on_completion="keep"))
    assert await engine.threads.count("") == 1


async def test_deleting_a_thread_stops_its_run_and_deletes_all_its_data(engine):
    await finish(engine, "t", say("hello"))
    await engine.crons.create("", "t", work("a"), schedule="0 0 1 1 *")
    run = await engine.runs.create("", "t", work("hold"))
    await started("hold")
    joining = asyncio.create_task(join(engine, run))
    await engine.runs.get("", "t", run["run_id"])
    await engine.threads.delete("", "t")
    assert (await joining).status == "interrupted"
    open_gate("hold")
    await engine.drain()
    assert row_counts() == {}


async def test_leaving_ask_early_cancels_the_run(engine):
    async with aclosing(engine.runs.ask("", "t", work("hold"))) as stream:
        _, run = await anext(stream)
    assert (await join(engine, run)).status == "interrupted"


async def test_what_cannot_succeed_is_refused_before_anything_is_stored(engine):
    await engine.threads.create("", "t")
    for error, spec in (
        (NotFound, RunSpec("nobody")),
        (NotFound, work("a", checkpoint={"checkpoint_id": "none"})),
        (Invalid, work(command={"goto": "nowhere"})),
        (Invalid, work(command={"goto": [3]})),
        (Invalid, work("a", interrupt_before=["nowhere"])),
        (Invalid, RunSpec("work", input="text")),
        (Invalid, RunSpec("chat", input={"messages": {"__overwrite__": 5}})),
        (Invalid, RunSpec("chat", command={"update": [["messages", [5]]]})),
    ):
        with pytest.raises(error):
            await engine.runs.create("", "t", spec)
    with pytest.raises(NotFound):
        await engine.runs.create("", "absent", work("a", if_not_exists="reject"))
    assert select("SELECT count(*) FROM runs") == [(0,)]
    assert await log(engine, "t") == []
