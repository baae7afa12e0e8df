"""Small graphs that need no model, for testing the protocol on any server."""

import asyncio
import operator
from dataclasses import dataclass
from typing import Annotated

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.runtime import Runtime
from langgraph.types import interrupt
from typing_extensions import TypedDict


class Log(TypedDict):
    log: Annotated[list[str], operator.add]


@dataclass
class Manner:
    word: str = "plain"


def chain(*nodes, state=Log, context=None):
    builder = StateGraph(state, context).add_sequence(nodes)
    return builder.add_edge(START, next(iter(builder.nodes))).compile()


async def first(state: Log, runtime: Runtime[Manner]):
    runtime.stream_writer({"progress": 1})
    return {"log": [runtime.context.word if runtime.context else "first"]}


async def second(state: Log):
    return {"log": ["second"]}


async def ask(state: Log):
    return {"log": [str(interrupt({"question": "go on?"}))]}


async def nap(state: Log):
    """Never ends when the run's input is "hang"."""
    await asyncio.sleep(3600 if state["log"][-2] == "hang" else 0)
    return {"log": ["nap"]}


async def fail(state: Log):
    raise ValueError("it broke")


async def remember(state: Log, runtime: Runtime):
    await runtime.store.aput(("notes",), "last", {"log": state["log"]})
    return {"log": ["kept"]}


@tool
async def double(number: int) -> int:
    """Double a number."""
    return number * 2


async def plan(state: MessagesState):
    call = {"id": "call-1", "name": "double", "args": {"number": 2}}
    return {"messages": [AIMessage("", tool_calls=[call])]}


async def reply(state: MessagesState):
    model = GenericFakeChatModel(messages=iter(["It is four"]))
    return {"messages": [await model.ainvoke(state["messages"])]}


steps = chain(first, second, context=Manner)
asking = chain(first, ask, second)
slow = chain(first, nap)
failing = chain(first, fail)
storing = chain(remember)
chat = chain(plan, ("tools", ToolNode([double])), reply, state=MessagesState)
nested = chain(("inner", asking), second)
nested_chat = chain(("inner", chat), state=MessagesState)
