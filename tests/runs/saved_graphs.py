"""A graph with most of what a saver can hold, and the threads that a program leaves with it."""

import operator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any

from langchain_core.messages import AIMessage
from langgraph.channels import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel


class Order(BaseModel):
    price: Decimal
    at: datetime


@dataclass
class Parcel:
    tags: set[str]


class Shop(MessagesState):
    jobs: list[str]
    order: Order
    extra: Any
    done: Annotated[list[str], operator.add]
    trail: Annotated[
        list[str], DeltaChannel(lambda old, new: sum(new, old), list, snapshot_frequency=3)
    ]


def take(state):
    order = Order(price=Decimal("1.50"), at=datetime(2026, 1, 2, tzinfo=UTC))
    return {"messages": AIMessage("é" * 300), "order": order, "trail": ["take"]}


def job(parcel):
    [name] = parcel.tags
    if name == "fail":
        raise ValueError("no stock")
    return {"done": [f"{name}={interrupt(name)}" if name == "ask" else name], "trail": [name]}


def confirm(state):
    if "twice" in state["jobs"]:
        return {"extra": [interrupt("one"), interrupt("two"), str(state["order"].price)]}
    return {}


class Till(MessagesState):
    jobs: list[str]
    order: Order
    extra: Any


till = StateGraph(Till).add_node(confirm, input_schema=Till).add_edge(START, "confirm").compile()
shop = (
    StateGraph(Shop)
    .add_node(take)
    .add_node(job)
    .add_node("till", till)
    .add_edge(START, "take")
    .add_conditional_edges("take", lambda s: [Send("job", Parcel({name})) for name in s["jobs"]])
    .add_edge("job", "till")
)


def order(*jobs, **more):
    return {"messages": "hello", "jobs": list(jobs), **more}


TURNS = [
    ("idle", order("a", "b")),
    ("idle", order("c")),
    ("asks", order("ask", "a")),
    ("nested", order("twice")),
    ("nested", Command(resume="first")),
    ("failed", order("fail", "a")),
]


def at(thread_id):
    return {"configurable": {"thread_id": thread_id}}


def fill(saver):
    graph = shop.compile(saver)
    for thread_id, turn in TURNS:
        with suppress(ValueError):
            graph.invoke(turn, at(thread_id))
    graph.update_state(at("idle"), {"extra": "edited"}, as_node="till")


async def fill_async(saver):
    graph = shop.compile(saver)
    for thread_id, turn in TURNS:
        with suppress(ValueError):
            await graph.ainvoke(turn, at(thread_id))
