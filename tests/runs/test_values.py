"""State comes back as it went in, across a pause and a restart."""

import asyncio
import dataclasses
import datetime as dt
import enum
import operator
import random
import re
import threading
import uuid
from collections import Counter, defaultdict, deque
from typing import Annotated, Any, TypedDict

import pytest
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.managed import RemainingSteps
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, ConfigDict, Field, field_serializer, field_validator, v1

from stepwell.runs.engine import Engine
from stepwell.runs.records import RunSpec
from stepwell.runs.to_json import jsonable
from stepwell.settings import load_settings
from tests.runs.graphs import note
from tests.runs.steps import finish, ledger
from tests.runs.values import Aliased, Cell, Colour, Frozen, Page, Pair, describe, generate

SEEDS = range(40)
RESUME = {"resume": "go"}


class AsDict(TypedDict):
    seed: int
    held: Any
    seen: Annotated[list[str], operator.add]


@dataclasses.dataclass
class AsDataclass:
    seed: int = 0
    held: Any = None
    seen: Annotated[list[str], operator.add] = dataclasses.field(default_factory=list)


class AsModel(BaseModel):
    seed: int = 0
    held: Any = None
    seen: Annotated[list[str], operator.add] = []


class AsOldModel(v1.BaseModel):
    seed: int = 0
    held: Any = None
    seen: Annotated[list[str], operator.add] = []


def field(state, name):
    return state[name] if isinstance(state, dict) else getattr(state, name)


def pausing(schema, make):
    """Puts a value in the state and in a Send, asks with it, and then says what it finds."""

    def look(held):
        interrupt(held)
        return {"seen": [describe(held)]}

    graph = StateGraph(schema)
    graph.add_node("make", lambda state: {"held": make(field(state, "seed"))})
    graph.add_node("sent", lambda sent: look(sent["held"]), input_schema=AsDict)
    graph.add_node("kept", lambda state: {"seen": [describe(field(state, "held"))]})
    graph.add_conditional_edges("make", lambda state: Send("sent", {"held": field(state, "held")}))
    return graph.add_edge(START, "make").add_edge("sent", "kept")


SCHEMAS = [AsDict, AsDataclass, AsModel, AsOldModel]


def generated_graphs():
    return {str(n): pausing(schema, generate) for n, schema in enumerate(SCHEMAS)}


def graph_for(seed):
    return str(seed % len(SCHEMAS))


def pause_all():
    async def pause():
        async with Engine(load_settings(), generated_graphs()) as engine:
            specs = [RunSpec(graph_for(n), {"seed": n}, if_not_exists="create") for n in SEEDS]
            await asyncio.gather(*(finish(engine, str(n), specs[n]) for n in SEEDS))

    asyncio.run(pause())


async def test_generated_states_come_back_exactly_in_another_process(open_engine, children):
    await asyncio.to_thread(children.call(pause_all).join)
    async with open_engine(graphs=generated_graphs()) as engine:
        for seed in SEEDS:
            expected, thread = describe(generate(seed)), str(seed)
            paused = await engine.states.get("", thread)
            assert [describe(asked["value"]) for asked in paused["interrupts"]] == [expected], seed
            assert jsonable(paused)["next"] == ["sent"]
            outcome = await finish(engine, thread, RunSpec(graph_for(seed), command=RESUME))
            assert (outcome.error, outcome.values["seen"]) == (None, [expected] * 2), seed


async def seen_with_langgraphs_saver(graph, seed):
    compiled, config = graph.compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    await compiled.ainvoke({"seed": seed}, config)
    return (await compiled.ainvoke(Command(**RESUME), config))["seen"]


async def seen_after_a_restart(open_engine, source):
    async with open_engine(graphs={"g": source}) as engine:
        paused = await finish(engine, "t", RunSpec("g", {"seed": 0}, if_not_exists="create"))
        assert "__interrupt__" in paused.values, paused
    async with open_engine(graphs={"g": source}) as engine:
        return (await finish(engine, "t", RunSpec("g", command=RESUME))).values["seen"]


class Meters:
    def __init__(self, length):
        self.length = length

    def __repr__(self):
        return f"{self.length} m"


