"""`stepwell database import`, on databases that LangGraph's own savers write."""

import asyncio
import json
import os
import sqlite3
from contextlib import closing
from dataclasses import make_dataclass
from pathlib import Path

import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from stepwell.errors import SettingsError
from stepwell.runs.catalog import read_config
from stepwell.runs.engine import Engine
from stepwell.runs.importing.threads import ImportOptions, import_threads
from stepwell.settings import load_settings
from tests.api.conftest import serve  # noqa: F401
from tests.cli.conftest import stepwell  # noqa: F401
from tests.runs.saved_graphs import Order, Parcel, at, fill, fill_async, order, shop
from tests.runs.steps import select

STATUSES = {"asks": "interrupted", "failed": "error", "idle": "idle", "nested": "interrupted"}
IMPORT = ["database", "import", "--config", "langgraph.json", "--from", "old.db"]
AUTH = """
from langgraph_sdk import Auth

auth = Auth()

@auth.authenticate
async def who(authorization):
    return authorization

@auth.on
async def own(ctx, value):
    return {"owner": ctx.user.identity}
"""


@pytest.fixture(autouse=True)
def project():
    config = {"graphs": {"shop": "tests.runs.saved_graphs:shop"}}
    Path("langgraph.json").write_text(json.dumps(config))


