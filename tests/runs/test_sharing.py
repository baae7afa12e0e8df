"""Runs are shared among servers by load, and a server's slots and threads among its callers."""

import asyncio
import os
import threading
from collections import Counter

import pytest
from langgraph.graph import START, StateGraph

from stepwell.runs.records import RunSpec
from tests.runs.steps import finish, join, select, status, until

KEYS = {"ann": "a" * 32, "bob": "b" * 32}
HOLD, QUICK = (RunSpec("work", input={"hold": hold}) for hold in (True, False))


def graph_of(node):
    return {"work": StateGraph(dict).add_node("node", node).add_edge(START, "node").compile()}


class Gate:
    """A graph whose runs wait here if their input says so."""

    def __init__(self):
        self.waiting = 0
        self.open = asyncio.Event()
        self.graphs = graph_of(self._pass)

    async def _pass(self, state):
        if state["hold"]:
            self.waiting += 1
            await self.open.wait()
        return state


async def meet(engine):
    """Have the engine look for other servers now, and not at its next round of upkeep."""
    await engine.services.dispatcher.recover()


@pytest.mark.parametrize("at_once", [100, 1])
async def test_two_servers_share_the_runs_that_one_is_given(database, open_engine, at_once):
    """A server that is slow to claim loses its turn, so runs come until it has caught up."""
    gate, runs, busiest = Gate(), [], 0
    async with open_engine(graphs=gate.graphs) as given, open_engine(graphs=gate.graphs):
        while len(runs) < 30 or busiest > 0.75 * len(runs):
            assert len(runs) < 400, f"One server kept {busiest} runs."
            await meet(given)
            runs.extend(await given.runs.create_batch("", [HOLD] * at_once))
            await until(lambda: gate.waiting == len(runs))
            busiest = max(Counter(select("SELECT worker FROM runs")).values())


async def test_a_waiting_run_goes_to_whichever_server_has_room_first(database, open_engine):
    full, freed = Gate(), Gate()
    async with (
        open_engine(graphs=full.graphs, concurrent_runs=1) as first,
        open_engine(graphs=freed.graphs, concurrent_runs=1) as second,
    ):
        await meet(first)
        await first.runs.create_batch("", [HOLD] * 2)
        await until(lambda: full.waiting == freed.waiting == 1)
        run = await first.runs.create("", None, QUICK)
        freed.open.set()
        assert (await join(second, run)).status == "success"


async def test_a_run_comes_back_from_a_server_that_lacks_its_graph(open_engine):
    gate = Gate()
    other = {"other": gate.graphs["work"]}
    async with open_engine(graphs=gate.graphs) as engine, open_engine(graphs=other):
        await meet(engine)
        await engine.runs.create_batch("", [HOLD] * 6)
        await until(lambda: gate.waiting == 6)


async def test_one_keys_waiting_runs_leave_slots_for_another(database, open_engine):
    gate = Gate()
    async with open_engine(graphs=gate.graphs, api_keys=KEYS, concurrent_runs=20) as engine:
        runs = await engine.runs.create_batch("ann", [HOLD] * 100)
        await until(lambda: gate.waiting == 18)
        assert (await finish(engine, None, QUICK, "bob")).status == "success"
        assert (await engine.runs.get("ann", None, runs[18]["run_id"]))["status"] == "pending"


async def test_with_no_keys_the_one_caller_has_every_slot(open_engine):
    gate = Gate()
    async with open_engine(graphs=gate.graphs, concurrent_runs=10) as engine:
        runs = await engine.runs.create_batch("", [HOLD] * 11)
        await until(lambda: gate.waiting == 10)
        assert await status(engine, runs[-1]) == "pending"
        gate.open.set()
        assert (await join(engine, runs[-1])).status == "success"


async def test_one_keys_sleeping_nodes_leave_threads_for_another_and_for_requests(open_engine):
    woken, sleeping = threading.Event(), []

    def sleep(state):
        if state["hold"]:
            sleeping.append(state)
            woken.wait(60)
        return state

    async with open_engine(graphs=graph_of(sleep), api_keys=KEYS) as engine:
        try:
            runs = await engine.runs.create_batch("ann", [HOLD] * 40)
            await until(lambda: len(sleeping) >= min(32, os.cpu_count() + 4))
            async with asyncio.timeout(20):
                assert (await finish(engine, None, QUICK, "bob")).status == "success"
                assert await asyncio.to_thread(len, sleeping) < 40
        finally:
            woken.set()
        assert {(await join(engine, run, "ann")).status for run in runs} == {"success"}
