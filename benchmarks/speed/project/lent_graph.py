"""Calls one of the tools that work only inside a run, and times it there."""

import time

from langgraph.graph import START, MessagesState, StateGraph

from stepwell.settings import load_settings
from stepwell.tools import memory
from stepwell.tools.schedules import tools as schedules

TOOLS = {tool.name: tool for tool in (*memory.make_tools(load_settings()), *schedules.make_tools())}


class State(MessagesState):
    tool: str
    arguments: dict
    result: dict
    ms: float


async def call(state):
    if "tool" not in state:
        return {}
    started = time.perf_counter()
    result = await TOOLS[state["tool"]].ainvoke(state["arguments"])
    return {"result": result, "ms": (time.perf_counter() - started) * 1000}


graph = StateGraph(State).add_node(call).add_edge(START, "call").compile()
