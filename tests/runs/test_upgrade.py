"""What Stepwell 0.1.0 really wrote is opened and carried on. `format_1/make.py` made the data."""

import gzip
from contextlib import aclosing
from pathlib import Path

import pytest

from stepwell.runs.catalog import load_graphs
from stepwell.runs.engine import Engine
from stepwell.runs.errors import Conflict, NotFound
from stepwell.runs.records import Page, RunSpec
from stepwell.settings import load_settings
from tests.runs.format_1 import shop
from tests.runs.graphs import GRAPHS
from tests.runs.steps import finish, join, ledger, open_gate, select, until
from tests.support.postgres import query

DATA = Path(shop.__file__).parent
RECEIPT = "茶 9.00 06 Feb {'paid'}"
SHOP = {"shop": shop.graph}


def restore_sqlite():
    home = load_settings().home
    home.mkdir()
    (home / "stepwell.db").write_bytes(gzip.decompress((DATA / "stepwell.db.gz").read_bytes()))


@pytest.fixture(params=["sqlite", "postgres"])
def format_1(request, monkeypatch):
    open_gate("gate")
    if request.param == "sqlite":
        restore_sqlite()
        return request.param
    url = request.getfixturevalue("postgres").new_database()
    from procrastinate.schema import SchemaManager

    query(url, f"CREATE SCHEMA stepwell; {SchemaManager.get_schema()}")
    query(url, gzip.decompress((DATA / "postgres.sql.gz").read_bytes()).decode())
    monkeypatch.setenv("STEPWELL_DATABASE_URL", url)
    monkeypatch.setenv("STEPWELL_WORKER_TIMEOUT_SECONDS", "1.5")
    return request.param


def project(name, graphs, role="server"):
    return Engine(load_settings(project=name, drain_seconds=0.01), graphs, role)


async def thread_ids(engine):
    return {thread["thread_id"] for thread in await engine.threads.search("", Page(100))}


async def receipts(engine, thread_id):
    runs = await engine.runs.list("", thread_id)
    return [(await join(engine, run)).values["receipt"] for run in runs]


async def check_that_all_goes_on(model, left_a_job):
    notes = Path("workspace/notes.txt")
    notes.parent.mkdir()
    notes.write_text("old")
    model.script = ["Done."]
    settings = load_settings(drain_seconds=0.01)
    async with Engine(settings, load_graphs(settings) | SHOP) as engine:
        assert await receipts(engine, "killed") == [f"sent {RECEIPT}"] * 2
        assert "charge gate" not in ledger()
        for thread_id in ["later", "waiting"] if left_a_job else ["later"]:
            assert await receipts(engine, thread_id) == [f"sent {RECEIPT}"]
        await until(lambda: {"charge tick", "charge tock"} <= set(ledger()))

        assert (await engine.threads.get("", "approval"))["status"] == "interrupted"
        outcome = await finish(engine, "approval", RunSpec("agent", command={"resume": "approve"}))
        assert (outcome.values["answer"], notes.read_text()) == ("Done.", "new")
        outcome = await finish(engine, "paused", RunSpec("shop", command={"resume": "yes"}), "ann")
        assert outcome.values["receipt"] == f"yes {RECEIPT}"

        assert await engine.threads.count("", metadata={"topic": "tea"}) == 1
        assert await engine.threads.count("", values={"receipt": f"sent {RECEIPT}"}) >= 2
        assert await engine.assistants.count("", name="econ") == 1
        assert await engine.crons.count("") == 2
        assert (await engine.store("").aget(("notes",), "a")).value == {"n": 1}
        versions = await engine.assistants.versions("", "mine")
        assert [version["name"] for version in versions] == ["Second", "Untitled"]
    assert select("SELECT max(version) FROM migrations") == [(2,)]


async def test_everything_goes_on_after_the_upgrade(format_1, model):
    await check_that_all_goes_on(model, left_a_job=format_1 == "postgres")


async def test_a_thread_stream_is_rejoined_with_an_id_from_before_the_upgrade(format_1):
    async with project("shop", SHOP, "command") as engine:
        await finish(engine, "paused", RunSpec("shop", command={"resume": "yes"}), "ann")
        async with aclosing(
            engine.thread_streams.follow("ann", "paused", after="1-done")
        ) as stream:
            first = (await anext(stream))[0]
    assert (first.id, first.name) == ("2-1", "metadata")


async def test_a_file_of_format_1_is_copied_to_postgresql(postgres, model, monkeypatch):
    from stepwell.runs.transfer import copy_to_postgres

    restore_sqlite()
    open_gate("gate")
    monkeypatch.setenv("STEPWELL_DATABASE_URL", postgres.new_database())
    await copy_to_postgres(load_settings())
    await check_that_all_goes_on(model, left_a_job=False)


async def test_old_data_waits_for_the_project_that_has_its_graph(format_1):
    async with project("other", GRAPHS) as other:
        assert await thread_ids(other) == {"empty"}
        assert await other.crons.count("") == await other.assistants.count("", name="Second") == 0
        await other.threads.create("", "approval")
        async with project("shop", SHOP) as engine:
            assert await receipts(engine, "killed") == [f"sent {RECEIPT}"] * 2
            assert await engine.crons.count("") == 2
            assert "approval" not in await thread_ids(engine)
    async with project("home", None) as engine:
        assert (await engine.threads.get("", "approval"))["status"] == "interrupted"


async def test_a_namesake_of_the_graph_does_not_take_its_killed_run(format_1):
    async with project("other", {"shop": GRAPHS["work"]}), project("shop", SHOP) as engine:
        assert await receipts(engine, "killed") == [f"sent {RECEIPT}"] * 2


async def test_old_data_is_shared_until_a_project_changes_it(format_1):
    async with project("a", SHOP, "command") as a, project("b", SHOP, "command") as b:
        for engine in (a, b):
            assert (await engine.threads.get("ann", "paused"))["status"] == "interrupted"
            with pytest.raises(Conflict):
                await engine.threads.create("ann", "paused")
            with pytest.raises(Conflict):
                await engine.assistants.create("", "shop", assistant_id="mine")
        await finish(b, "paused", RunSpec("shop", command={"resume": "yes"}), "ann")
        await b.assistants.update("", "mine", name="Third")
        await b.store("").aput(("notes",), "a", {"n": 3})
        assert (await join(b, await b.runs.resume("", "killed"))).status == "success"

        assert len(await b.runs.list("ann", "paused")) == 2
        assert len(await b.assistants.versions("", "mine")) == 3
        assert [item.value["n"] for item in await b.store("").asearch(("notes",))] == [3, 2]
        assert [item.value["n"] for item in await a.store("").asearch(("notes",))] == [2]
        assert "killed" not in await thread_ids(a)
        for look in (a.threads.get("ann", "paused"), a.assistants.get("", "mine")):
            with pytest.raises(NotFound):
                await look
