"""A graph and an app that say which process they are in."""

import asyncio
import os
from pathlib import Path

from fastapi import FastAPI
from langgraph.config import get_stream_writer
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict


class Where(TypedDict):
    gate: str
    pid: int


async def locate(state: Where):
    get_stream_writer()({"pid": os.getpid()})
    while not Path(state.get("gate", ".")).exists():
        await asyncio.sleep(0.005)
    return {"pid": os.getpid()}


graph = StateGraph(Where).add_node(locate).add_edge(START, "locate").compile()
app = FastAPI()


@app.get("/pid")
def pid():
    return os.getpid()