@pytest.fixture
def saver():
    with closing(sqlite3.connect("old.db", check_same_thread=False)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        yield SqliteSaver(connection, serde=JsonPlusSerializer(pickle_fallback=True))


async def bring(engine, source="old.db", **options):
    verdicts = import_threads(engine.services, source, ImportOptions(**options))
    return {verdict.thread_id: verdict.reason or verdict.kind async for verdict in verdicts}


def assert_same(ours, theirs):
    assert ours["checkpoint_id"] == theirs.config["configurable"]["checkpoint_id"]
    parent = theirs.parent_config and theirs.parent_config["configurable"]["checkpoint_id"]
    assert ours["parent_checkpoint_id"] == parent
    assert (ours["values"], tuple(ours["next"])) == (theirs.values, theirs.next)
    assert (ours["metadata"], ours["created_at"]) == (theirs.metadata, theirs.created_at)
    for task, original in zip(ours["tasks"], theirs.tasks, strict=True):
        assert (task["id"], task["result"]) == (original.id, original.result)
        assert task["error"] == original.error
        assert task["interrupts"] == [{"id": i.id, "value": i.value} for i in original.interrupts]


@pytest.mark.parametrize(
    ("kind", "is_async", "database"),
    [
        ("sqlite", False, "sqlite"),
        ("sqlite", True, "postgres"),
        ("postgres", False, "postgres"),
        ("postgres", True, "sqlite"),
    ],
    indirect=["database"],
)
async def test_state_and_history_equal_the_savers_own(kind, is_async, database, request):
    source, plain, awaited = "old.db", SqliteSaver, AsyncSqliteSaver
    if kind == "postgres":
        source = request.getfixturevalue("postgres").new_database()
        plain, awaited = PostgresSaver, AsyncPostgresSaver
    with plain.from_conn_string(source) as saver:
        saver.setup()
        if is_async:
            async with awaited.from_conn_string(source) as other:
                await fill_async(other)
        else:
            fill(saver)
        original = shop.compile(saver)
        async with Engine(load_settings(), {"shop": shop}, "command") as engine:
            assert await bring(engine, source) == dict.fromkeys(STATUSES, "imported")
            for name, status in STATUSES.items():
                saved = list(saver.list(at(name)))
                for ns in {each.config["configurable"]["checkpoint_ns"] for each in saved}:
                    where = {"thread_id": name, "checkpoint_ns": ns}
                    ours = await engine.states.history("", name, limit=99, checkpoint=where)
                    theirs = original.get_state_history({"configurable": where})
                    for pair in zip(ours, theirs, strict=True):
                        assert_same(*pair)
                state, thread = original.get_state(at(name)), await engine.threads.get("", name)
                assert_same(await engine.states.get("", name), state)
                assert (thread["status"], thread["values"]) == (status, state.values)
                times = sorted(each.checkpoint["ts"] for each in saved)
                assert (thread["created_at"], thread["updated_at"]) == (times[0], times[-1])


def test_the_command_leaves_interrupts_to_answer_over_http(saver, stepwell, serve):  # noqa: F811
    fill(saver)
    saver.conn.close()
    before = {file: file.read_bytes() for file in Path().glob("old.db*")}
    assert "4 imported, 0 here already" in stepwell(*IMPORT).out
    http = serve(config=Path("langgraph.json"))

    def answer(thread_id, text):
        body = {"assistant_id": "shop", "command": {"resume": text}}
        return http.post(f"/threads/{thread_id}/runs/wait", json=body).json()

    found = http.post("/threads/search", json={"metadata": {"graph_id": "shop"}}).json()
    assert {thread["thread_id"]: thread["status"] for thread in found} == STATUSES
    [[asked]] = http.get("/threads/nested").json()["interrupts"].values()
    assert asked["value"] == "two"
    assert answer("nested", "second")["extra"] == ["first", "second", "1.50"]
    assert answer("asks", "yes")["done"] == ["ask=yes", "a"]
    more = http.post("/threads/idle/runs/wait", json={"assistant_id": "shop", "input": order("d")})
    assert more.json()["trail"] == ["take", "a", "b", "take", "c", "take", "d"]

    assert "0 imported, 4 here already" in stepwell(*IMPORT).out
    assert http.get("/threads/asks").json()["status"] == "idle"
    assert {file: file.read_bytes() for file in Path().glob("old.db*")} == before


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


async def test_it_says_what_it_passed_over(saver):
    gone = make_dataclass("Gone", ["size"])
    extras = {"pickled": Trap(), "gone": gone(1), "taken": 1, "a/b": 1, "fine": Parcel({"x"})}
    for name, extra in extras.items():
        shop.compile(saver).update_state(at(name), {"extra": extra}, as_node="till")
    other = StateGraph(MessagesState).add_node("talk", lambda _: {}).add_edge(START, "talk")
    other.compile(saver).invoke({"messages": "hi"}, at("other"))
    async with Engine(load_settings(), {"shop": shop}, "command") as engine:
        await engine.threads.create("", "taken", metadata={"mine": True})
        said = await bring(engine)
        causes = {"pickled": "pickle", "gone": "Gone", "taken": "is here", "a/b": "no slash"}
        causes |= {"other": "none of its nodes", "fine": "imported"}
        assert {name: causes[name] in text for name, text in said.items()} == dict.fromkeys(
            causes, True
        )
        assert len(select("SELECT 1 FROM threads")) == 2
        assert (await engine.threads.get("", "taken"))["metadata"] == {"mine": True}
        assert await bring(engine, thread_ids=["gone"], as_data=True) == {"gone": "imported"}
        assert (await engine.threads.get("", "gone"))["values"]["extra"] == {"size": 1}
    assert not Path("sprung").exists()


async def test_a_class_is_found_though_the_old_program_had_it_in_another_module(saver, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Order, "__module__", "__main__")
        shop.compile(saver).invoke(order("a"), at("t"))
    async with Engine(load_settings(), {"shop": shop}, "command") as engine:
        assert await bring(engine) == {"t": "imported"}
        assert type((await engine.threads.get("", "t"))["values"]["order"]) is Order


def import_and_die():
    async def run():
        async with Engine(load_settings(), {"shop": dying}, "command") as engine:
            await bring(engine)

    # The graph is first asked to merge something once the whole history has been written.
    dying = shop.compile()
    dying.channels["done"].operator = lambda *_: os._exit(9)
    asyncio.run(run())


async def test_a_killed_import_shows_no_thread_and_is_made_good(saver, children):
    shop.compile(saver).invoke(order("ask", "a"), at("t"))
    child = children.call(import_and_die)
    child.join()
    assert child.exitcode == 9
    async with Engine(load_settings(), {"shop": shop}, "command") as engine:
        left = select("SELECT 1 FROM checkpoints")
        assert left
        assert await engine.threads.search("") == []
        assert await bring(engine) == {"t": "imported"}
    assert len(select("SELECT 1 FROM checkpoints")) == len(left)


def test_it_asks_for_an_owner_and_names_a_wrong_source(saver, stepwell, monkeypatch):  # noqa: F811
    assert "no such table" in stepwell(*IMPORT).err
    shop.compile(saver).invoke(order("a"), at("t"))
    monkeypatch.setenv("STEPWELL_API_KEYS", "ann:a-long-enough-key-1")
    assert "--owner must name" in stepwell(*IMPORT).err
    assert "1 imported" in stepwell(*IMPORT, "--owner", "ann").out
    assert [tuple(row) for row in select("SELECT owner FROM threads")] == [("ann",)]


async def test_under_auth_the_metadata_gives_the_threads_their_user(saver, serve):  # noqa: F811
    Path("guard.py").write_text(AUTH)
    config = json.loads(Path("langgraph.json").read_text()) | {"auth": {"path": "./guard.py:auth"}}
    Path("langgraph.json").write_text(json.dumps(config))
    shop.compile(saver).invoke(order("a"), at("t"))
    async with Engine(load_settings(), None, "command", config=read_config("langgraph.json")) as e:
        with pytest.raises(SettingsError, match="--metadata"):
            await bring(e)
        assert await bring(e, metadata={"owner": "ann"}) == {"t": "imported"}
    http = serve(config=Path("langgraph.json"))
    for user, count in (("ann", 1), ("bob", 0)):
        found = http.post("/threads/search", json={}, headers={"Authorization": user})
        assert len(found.json()) == count
