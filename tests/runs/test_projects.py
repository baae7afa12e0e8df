"""Two projects in one database have nothing to do with each other."""

import asyncio
import json
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager, chdir
from pathlib import Path
from typing import TypedDict

import httpx
import pytest
from langgraph.graph import START, StateGraph

from stepwell.api import create_app
from stepwell.runs.engine import Engine
from stepwell.runs.errors import NotFound
from stepwell.runs.records import RunSpec
from stepwell.settings import load_settings
from tests.cli.conftest import stepwell  # noqa: F401
from tests.runs.graphs import GRAPHS
from tests.runs.processes import kill
from tests.runs.steps import finish, join, ledger, open_gate, select, started, until, work
from tests.support.server import serving


class Signed(TypedDict):
    by: str


def signing(name, calls=None):
    """Graphs whose `agent` says whose code it is."""

    async def sign(state):
        if calls is not None:
            calls.append((name, state["by"]))
        return {"by": name}

    return {"agent": StateGraph(Signed).add_node(sign).add_edge(START, "sign").compile()}


def request(by="", **options):
    return RunSpec("agent", input={"by": by}, if_not_exists="create", **options)


@asynccontextmanager
async def in_folder(name, graphs, role="server", **settings):
    Path(name).mkdir(exist_ok=True)
    async with AsyncExitStack() as stack:
        with chdir(name):
            engine = Engine(load_settings(drain_seconds=0.01, **settings), graphs, role)
            await stack.enter_async_context(engine)
        yield engine


@pytest.fixture
def project(database):
    """Opens a project: by its folder on the default database, and by its name on PostgreSQL."""

    def make(name, graphs, role="server", **settings):
        named = {"project": name} if database == "postgres" else {}
        return in_folder(name, graphs, role, **named, **settings)

    return make


async def test_runs_and_crons_are_executed_only_by_their_own_project(project):
    calls = []
    async with project("a", signing("a")) as a:
        delayed = await a.runs.create("", "t", request("delayed", after_seconds=0.3))
        await a.crons.create("", None, request("cron"), schedule="* * * * * *")
    async with project("b", signing("b", calls)) as b:
        await b.crons.create("", None, request("own"), schedule="* * * * * *")
        await until(lambda: calls.count(("b", "own")) >= 2)
        async with project("a", signing("a", calls)) as a:
            assert (await join(a, delayed)).values == {"by": "a"}
            await until(lambda: ("a", "cron") in calls)
    assert set(calls) == {("b", "own"), ("a", "delayed"), ("a", "cron")}


async def test_names_and_ids_mean_nothing_in_another_project(project):
    async with project("a", signing("a")) as a, project("b", signing("b"), max_queued_runs=1) as b:
        run = await a.runs.create("", "later", request(after_seconds=3600))
        cron = await a.crons.create("", None, request(), schedule="0 0 1 1 *")
        for name, engine in (("a", a), ("b", b)):
            await engine.threads.create("", "main", metadata={"kind": "note"})
            await finish(engine, "main", request())
            await engine.assistants.create("", "agent", assistant_id="mine", name=name)
            await engine.store("").aput(("notes",), "k", {"by": name})
        await b.store("").aput(("more",), "k", {})
        [thread] = await b.threads.search("", metadata={"kind": "note"})
        assert (thread["values"], await b.threads.count("")) == ({"by": "b"}, 1)
        assert await b.crons.count("") == await b.runs.cancel_many("", status="all") == 0
        assert b'stepwell_queue_depth{stage="delayed"} 0' in await b.metrics()
        for attempt in (
            b.runs.cancel("", None, run["run_id"]),
            b.runs.resume("", "later"),
            b.crons.delete("", cron["cron_id"]),
        ):
            with pytest.raises(NotFound):
                await attempt
        await b.threads.delete("", "main")
        await b.assistants.delete("", "mine")
        await b.store("").adelete(("notes",), "k")

        assert (await a.threads.get("", "main"))["values"] == {"by": "a"}
        assert [version["name"] for version in await a.assistants.versions("", "mine")] == ["a"]
        assert (await a.store("").aget(("notes",), "k")).value == {"by": "a"}
        assert await a.store("").alist_namespaces() == [("notes",)]