class Wrapping(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    size: Meters
    lock: Any = Field(default_factory=threading.Lock, exclude=True)

    @field_serializer("size")
    def as_number(self, size):
        return size.length

    @field_validator("size", mode="before")
    @classmethod
    def from_number(cls, size):
        return size if isinstance(size, Meters) else Meters(size)


class Branch(BaseModel):
    twigs: list["Branch"] = []
    _parent: Any = None

    def model_post_init(self, _):
        for twig in self.twigs:
            twig._parent = self


def awkward(seed):
    """What no saver can restore whole, or only by asking the class."""

    @dataclasses.dataclass
    class Local:
        number: int

    class Sign(enum.Enum):
        PLUS = "+"

    chance = random.Random(seed)
    values = [Local(1), Sign.PLUS, defaultdict(lambda: 0, a=1), Wrapping(size=3), ValueError("no")]
    holders = [Frozen, Pair, lambda v: [v], lambda v: {7: v}, lambda v: deque([v]), lambda v: v]
    return [chance.choice(holders)(chance.choice(holders)(value)) for value in values]


async def test_awkward_values_come_back_as_they_do_from_langgraphs_saver(open_engine):
    graph, seeds = pausing(AsDict, awkward), range(8)
    async with open_engine(graphs={"g": graph}) as engine:
        for seed in seeds:
            await finish(engine, str(seed), RunSpec("g", {"seed": seed}, if_not_exists="create"))
    async with open_engine(graphs={"g": graph}) as engine:
        for seed in seeds:
            outcome = await finish(engine, str(seed), RunSpec("g", command=RESUME))
            assert outcome.values["seen"] == await seen_with_langgraphs_saver(graph, seed)


async def test_private_links_between_models_are_made_again(open_engine):
    graph = pausing(AsDict, lambda _: Branch(twigs=[Branch() for _ in range(50)]))
    async with open_engine(graphs={"g": graph}) as engine:
        await finish(engine, "t", RunSpec("g", {"seed": 0}, if_not_exists="create"))
        tree = (await engine.states.get("", "t"))["values"]["held"]
    assert [twig._parent is tree for twig in tree.twigs] == [True] * 50


TYPED = [
    (dict[dt.date, int], {dt.date(2024, 1, 1): 3}),
    (dict[uuid.UUID, tuple[int, int]], {uuid.UUID(int=1): (1, 2)}),
    (dict[Colour, int], {Colour.RED: 1}),
    (set[tuple[int, int]], {(1, 2), (3, 4)}),
    (Counter[str], Counter("aab")),
    (defaultdict[str, list[int]], defaultdict(list, a=[1])),
]


class Typed(BaseModel):
    days: TYPED[0][0]
    places: TYPED[1][0]
    colours: TYPED[2][0]
    cells: TYPED[3][0]
    counts: TYPED[4][0]
    groups: TYPED[5][0]


async def test_typed_fields_keep_their_keys_and_collections(open_engine):
    class State(AsModel):
        held: Typed | None = None

    value = Typed(**dict(zip(Typed.model_fields, (value for _, value in TYPED), strict=True)))
    graph = pausing(State, lambda _: value)
    assert await seen_after_a_restart(open_engine, graph) == [describe(value)] * 2


async def test_classes_that_a_factory_makes_are_found_through_the_graphs_schema(open_engine):
    def factory():
        class Size(enum.Enum):
            BIG = 1

        class Item(BaseModel):
            size: Size = Field(alias="Size")

        class State(AsModel):
            held: tuple[Page[Item], Aliased, set[Cell]] | None = None
            steps: RemainingSteps = 0

        value = (Page[Item](items=[Item(Size=1)]), Aliased(Held=1), {Cell(at=(1, 2))})
        made.append(describe(value))
        return pausing(State, lambda _: value)

    made = []
    assert await seen_after_a_restart(open_engine, factory) == [made[0]] * 2


async def test_a_charge_before_a_pause_is_kept_with_a_set_of_tuples_in_the_state(open_engine):
    class State(BaseModel):
        cells: set[tuple[int, int]] = set()

    graph = StateGraph(State).add_edge(START, "charge").add_edge("charge", "ask")
    graph.add_node("charge", lambda state: note("charged") or {"cells": {(1, 2)}})
    graph.add_node("ask", lambda state: {"cells": state.cells | {(interrupt("?"), 0)}})
    async with open_engine(graphs={"g": graph}) as engine:
        await finish(engine, "t", RunSpec("g", {}, if_not_exists="create"))
        assert (await engine.threads.get("", "t"))["status"] == "interrupted"
        outcome = await finish(engine, "t", RunSpec("g", command={"resume": 7}))
    assert (outcome.values, ledger()) == ({"cells": {(1, 2), (7, 0)}}, ["charged"])


def circular():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Page(items=[threading.Lock()]), "'held' cannot be stored .*lock"),
        (circular, "holds itself"),
    ],
)
async def test_a_value_that_cannot_be_stored_is_named_and_earlier_steps_stay(
    open_engine, make, cause
):
    graph = StateGraph(AsDict).add_edge(START, "first").add_edge("first", "second")
    graph.add_node("first", lambda state: {"seen": ["first"]})
    graph.add_node("second", lambda state: {"held": make()})
    async with open_engine(graphs={"g": graph}) as engine:
        outcome = await finish(engine, "t", RunSpec("g", {"seed": 1}, if_not_exists="create"))
        state = await engine.states.get("", "t")
    assert outcome.status == "error"
    assert re.search(cause, outcome.error["message"])
    assert (state["values"], state["next"]) == ({"seed": 1, "seen": ["first"]}, ["second"])


async def test_an_untracked_channel_may_hold_anything(open_engine):
    class State(AsDict):
        lock: Annotated[Any, UntrackedValue]

    graph = StateGraph(State).add_edge(START, "open")
    graph.add_node("open", lambda state: {"lock": threading.Lock(), "seen": ["opened"]})
    async with open_engine(graphs={"g": graph}) as engine:
        outcome = await finish(engine, "t", RunSpec("g", {"seed": 1}, if_not_exists="create"))
        assert outcome.status == "success"
        assert (await engine.threads.get("", "t"))["values"]["seen"] == ["opened"]
