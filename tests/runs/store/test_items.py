"""What a store item may hold, and how long items and threads live."""

import asyncio
import enum
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, SecretStr

from stepwell.runs.errors import Invalid
from stepwell.runs.records import RunSpec
from tests.runs.graphs import Work
from tests.runs.steps import finish, join, open_gate, row_counts, say, select, started, until, work

NOTES = ("notes",)
MOMENT = 0.001


class Colour(enum.StrEnum):
    RED = "red"


class Login(BaseModel):
    password: SecretStr


async def test_a_value_that_json_cannot_hold_comes_back_as_it_went_in(engine):
    store = engine.store("")
    held = [SecretStr("hunter2"), Login(password="x"), datetime.now(UTC), Decimal("1.10"), b"\xff"]
    held += [uuid.uuid4(), Colour.RED, {1: 2}, {3}, (4,), float("inf"), 10**30, 1.0]
    for value in held:
        await store.aput(NOTES, "k", {"value": value, "kind": "a"})
        [found] = await store.asearch(NOTES, filter={"kind": "a"})
        for item in (found, await store.aget(NOTES, "k")):
            assert (item.value["value"], type(item.value["value"])) == (value, type(value))
    assert select("SELECT exact FROM items") == [(None,)]


async def test_a_value_that_is_not_data_is_refused_and_the_old_one_stays(engine):
    store, loop = engine.store(""), []
    loop.append(loop)
    await store.aput(NOTES, "k", {"n": 1})
    for value in (object(), print, ValueError("x"), loop, {"in": [asyncio.Lock()]}):
        with pytest.raises(Invalid, match="cannot be stored"):
            await store.aput(NOTES, "k", {"value": value})
    assert (await store.aget(NOTES, "k")).value == {"n": 1}


async def test_items_get_the_default_ttl_unless_they_name_their_own(database, configured):
    async with configured(store={"ttl": {"default_ttl": MOMENT}}) as engine:
        store = engine.store("")
        await store.aput(NOTES, "own", {}, ttl=9)
        await store.aput(NOTES, "for ever", {}, ttl=None)
        await store.aput(NOTES, "default", {})
        await until(lambda: row_counts()["items"] == 2)
        assert {item.key for item in await store.asearch(NOTES)} == {"own", "for ever"}


@pytest.mark.parametrize("refreshes", [True, False])
async def test_reading_prolongs_an_items_life_as_the_config_says(configured, refreshes):
    ttl = {"default_ttl": 9, "refresh_on_read": refreshes, "sweep_interval_minutes": 60}
    async with configured(store={"ttl": ttl}) as engine:
        store = engine.store("")
        await store.aput(NOTES, "k", {})
        for asked in (None, True, False):
            for read in (
                store.aget(NOTES, "k", refresh_ttl=asked),
                store.asearch(NOTES, refresh_ttl=asked),
            ):
                before = select("SELECT expires_at FROM items")
                await read
                is_later = select("SELECT expires_at FROM items") > before
                assert is_later == (refreshes if asked is None else asked)


def thread_ids():
    return {thread_id for (thread_id,) in select("SELECT thread_id FROM threads")}


async def test_new_threads_expire_by_default_but_never_during_a_run(database, configured):
    async with configured() as engine:
        await engine.threads.create("", "older")
    async with configured(checkpointer={"ttl": {"default_ttl": MOMENT}}) as engine:
        await engine.threads.create("", "own", ttl_minutes=9)
        await engine.runs.create("", "busy", work("hold"))
        await started("hold")
        await engine.threads.create("", "idle")
        await until(lambda: thread_ids() == {"older", "own", "busy"})
        open_gate("hold")
        await until(lambda: thread_ids() == {"older", "own"})


KEEP_LATEST = {"ttl": {"default_ttl": MOMENT, "strategy": "keep_latest", "sweep_limit": 10}}


async def pruned(thread_id="t"):
    query = f"SELECT expires_at, status = 'busy' FROM threads WHERE thread_id = '{thread_id}'"
    await until(lambda: select(query) == [(None, False)])


async def test_keep_latest_cuts_the_history_after_each_pause(database, configured):
    async with configured(checkpointer=KEEP_LATEST) as engine:
        for turn in (1, 2):
            await finish(engine, "t", say("hello"))
            await pruned()
            assert row_counts()["checkpoints"] == 1
            assert len((await engine.states.get("", "t"))["values"]["messages"]) == 4 * turn


async def test_keep_latest_leaves_a_running_thread_alone(database, configured):
    async with configured(checkpointer=KEEP_LATEST) as engine:
        run = await engine.runs.create("", "busy", work("hold"))
        await started("hold")
        before = row_counts()["checkpoints"]
        await engine.threads.create("", "t")
        await pruned()
        assert row_counts()["checkpoints"] == before > 1
        open_gate("hold")
        assert (await join(engine, run)).values["log"] == ["hold", "closed"]


async def test_keep_latest_keeps_questions_answerable(database, configured):
    open_gate("hold")
    async with configured(checkpointer=KEEP_LATEST) as engine:
        spec = RunSpec("twice", input={"log": []}, if_not_exists="create")
        for answer in ("a", "b"):
            await finish(engine, "t", spec)
            await pruned()
            spec = RunSpec("twice", command={"resume": answer})
        assert (await finish(engine, "t", spec)).values["log"] == ["one=a", "two=b"]


def ask(state):
    return {"log": [interrupt("sure?")]}


async def test_keep_latest_keeps_a_question_that_an_edit_followed(configured):
    graph = StateGraph(Work).add_sequence([("plan", lambda state: {}), ("ask", ask)])
    async with configured({"g": graph.add_edge(START, "plan")}, checkpointer=KEEP_LATEST) as engine:
        await finish(engine, "t", RunSpec("g", input={"log": []}, if_not_exists="create"))
        await engine.states.update("", "t", {"log": ["edited"]}, as_node="plan")
        await pruned()
        outcome = await finish(engine, "t", RunSpec("g", command={"resume": "yes"}))
        assert outcome.values["log"] == ["edited", "yes"]


async def test_a_thread_may_ask_for_keep_latest_itself(configured):
    async with configured() as engine:
        await finish(engine, "t", say("hello"))
        await engine.threads.update("", "t", ttl_minutes=MOMENT, ttl_strategy="keep_latest")
        await pruned()
        assert row_counts()["checkpoints"] == 1
