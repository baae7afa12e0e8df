"""Graphs that exit, that cannot be stopped, or that block the event loop."""

import asyncio
import json
import os
import sys
import time
from pathlib import Path
from typing import Annotated, TypedDict

import httpx
import pytest
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph

from stepwell.runs.engine import Engine
from stepwell.runs.records import RunSpec
from stepwell.settings import load_settings
from tests.runs.graphs import Work, note
from tests.runs.processes import needs_signals, place
from tests.runs.steps import finish, join, ledger, open_gate, select, started, until, work
from tests.support.server import ServerProcess


class Abort(BaseException):
    pass


def only(node, schema=Work):
    return StateGraph(schema).add_node("only", node).add_edge(START, "only")


def exiting_graphs(error):
    def leave(*_):
        raise error

    async def leave_async(*_):
        raise error

    async def spawn(state):
        await asyncio.gather(leave_async(), asyncio.sleep(0))

    async def group(state):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(leave_async())

    class Reduced(TypedDict):
        log: Annotated[list, lambda old, new: leave() if new else old]

    @entrypoint()
    async def functional(_):
        await task(leave_async)()

    return {
        "def": only(leave),
        "async": only(leave_async),
        "parallel": only(leave_async).add_node("b", lambda state: {}).add_edge(START, "b"),
        "subgraph": only(only(leave).compile()),
        "spawned": only(spawn),
        "group": only(group),
        "functional": functional,
        "factory": lambda: leave(),
        "reducer": only(lambda state: {"log": [1]}, Reduced),
        "router": only(lambda state: {}).add_conditional_edges("only", leave),
    }


def run_exiting_graphs(error):
    async def run():
        graphs = exiting_graphs(error)
        async with Engine(load_settings(), graphs | {"fine": only(lambda state: {})}) as engine:
            for name in [*graphs, "fine"]:
                outcome = await finish(engine, name, RunSpec(name, {}, if_not_exists="create"))
                note(f"{name} {outcome.status} {(outcome.error or {}).get('error')}")

    asyncio.run(run())


@pytest.mark.parametrize("error", [SystemExit(2), SystemExit(0), KeyboardInterrupt(), Abort()])
def test_whatever_a_graph_raises_fails_its_run_only(children, error):
    children.call(run_exiting_graphs, error).join()
    names = {name: type(error).__name__ for name in exiting_graphs(error)}
    names["group"] = "ExceptionGroup"
    assert ledger() == [*(f"{n} error {kind}" for n, kind in names.items()), "fine success None"]


PROJECT = """
import asyncio, pathlib, sys, time
from typing import TypedDict
from langgraph.graph import START, StateGraph

class State(TypedDict):
    paid: bool
    sent: bool

async def leave(state):
    asyncio.get_running_loop().call_soon(sys.exit, 3)
    await asyncio.sleep(0)
    sys.exit(2)

def pay(state):
    with open("ledger", "a") as ledger:
        ledger.write("start pay\\n")
    while not pathlib.Path("gate").exists():
        time.sleep(0.01)
    return {"paid": True}

leaving = StateGraph(State).add_node(leave).add_edge(START, "leave")
paying = StateGraph(State).add_node(pay).add_node("send", lambda state: {"sent": True})
paying.add_edge(START, "pay").add_conditional_edges("pay", lambda state: "send")
"""


