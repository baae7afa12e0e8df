"""A value that a reducer or a schema refuses fails its run, and costs no finished work."""

import sys
import threading
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from stepwell.runs.records import RunSpec
from tests.runs.graphs import note
from tests.runs.steps import finish, ledger, open_gate


def add_good(old, new):
    if "bad" in new and not Path("mended").exists():
        raise ValueError("that is bad")
    if "exit" in new:
        sys.exit(2)
    if "lock" in new:
        return [*old, threading.Lock()]
    return old + new


class Logged(TypedDict):
    name: str
    log: Annotated[list[str], add_good]


def step(name, update):
    def node(state):
        note(name)
        return update(state)

    return node


def fork():
    graph = StateGraph(Logged)
    graph.add_node("charge", step("charge", lambda state: {"log": ["charged"]}))
    graph.add_node("a", step("a", lambda state: {"log": [state["name"]]}))
    graph.add_node("b", step("b", lambda state: {"log": ["b"]}))
    return graph.add_edge(START, "charge").add_edge("charge", "a").add_edge("charge", "b")


class Order(BaseModel):
    price: str = "1"
    total: int = 0
    paid: int = 0


def shop():
    charge = step("charge", lambda order: {"total": order.price, "paid": order.paid + 1})
    nodes = [("charge", charge), ("ship", step("ship", lambda order: {}))]
    return StateGraph(Order).add_sequence(nodes).add_edge(START, "charge")


@pytest.fixture
async def engine(database, open_engine):
    async with open_engine(graphs={"fork": fork(), "shop": shop()}) as engine:
        yield engine


def start(graph, **values):
    return RunSpec(graph, input=values, if_not_exists="create")


async def values(engine):
    assert await engine.states.history("", "t", limit=100)
    return (await engine.states.get("", "t"))["values"]


async def test_a_refused_result_and_its_neighbours_are_kept_and_not_made_again(engine):
    for spec in (start("fork", name="bad"), RunSpec("fork")):
        assert (await finish(engine, "t", spec)).error["message"] == "that is bad"
        assert (await values(engine))["log"] == ["charged", "b"]
    open_gate("mended")
    assert (await finish(engine, "t", RunSpec("fork"))).values["log"] == ["charged", "bad", "b"]
    assert sorted(ledger()) == ["a", "b", "charge"]


@pytest.mark.parametrize("name", ["bad", "exit", "lock"])
async def test_new_input_goes_on_from_the_results_that_were_taken(engine, name):
    assert (await finish(engine, "t", start("fork", name=name))).status == "error"
    outcome = await finish(engine, "t", start("fork", name="a"))
    assert outcome.values["log"] == ["charged", "b", "charged", "a", "b"]


@pytest.mark.parametrize("cure", ["edit", "new input"])
async def test_a_value_that_the_next_node_refuses_is_kept_and_can_be_mended(engine, cure):
    assert (await finish(engine, "t", start("shop", price="lots"))).status == "error"
    assert await values(engine) == {"price": "lots", "total": "lots", "paid": 1}
    if cure == "edit":
        await engine.states.update("", "t", {"total": 5})
        assert (await finish(engine, "t", RunSpec("shop"))).values["paid"] == 1
    else:
        assert (await finish(engine, "t", start("shop", price="5", total=0))).values["paid"] == 2
    assert ledger()[-1] == "ship"


@pytest.mark.parametrize("name", ["router", "bad"])
async def test_a_run_whose_router_failed_does_not_end_there_as_a_success(open_engine, name):
    def route(state):
        Path("mended").read_text()
        return "ship"

    graph = StateGraph(Logged).add_node("a", lambda state: {"log": [name]})
    graph.add_node("ship", lambda state: {"log": ["shipped"]})
    graph.add_edge(START, "a").add_conditional_edges("a", route)
    async with open_engine(graphs={"g": graph}) as engine:
        for spec in (start("g", log=[]), RunSpec("g")):
            assert (await finish(engine, "t", spec)).status == "error"
            assert (await values(engine))["log"] == ([] if name == "bad" else [name])
        open_gate("mended")
        assert (await finish(engine, "t", RunSpec("g"))).values["log"] == [name, "shipped"]


async def test_input_that_the_schema_refuses_leaves_the_thread_as_it_was(engine):
    before = (await finish(engine, "t", start("shop", price="2"))).values
    assert (await finish(engine, "t", start("shop", paid="no"))).status == "error"
    assert await values(engine) == before
    assert (await finish(engine, "t", start("shop", price="3"))).values["paid"] == 2


async def test_a_pause_whose_state_cannot_be_read_is_a_failure_and_keeps_its_work(open_engine):
    def ask(state):
        Path("mended").unlink()
        interrupt("sure?")

    def add_while_mended(old, new):
        return add_good(old, ["bad"]) and old + new

    class Fragile(TypedDict):
        log: Annotated[list[str], add_while_mended]

    graph = StateGraph(Fragile).add_node("charge", step("charge", lambda _: {"log": ["paid"]}))
    graph.add_node("other", lambda _: {"log": ["other"]}).add_node(ask)
    graph.add_edge(START, "charge").add_edge("charge", "ask").add_edge("charge", "other")
    open_gate("mended")
    async with open_engine(graphs={"g": graph}) as engine:
        assert (await finish(engine, "t", start("g", log=[]))).status == "error"
        assert (await values(engine))["log"] == ["paid"]