async def test_retention_deletes_only_the_projects_own_threads(project):
    async with project("a", {}) as a, project("b", {}) as b:
        await a.threads.create("", "kept")
        await b.threads.create("", "old")
    async with project("b", {}, thread_retention_days=1e-9):
        await until(lambda: ("old",) not in select("SELECT thread_id FROM threads"))
    assert select("SELECT thread_id FROM threads") == [("kept",)]


async def test_a_killed_run_waits_for_its_own_project(children, open_engine):
    child = children.start(("t", work("hold")))
    await started("hold")
    kill(child)
    open_gate("hold")
    async with in_folder("other", GRAPHS) as other:
        await other.rescue()
        await finish(other, "mine", work("nap"))
    assert ledger().count("start hold") == 1
    async with open_engine() as engine:
        [run] = await engine.runs.list("", "t")
        assert (await join(engine, run)).values["log"] == ["hold", "closed"]


async def test_servers_on_postgresql_are_one_project_wherever_they_sit(on_postgres):
    async with in_folder("a", signing("a"), "gateway") as a, in_folder("b", signing("b")):
        assert (await finish(a, "t", request())).values == {"by": "b"}


async def test_a_project_is_its_config_folder_and_workspace_whatever_graphs_it_gains(monkeypatch):
    async def count_after_adding(config, **settings):
        app = create_app(load_settings(**settings), config=config)
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
        async with app.lifespan(), client:
            await client.post("/threads", json={})
            return (await client.post("/threads/count", json={})).json()

    def write(folder, *names):
        Path(folder).mkdir(exist_ok=True)
        graphs = dict.fromkeys(names, "tests.runs.graphs:work")
        Path(folder, "langgraph.json").write_text(json.dumps({"graphs": graphs}))
        return Path(folder, "langgraph.json")

    monkeypatch.setattr(sys, "path", list(sys.path))
    assert await count_after_adding(write("a", "agent")) == 1
    assert await count_after_adding(write("b", "agent")) == 1
    assert await count_after_adding(write("a", "agent"), workspace="elsewhere") == 1
    assert await count_after_adding(write("a", "agent", "more")) == 2


def test_commands_keep_to_their_folder_and_find_it_after_a_move(stepwell, model):  # noqa: F811
    for name in ("a", "b"):
        Path(name).mkdir()
        with chdir(name):
            assert stepwell("ask", "--thread", "main", f"I am in {name}.").code == 0
            assert [row["title"] for row in stepwell("threads", "--json").json] == [
                f"I am in {name}."
            ]
    assert "I am in a." not in json.dumps(model.bodies[-1])
    old = Path("a").resolve()
    with chdir(old.rename("moved")):
        assert str(old) in stepwell("database", "projects").out.splitlines()
        for result in (stepwell("threads"), stepwell("resume", "main")):
            assert "moved or deleted" in result.err and str(old) in result.err
        Path(".env").write_text(f"STEPWELL_PROJECT={old}\n")
        assert [row["title"] for row in stepwell("threads", "--json").json] == ["I am in a."]


async def test_a_copy_makes_the_folders_project_that_of_postgresql(postgres, monkeypatch):
    for name in ("a", "b"):
        async with in_folder(name, signing(name)) as engine:
            await finish(engine, "main", request())
    monkeypatch.setenv("STEPWELL_DATABASE_URL", postgres.new_database())

    async def copy(folder):
        command = [sys.executable, "-m", "stepwell", "database", "copy"]
        options = {"cwd": folder, "capture_output": True, "text": True}
        return await asyncio.to_thread(subprocess.run, command, **options)

    assert "several projects" in (await copy(".")).stderr
    assert "found equal" in (await copy("b")).stdout
    for name, settings in (("b", {}), ("a", {"project": str(Path("a").resolve())})):
        async with in_folder("anywhere", {}, **settings) as engine:
            assert (await engine.threads.get("", "main"))["values"] == {"by": name}


def test_two_configs_in_one_folder_are_two_projects():
    configs = [Path(name) for name in ("langgraph.json", "dev.json")]
    for config in configs:
        config.write_text(json.dumps({"graphs": {"agent": "tests.runs.graphs:work"}}))
    with serving(create_app(config=configs[0])) as a, serving(create_app(config=configs[1])) as b:
        httpx.post(f"{a}/threads", json={"thread_id": "t"}).raise_for_status()
        assert [httpx.get(f"{url}/threads/t").status_code for url in (a, b)] == [200, 404]
