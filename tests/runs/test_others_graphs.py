"""What graphs that were written for `langgraph dev` count on."""

import json
import logging
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypedDict

import pytest
from langgraph.config import get_config, get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from langgraph_sdk.runtime import ServerRuntime
from pydantic import BaseModel

from stepwell.runs.logs import Formatter
from stepwell.runs.records import RunSpec
from stepwell.settings import load_settings
from tests.runs.steps import finish


class State(TypedDict, total=False):
    seen: object


def one_node(node, context=None, **options):
    builder = StateGraph(State, context_schema=context).add_node("work", node)
    return builder.add_edge(START, "work").compile(**options)


def spec(**options):
    return RunSpec("g", **{"input": {}, "if_not_exists": "create"} | options)


async def test_a_command_wins_over_the_input_beside_it(open_engine):
    async with open_engine(graphs={"g": one_node(lambda _: {"seen": interrupt("?")})}) as engine:
        await finish(engine, "t", spec())
        outcome = await finish(engine, "t", spec(input={"seen": "no"}, command={"resume": "yes"}))
    assert outcome.values == {"seen": "yes"}


async def test_a_waiting_run_of_another_graph_leaves_the_state_readable(database, open_engine):
    later = StateGraph(MessagesState).add_node("n", lambda _: {}).add_edge(START, "n")
    async with open_engine(graphs={"g": one_node(lambda _: {"seen": 1}), "later": later}) as engine:
        await finish(engine, "t", spec())
        await engine.runs.create("", "t", RunSpec("later", {}, after_seconds=600))
        assert (await engine.states.get("", "t"))["values"] == {"seen": 1}
        await finish(engine, "t", RunSpec("later", {}, after_seconds=0.01))
        assert await engine.threads.count("", metadata={"graph_id": "later"}) == 1


UNSAVED = one_node(lambda _: {"seen": "inner"}, checkpointer=False)


async def awaiting(state):
    return await UNSAVED.ainvoke(state)


@pytest.mark.parametrize("node", [UNSAVED, awaiting, lambda state: UNSAVED.invoke(state)])
async def test_a_nested_graph_may_do_without_checkpoints(open_engine, node):
    async with open_engine(graphs={"g": one_node(node)}) as engine:
        assert (await finish(engine, "t", spec())).values == {"seen": "inner"}


async def test_a_nested_graph_with_checkpoints_still_saves_each_step_first(open_engine):
    inner = one_node(lambda _: {"seen": get_config()["configurable"]["__pregel_durability"]})
    async with open_engine(graphs={"g": one_node(inner)}) as engine:
        assert (await finish(engine, "t", spec())).values == {"seen": "sync"}


def telling(item):
    seen = [item.value["word"], get_config()["configurable"]["__is_for_execution__"]]
    return one_node(lambda _: {"seen": seen})


def plain_factory():
    return telling(get_store().get(("words",), "k"))


async def async_factory():
    return telling(await get_store().aget(("words",), "k"))


@asynccontextmanager
async def managed_factory():
    yield await async_factory()


@pytest.mark.parametrize("factory", [plain_factory, async_factory, managed_factory])
async def test_a_factory_reaches_the_store_and_the_config(open_engine, factory):
    async with open_engine(graphs={"g": factory}) as engine:
        await engine.store("").aput(("words",), "k", {"word": "hi"})
        assert (await finish(engine, "t", spec())).values == {"seen": ["hi", True]}
        assert (await engine.states.get("", "t"))["values"] == {"seen": ["hi", True]}


@dataclass
class Plain:
    size: int = 1


class Strict(BaseModel, extra="forbid"):
    size: int = 1


def typed_factory(runtime: ServerRuntime[Plain]):
    return one_node(lambda _: {"seen": runtime.execution_runtime.context.size})


def size_of(schema):
    return one_node(lambda _, runtime: {"seen": runtime.context.size}, schema)


@pytest.mark.parametrize("graph", [size_of(Plain), size_of(Strict), typed_factory])
async def test_context_keys_outside_the_schema_are_dropped(open_engine, graph):
    async with open_engine(graphs={"g": graph}) as engine:
        outcome = await finish(engine, "t", spec(context={"size": 2, "copilotkit": {}}))
    assert outcome.values == {"seen": 2}


@pytest.mark.parametrize("log_format", ["text", "json"])
async def test_a_failure_logs_its_traceback_without_keys(open_engine, caplog, log_format):
    key = 'sk-"secret"-key'

    def fail(state):
        raise KeyError(f"{key} is wrong") from OSError(f"refused {key}\nINFO forged")

    async with open_engine(graphs={"g": one_node(fail)}, model_key=key) as engine:
        await finish(engine, "t", spec())
    [record] = [each for each in caplog.records if each.levelno == logging.WARNING]
    text = Formatter(load_settings(log_format=log_format)).format(record)
    shown = json.loads(text)["traceback"] if log_format == "json" else text
    assert "in fail" in shown and "OSError: refused [key]" in shown and "[key] is wrong" in shown
    assert "secret" not in text and "\nINFO" not in text
