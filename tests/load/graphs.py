"""Graphs that hold much, or emit much."""

import asyncio
import operator
import os
import random
import time
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, AIMessageChunk
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import push_message


class Kept(MessagesState):
    document: Any
    rows: Annotated[list, operator.add]
    table: Annotated[dict, operator.or_]
    text: Annotated[str, operator.add]


def echo(state):
    return {"messages": [AIMessage("Kept.")], "document": state.get("document")}


keep = StateGraph(Kept).add_node(echo).add_edge(START, "echo")


async def speak(state):
    """Says the question again, four characters at a time."""
    text = state["messages"][-1].content
    for start in range(0, len(text), 4):
        push_message(AIMessageChunk(text[start : start + 4], id="answer"), state_key=None)
        await asyncio.sleep(0.0001)
        # A chunk with more than text is merged with no other.
        push_message(AIMessageChunk("", id="answer", additional_kwargs={"n": "."}), state_key=None)
    return {"messages": [AIMessage(text, id="answer")]}


talk = StateGraph(MessagesState).add_node(speak).add_edge(START, "speak")


class Flood(TypedDict):
    how: str
    count: int
    folder: str


def _bursts(state):
    """Once there is a file `gate`, a megabyte each, with a mark for it in the file `progress`."""
    folder, noise = Path(state["folder"]), random.Random(0).randbytes(2**19).hex()
    with (folder / "progress").open("wb", buffering=0) as progress:
        while not (folder / "gate").exists():
            time.sleep(0.001)
            yield "waiting"
        for n in range(state["count"]):
            progress.write(b".")
            yield noise[n:]


def from_thread(state):
    for text in _bursts(state):
        get_stream_writer()(text)


async def from_task(state):
    for text in _bursts(state):
        get_stream_writer()(text)
        await asyncio.sleep(0)


async def without_pause(state):
    from_thread(state)


flood = StateGraph(Flood).add_node(from_thread).add_node(from_task).add_node(without_pause)
flood.add_conditional_edges(START, lambda state: state["how"])


class Wait(TypedDict):
    gate: str
    seconds: float
    pid: int


def in_thread(state):
    """Holds its thread until the file `gate` is there."""
    while not Path(state["gate"]).exists():
        time.sleep(0.02)
    return {"pid": os.getpid()}


async def in_task(state):
    while not Path(state["gate"]).exists():
        await asyncio.sleep(state.get("seconds", 0.05))
    return {"pid": os.getpid()}


sleep = StateGraph(Wait).add_node(in_thread).add_edge(START, "in_thread")
wait = StateGraph(Wait).add_node(in_task).add_edge(START, "in_task")
