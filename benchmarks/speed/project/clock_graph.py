"""A graph that tells when it was started, by a clock that all processes share."""

import time
from typing import TypedDict

from langgraph.graph import START, StateGraph


class State(TypedDict):
    started: float


async def read_clock(state: State) -> State:
    return {"started": time.perf_counter()}


graph = StateGraph(State).add_node(read_clock).add_edge(START, "read_clock").compile()
