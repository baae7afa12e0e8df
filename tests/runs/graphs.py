"""Small graphs that need no model. Their ledger and gates are files in the current folder."""

import asyncio
import operator
import os
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.config import get_config, get_store, get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Send, interrupt

from stepwell.scope import current_owner


class Work(TypedDict):
    calls: list[str]
    log: Annotated[list[Any], operator.add]


def note(line):
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{line}\n")


async def call(name):
    """Do what the name says: hold, fail, ask, die, flood, nap, or just finish."""
    note(f"start {name}")
    verb = name.partition("-")[0]
    result = f"{name}={interrupt(name)}" if verb == "ask" else name
    while "hold" in name and not Path(name).exists():
        await asyncio.sleep(0.005)
    if verb == "fail" and not Path(name).exists():
        raise ValueError(f"{name} went wrong")
    if verb == "die":
        await asyncio.sleep(0.1)
        os._exit(9)
    if verb == "nap":
        await asyncio.sleep(0.2)
    if verb == "flood":
        for number in range(300):
            get_stream_writer()({"number": number, "filler": "x" * 10_000})
            await asyncio.sleep(0.001)
    get_stream_writer()({"done": name})
    return {"log": [result]}


work = (
    StateGraph(Work)
    .add_node("plan", lambda state: {})
    .add_node("call", call)
    .add_node("close", lambda state: {"log": ["closed"]})
    .add_edge(START, "plan")
    .add_conditional_edges("plan", lambda state: [Send("call", name) for name in state["calls"]])
    .add_edge("call", "close")
    .compile()
)


def ask_twice():
    def question(name):
        async def node(state):
            if name == "two":
                await call("hold")
            return {"log": [f"{name}={interrupt(name)}"]}

        return node

    inner = StateGraph(Work).add_sequence([(name, question(name)) for name in ("one", "two")])
    inner = inner.add_edge(START, "one").compile()
    return StateGraph(Work).add_node("inner", inner).add_edge(START, "inner").compile()


@tool
def double(number: int):
    """Double a number."""
    return number * 2


async def plan(state):
    return {
        "messages": AIMessage("", tool_calls=[{"name": "double", "args": {"number": 2}, "id": "c"}])
    }


async def answer(state):
    model = GenericFakeChatModel(messages=iter(["two and two make four " * 8]))
    return {"messages": await model.ainvoke("?")}


chat = (
    StateGraph(MessagesState)
    .add_sequence([plan, ("tools", ToolNode([double])), answer])
    .add_edge(START, "plan")
    .compile()
)

nested = StateGraph(MessagesState).add_node("inner", chat).add_edge(START, "inner").compile()


def look_around(state, runtime):
    """A synchronous node, so it uses the store from a thread."""
    get_store().put(("notes",), "last", {"by": current_owner.get()})
    configurable = get_config()["configurable"]
    public = {key: value for key, value in configurable.items() if not key.startswith("__")}
    return {"log": [{"context": runtime.context, "configurable": public}]}


looking = StateGraph(Work).add_node(look_around).add_edge(START, "look_around").compile()

GRAPHS = {"work": work, "chat": chat, "nested": nested, "twice": ask_twice(), "looking": looking}
