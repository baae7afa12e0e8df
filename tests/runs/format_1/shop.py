"""A graph with Pydantic state. Stored state names its classes, so they stay as they are."""

import asyncio
from datetime import date
from decimal import Decimal
from pathlib import Path

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel


class Line(BaseModel):
    name: str
    price: Decimal
    due: date


class Order(BaseModel):
    wait_for: str = ""
    lines: list[Line] = []
    tags: set[str] = set()
    receipt: str = ""


def charge(order):
    with Path("ledger").open("a") as ledger:
        ledger.write(f"charge {order.wait_for}\n")
    line = Line(name="茶", price=Decimal("4.50"), due=date(2027, 2, 6))
    return {"lines": [line], "tags": {"paid"}}


async def ship(order):
    answer = interrupt("Ship it?") if order.wait_for == "answer" else "sent"
    while order.wait_for == "gate" and not Path("gate").exists():
        Path("waiting").touch()
        await asyncio.sleep(0.01)
    [line] = order.lines
    return {"receipt": f"{answer} {line.name} {line.price * 2} {line.due:%d %b} {order.tags}"}


graph = StateGraph(Order).add_sequence([charge, ship]).add_edge(START, "charge").compile()
