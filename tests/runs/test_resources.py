"""Threads, states, assistants, crons and the store."""

import asyncio
from datetime import UTC, datetime

import pytest

from stepwell.runs.errors import Conflict, Invalid, NotFound
from stepwell.runs.records import Page, RunSpec
from stepwell.runs.to_json import jsonable
from tests.runs.steps import finish, ledger, log, row_counts, say, started, until, work


async def found(engine, page=None, **filters):
    page = page or Page(sort_by="thread_id", sort_order="asc")
    return "".join(
        thread["thread_id"] for thread in await engine.threads.search("", page, **filters)
    )


async def test_threads_are_found_by_metadata_values_status_and_id(engine):
    await engine.threads.create("", "a", metadata={"n": 1, "tags": ["x", "y"]})
    await engine.threads.create("", "b", metadata={"n": True, "deep": {"k": 1, "j": 2}})
    await engine.threads.create("", "c", metadata={"n": 2})
    await engine.threads.update("", "c", metadata={"n": 1.0, "more": None})
    await finish(engine, "b", work("ask"))
    assert await found(engine, metadata={"n": 1}) == "ac"
    assert await found(engine, metadata={"n": 2}) == ""
    assert await found(engine, metadata={"n": 1, "tags": ["y"]}) == "a"
    assert await found(engine, metadata={"deep": {"k": 1}}) == "b"
    assert await found(engine, values={"calls": ["ask"]}, status="interrupted") == "b"
    assert await found(engine, ids=["c", "a", "z"]) == "ac"
    assert await found(engine, Page(limit=2, offset=1)) == "ba"
    assert await found(engine, Page(sort_by="updated_at")) == "bca"
    assert await engine.threads.count("", metadata={"more": None}) == 1
    assert await engine.threads.count("", metadata={"tags": []}) == 1
    with pytest.raises(Invalid):
        await found(engine, Page(sort_by="id; DROP TABLE threads"))
    with pytest.raises(Conflict):
        await engine.threads.create("", "a")
    assert (await engine.threads.create("", "a", if_exists="do_nothing"))["metadata"]["n"] == 1


async def test_a_label_that_many_threads_share_is_searched_in_order(open_engine):
    async with open_engine() as engine:
        await asyncio.gather(
            *(engine.threads.create("", f"{n:04}", metadata={"all": n > 0}) for n in range(1100))
        )
        page = Page(2, 1, "thread_id", "asc")
        assert await found(engine, page, metadata={"all": True}) == "00020003"
        assert await engine.threads.count("", metadata={"all": True}) == 1099


async def test_history_pages_filters_and_forks(engine):
    await finish(engine, "t", work("a", metadata={"round": 1}))
    await finish(engine, "t", work("b"))
    history = await engine.states.history("", "t", limit=100)
    assert len(history) == 10
    third = history[2]["checkpoint_id"]
    assert await engine.states.history("", "t", limit=2, before=third) == history[3:5]
    assert await engine.states.history("", "t", metadata={"round": 1}) == history[5:]
    before_close = history[6]["checkpoint"]
    fork = await engine.states.update("", "t", None, as_node="__copy__", checkpoint=before_close)
    assert (await finish(engine, "t", work(checkpoint=fork))).values["log"] == ["a", "closed"]
    assert (await engine.states.get("", "t", history[0]["checkpoint"]))["values"] == history[0][
        "values"
    ]
    with pytest.raises(NotFound):
        await engine.states.update("", "t", {}, checkpoint={"checkpoint_id": "none"})


async def test_edits_apply_in_turn_and_not_to_a_busy_thread(engine):
    steps = [{"updates": [{"values": {"log": ["seed"]}, "as_node": "close"}]}]
    await engine.threads.create("", "t", metadata={"graph_id": "work"}, supersteps=steps)
    await asyncio.gather(
        *(engine.states.update("", "t", {"log": [n]}, as_node="close") for n in range(3))
    )
    assert (await engine.threads.get("", "t"))["values"]["log"] == ["seed", 0, 1, 2]
    with pytest.raises(Invalid, match="nowhere"):
        await engine.states.update("", "t", {}, as_node="nowhere")
    with pytest.raises(Invalid, match="no graph"):
        await engine.threads.create("", "bad", supersteps=steps)
    assert await found(engine) == "t"
    await engine.runs.create("", "t", work("hold"))
    with pytest.raises(Conflict):
        await engine.states.update("", "t", {"log": ["late"]})


async def test_a_paused_subgraph_can_be_read_and_edited(engine):
    await finish(engine, "t", RunSpec("twice", input={}, if_not_exists="create"))
    [task] = (await engine.states.get("", "t", subgraphs=True))["tasks"]
    assert task["state"]["next"] == ["one"]
    [task] = (await engine.states.get("", "t"))["tasks"]
    await engine.states.update(
        "", "t", {"log": ["set"]}, as_node="one", checkpoint=task["checkpoint"]
    )
    inner = await engine.states.get("", "t", task["checkpoint"])
    assert (inner["values"]["log"], inner["next"]) == (["set"], ["two"])