@needs_signals
async def test_a_server_outlives_an_exit_and_keeps_what_a_thread_finishes_after_sigterm(
    open_engine,
):
    Path("project.py").write_text(PROJECT)
    graphs = {name: f"./project.py:{name}" for name in ("leaving", "paying")}
    Path("langgraph.json").write_text(json.dumps({"graphs": graphs}))
    env = {"STEPWELL_DRAIN_SECONDS": "0.05"}
    server = ServerProcess(Path.cwd(), "--config", "langgraph.json", env=env)
    with server, httpx.Client(base_url=server.url, timeout=30) as http:
        failed = http.post("/runs/wait", json={"assistant_id": "leaving", "input": {}}).json()
        assert failed["__error__"] == {
            "error": "SystemExit",
            "message": "The graph raised SystemExit(2).",
        }
        run = http.post("/runs", json={"assistant_id": "paying", "input": {}}).json()
        await started("pay")
        server.process.terminate()
        await asyncio.sleep(0.6)
        open_gate("gate")
        assert server.wait() == 0
        server.start()
        joined = http.get(f"/threads/{run['thread_id']}/runs/{run['run_id']}/join")
        assert joined.json() == {"paid": True, "sent": True}
    assert ledger() == ["start pay"]


async def test_a_drain_keeps_the_results_of_busy_threads_and_starts_no_waiting_one(open_engine):
    def charge(name):
        def node(state):
            note(f"start {name}")
            while not Path("gate").exists():
                time.sleep(0.01)
            return {"log": [name]}

        return node

    # More than the 32 threads that there can be.
    names = [str(number) for number in range(40)]
    graph = StateGraph(Work)
    for name in names:
        graph.add_node(name, charge(name)).add_edge(START, name).add_edge(name, END)
    async with open_engine(graphs={"work": graph}) as engine:
        run = await engine.runs.create("", "t", work("a"))
        await until(ledger)
        asyncio.get_running_loop().call_later(0.3, open_gate, "gate")
    assert len(ledger()) < len(names)
    async with open_engine(graphs={"work": graph}) as engine:
        assert sorted((await join(engine, run)).values["log"]) == sorted(names)
    assert sorted(ledger()) == sorted(f"start {name}" for name in names)


async def block(state):
    note("start block")
    while state["calls"] == ["block"] and not Path("gate").exists():
        time.sleep(0.01)
    return {"log": [os.getpid()]}


def blocking_worker():
    async def run():
        async with Engine(load_settings(), {"work": only(block)}) as engine:
            await place(engine)

    asyncio.run(run())


@pytest.mark.skipif(sys.platform == "win32", reason="needs PostgreSQL")
async def test_a_worker_whose_loop_is_blocked_keeps_its_run(on_postgres, open_engine, children):
    blocked = children.call(blocking_worker)
    await until(lambda: f"up {blocked.pid}" in ledger())
    async with open_engine("gateway", {"work": only(block)}) as gateway:
        run = await gateway.runs.create("", "t", work("block"))
        await started("block")
        await asyncio.sleep(2 * load_settings().worker_timeout_seconds)
        # A worker that starts has Procrastinate forget those that it has not heard from.
        [(silent,)] = select("SELECT id FROM procrastinate_workers")
        other = children.call(blocking_worker)
        await until(lambda: not select(f"SELECT 1 FROM procrastinate_workers WHERE id = {silent}"))
        await asyncio.sleep(0.7)
        other.kill()
        open_gate("gate")
        assert (await join(gateway, run)).values["log"] == [blocked.pid]
        assert ledger().count("start block") == 1
        assert (await finish(gateway, "u", work("more"))).values["log"] == [blocked.pid]


@pytest.mark.skipif(sys.platform == "win32", reason="needs PostgreSQL")
async def test_a_result_is_kept_though_the_loop_blocks_in_the_middle_of_its_commit(
    on_postgres, open_engine
):
    idle = "SELECT pid FROM pg_stat_activity WHERE state = 'idle in transaction'"

    async def stall(state):
        note("start stall")
        while not select(idle):
            get_stream_writer()("keeps the journal busy")
            await asyncio.sleep(0)
        # PostgreSQL ends the session, to free its locks.
        while select(idle):
            time.sleep(0.05)
        return {"log": ["done"]}

    async with open_engine(graphs={"work": only(stall)}) as engine:
        outcome = await finish(engine, "t", work("a", stream_mode=["custom"]))
    assert (outcome.values["log"], ledger()) == (["done"], ["start stall"])
