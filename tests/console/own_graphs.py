"""Graphs as developers write them: most have no messages, and none needs a model."""

import asyncio
import operator
import threading
import time
import typing
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Annotated, Literal

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.func import entrypoint
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

BIG = 2**63 - 25

go_on = threading.Event()
"""The joke about "waiting" waits for this."""


def line(state, *nodes, before=None, **schemas):
    graph = StateGraph(state, **schemas).add_sequence(nodes).add_edge(START, nodes[0][0])
    return graph.compile(interrupt_before=before)


class Joke(TypedDict):
    topic: str
    joke: str


def refine(state):
    return {"topic": f"{state['topic']} and cats"}


def write(state):
    if "waiting" in state["topic"]:
        go_on.wait(30)
    if "nothing" in state["topic"]:
        raise ValueError("<b>No joke</b>")
    return {"joke": f"A joke about {state['topic']}"}


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Address(BaseModel):
    city: str
    floor: int = 1
    forward_to: "Address | None" = None


class Order(BaseModel):
    number: int = Field(description="As on the <i>receipt</i>")
    size: Size
    address: Address
    price: float = 9.5
    is_gift: bool = True
    note: str | None = None
    tags: list[str] = []
    extras: dict[str, int] = {}


class Receipt(TypedDict):
    receipt: str


class Shop(Order):
    receipt: str = ""


@dataclass
class Till:
    clerk: str = "nobody"


def pack(order: Order, runtime: Runtime[Till]):
    parts = [order.number, order.size.value, order.address.city, order.address.floor, order.price]
    parts += [order.is_gift, order.note, order.tags, order.extras, runtime.context.clerk]
    return {"receipt": " ".join(map(str, parts))}


class Entry(BaseModel):
    day: date
    amount: int


class Ledger(TypedDict, total=False):
    log: Annotated[list[str], operator.add]
    entries: Annotated[list[Entry], operator.add]
    rate: int
    report: str


def book(state) -> Command[Literal["report"]]:
    entries = [Entry(day=date(2024, 5, 1), amount=BIG), Entry(day=date(2024, 5, 2), amount=7)]
    return Command(update={"log": ["book"], "entries": entries, "rate": 1}, goto="report")


def report(state):
    lines = [f"{entry.day:%d %b} {entry.amount * state['rate']}" for entry in state["entries"]]
    return {"report": " ".join([*state["log"], *lines])}


class Answers(TypedDict, total=False):
    questions: list[str]
    answers: Annotated[list[str], operator.add]


def questions():
    graph = StateGraph(Answers).add_node("ask", lambda text: {"answers": [repr(interrupt(text))]})
    graph.add_conditional_edges(START, lambda s: [Send("ask", text) for text in s["questions"]])
    return graph.compile()


class Verdict(BaseModel):
    approved: bool


def judge(state):
    return {"joke": repr(interrupt("Funny?", response_schema=Verdict))}


class Plain(TypedDict):
    messages: Annotated[list[dict], operator.add]
    tone: str


def echo(state):
    last = state["messages"][-1]
    content = f"{last['role']} said {last['content']}, {state['tone']}"
    return {"messages": [{"role": "assistant", "content": content}]}


class Stalling(GenericFakeChatModel):
    """Never finishes."""

    async def _astream(self, *args, **options):
        yield ChatGenerationChunk(message=AIMessageChunk("Once upon"))
        await asyncio.Event().wait()


async def tell(state):
    if len(state["messages"]) == 1:
        await Stalling(messages=iter([])).ainvoke(state["messages"])
    heard = ", ".join(f"{message.type} {message.content}" for message in state["messages"])
    return {"messages": [("ai", heard)]}


class Letter(MessagesState):
    subject: str


def letters():
    def draft(state):
        return {"subject": "Your order", "messages": [("ai", "Dear Sir, it is late.")]}

    def review(state):
        return {"messages": [("ai", "Sent." if interrupt("Send it?") else "Not sent.")]}

    return line(MessagesState, ("writer", line(Letter, ("draft", draft), ("review", review))))


class Count(TypedDict, total=False):
    count: int
    rows: list[dict]


def counter():
    def add(state):
        return {"count": state.get("count", 0) + 1}

    def fill(state):
        time.sleep(0.2)
        return {"rows": [{"id": n, "text": "word " * 10} for n in range(5000)]}

    graph = StateGraph(Count).add_node(add).add_node(fill).add_edge(START, "add")
    graph.add_conditional_edges("add", lambda s: "add" if s["count"] < 45 else "fill")
    return graph.add_edge("fill", END).compile()


class Point(typing.TypedDict):
    """Before Python 3.12, pydantic cannot describe this kind of TypedDict."""

    x: int


class Drawing(typing.TypedDict):
    name: str
    point: Point


@entrypoint()
def double(given):
    return given * 2


def all_graphs():
    steps = ("refine", refine), ("write", write)
    shop = {"input_schema": Order, "output_schema": Receipt, "context_schema": Till}
    return {
        "agent": line(MessagesState, ("speak", lambda state: {"messages": [("ai", "Hello.")]})),
        "joke": line(Joke, *steps),
        "breakpoint": line(Joke, *steps, before=["write"]),
        "judge": line(Joke, ("judge", judge)),
        "shop": line(Shop, ("pack", pack), **shop),
        "ledger": StateGraph(Ledger)
        .add_node(book)
        .add_node(report)
        .add_edge(START, "book")
        .compile(),
        "questions": questions(),
        "plain": line(Plain, ("echo", echo)),
        "teller": line(MessagesState, ("tell", tell)),
        "letters": letters(),
        "counter": counter(),
        "drawing": line(Drawing, ("move", lambda s: {"point": {"x": s["point"]["x"] + 1}})),
        "double": double,
    }