async def test_a_copy_has_the_history_and_a_life_of_its_own(engine):
    await finish(engine, "t", work("ask"))
    copy = (await engine.threads.copy("", "t"))["thread_id"]
    await engine.threads.delete("", "t")
    assert len(await engine.states.history("", copy)) == 3
    await finish(engine, copy, work(command={"resume": 1}))
    assert await log(engine, copy) == ["ask=1", "closed"]


async def test_pruning_keeps_the_latest_state_and_drops_what_only_history_held(engine):
    for turn in range(6):
        first = (await finish(engine, "t", say(f"turn {turn}"))).values["messages"][0]
    await engine.states.update(
        "", "t", {"messages": [{"role": "user", "content": "x", "id": first.id}]}
    )
    state, parts = jsonable(await engine.states.get("", "t")), row_counts()["parts"]
    assert await engine.threads.prune("", ["t", "absent"], "keep_latest") == 1
    assert jsonable(await engine.states.history("", "t")) == [state]
    assert row_counts()["parts"] < parts
    assert len((await finish(engine, "t", say("more"))).values["messages"]) == 28


async def test_threads_expire_when_left_alone_but_not_while_in_use(database, open_engine):
    async with open_engine(worker_timeout_seconds=0.5) as engine:
        await engine.threads.create("", "a")
        await engine.threads.create("", "b", ttl_minutes=0.001)
        await until(lambda: row_counts()["threads"] == 1)
    async with open_engine(
        worker_timeout_seconds=0.5, thread_retention_days=0.2 / 86_400
    ) as engine:
        await engine.runs.create("", "c", work("hold"))
        await engine.threads.create("", "d")
        await until(lambda: row_counts()["threads"] == 1)
        assert await found(engine) == "c"


async def test_an_assistant_has_versions_and_lends_its_settings_to_runs(engine):
    made = await engine.assistants.create("", "looking", context={"a": 1, "b": 1}, name="Mine")
    key = made["assistant_id"]
    await engine.assistants.update("", key, context={"a": 2}, metadata={"m": 1})
    assert [v["version"] for v in await engine.assistants.versions("", key)] == [2, 1]
    await engine.assistants.set_latest("", key, 1)
    spec = RunSpec(key, {}, config={"configurable": {"b": 3}}, if_not_exists="create")
    assert (await finish(engine, "t", spec)).values["log"][0]["context"] == {"a": 1, "b": 3}
    assert (await engine.assistants.update("", key, name="Ours"))["version"] == 3
    assert await engine.assistants.count("", name="our") == 1
    assert await engine.assistants.count("ann", graph_id="looking") == 1
    with pytest.raises(Conflict):
        await engine.assistants.create("", "work", assistant_id=key)
    with pytest.raises(Conflict, match="shared"):
        await engine.assistants.update("", "work", name="Taken")
    with pytest.raises(NotFound):
        await engine.assistants.get("ann", key)
    await engine.assistants.delete("", key, delete_threads=True)
    assert set(row_counts()) == {"items"}


async def test_a_cron_fires_until_it_is_switched_off(engine):
    cron = await engine.crons.create("", None, work("tick"), schedule="* * * * * *")
    await started("tick")
    await engine.crons.update("", cron["cron_id"], {"enabled": False, "input": {"calls": ["tock"]}})
    [changed] = await engine.crons.search("", assistant_id="work", enabled=False)
    assert changed["payload"]["input"] == {"calls": ["tock"]}
    assert await engine.crons.count("ann") == 0
    assert "start tock" not in ledger()
    await engine.crons.delete("", cron["cron_id"])
    with pytest.raises(NotFound):
        await engine.crons.get("", cron["cron_id"])


async def test_a_cron_keeps_its_time_zone_and_its_end(engine):
    cron = await engine.crons.create(
        "", None, work("a"), schedule="0 9 * * *", timezone="Asia/Shanghai"
    )
    assert cron["next_run_date"].endswith("T01:00:00.000000+00:00")
    ended = await engine.crons.update("", cron["cron_id"], {"end_time": datetime.now(UTC)})
    assert ended["next_run_date"] is None
    for wrong in ({"schedule": "often"}, {"schedule": "0 0 31 2 *"}, {"timezone": "../Mars"}):
        with pytest.raises(Invalid):
            await engine.crons.update("", cron["cron_id"], wrong)


async def test_the_store_searches_by_prefix_and_filter_and_expires_items(engine):
    store = engine.store("")
    for namespace, key, size in ((("a", "x"), "1", 1), (("a", "y"), "2", 2), (("ab",), "3", "big")):
        await store.aput(namespace, key, {"size": size, "text": "\x00"})
    await store.aput(("a",), "old", {}, ttl=-1)

    async def keys(prefix, **options):
        return [item.key for item in await store.asearch(prefix, **options)]

    assert await keys(("a",)) == ["2", "1"]
    assert await keys((), filter={"size": {"$gte": 2}}) == ["2"]
    assert await keys((), limit=1, offset=1) == ["2"]
    assert await store.aget(("a",), "old") is None
    assert await store.alist_namespaces(max_depth=1) == [("a",), ("ab",)]
    assert await store.alist_namespaces(prefix=("*", "y")) == [("a", "y")]
    await store.adelete(("ab",), "3")
    assert await store.aget(("ab",), "3") is None
    for wrong in ({"offset": -1}, {"filter": {"size": {"$near": 1}}}):
        with pytest.raises(Invalid):
            await store.asearch((), **wrong)
