"""The loop of five nodes that the `agent` and `fishbase` graphs share."""

from typing import Literal

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer, Send

from stepwell.graphs.binding import bind, compile_durably, router
from stepwell.nodes.execute_tool import execute_tool
from stepwell.nodes.extract_intent import extract_intent
from stepwell.nodes.guard_steps import guard_steps
from stepwell.nodes.kit import LazyKit
from stepwell.nodes.route_tools import route_tools
from stepwell.nodes.summarise import summarise
from stepwell.state import Context, Input, Output, State
from stepwell.turns import waiting_calls

Graph = CompiledStateGraph[State, Context, Input, Output]


def build_loop(name: str, kit: LazyKit, checkpointer: Checkpointer = None) -> Graph:
    graph = StateGraph(State, Context, input_schema=Input, output_schema=Output)
    for node in (extract_intent, route_tools, execute_tool, guard_steps, summarise):
        graph.add_node(node.__name__, bind(node, kit))

    graph.add_edge(START, "extract_intent")
    graph.add_edge("extract_intent", "route_tools")
    graph.add_conditional_edges(
        "route_tools", router(fan_out), ["execute_tool", "route_tools", "summarise"]
    )
    graph.add_edge("execute_tool", "guard_steps")
    graph.add_conditional_edges("guard_steps", router(after_guard), ["route_tools", "summarise"])
    graph.add_conditional_edges("summarise", router(after_summary), ["route_tools", END])
    return compile_durably(graph, name, checkpointer)


def fan_out(state: State) -> list[Send] | Literal["route_tools", "summarise"]:
    if state.get("asking"):
        return "route_tools"
    return [Send("execute_tool", job) for job in state.get("jobs", ())] or "summarise"


def after_guard(state: State) -> Literal["route_tools", "summarise"]:
    return "route_tools" if waiting_calls(state["messages"]) else "summarise"


def after_summary(state: State) -> Literal["route_tools", "__end__"]:
    return "route_tools" if waiting_calls(state["messages"]) else "__end__"
