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
    graph.add_node("extract_intent", bind(extract_intent, kit))
    add_tool_nodes(graph, kit, then="summarise")
    graph.add_node("summarise", bind(summarise, kit))

    graph.add_edge(START, "extract_intent")
    graph.add_edge("extract_intent", "route_tools")
    graph.add_conditional_edges("summarise", router(after_summary), ["route_tools", END])
    return compile_durably(graph, name, checkpointer)


def add_tool_nodes(
    graph: StateGraph[State, Context, Input, Output], kit: LazyKit, *, then: str
) -> None:
    """The three nodes that run a reply's calls, from `route_tools` on."""

    def fan_out(state: State) -> list[Send] | str:
        if state.get("asking"):
            return "route_tools"
        return [Send("execute_tool", job) for job in state.get("jobs", ())] or then

    def after_guard(state: State) -> str:
        return "route_tools" if waiting_calls(state["messages"]) else then

    for node in (route_tools, execute_tool, guard_steps):
        graph.add_node(node.__name__, bind(node, kit))
    graph.add_conditional_edges(
        "route_tools", router(fan_out), ["execute_tool", "route_tools", then]
    )
    graph.add_edge("execute_tool", "guard_steps")
    graph.add_conditional_edges("guard_steps", router(after_guard), ["route_tools", then])


def after_summary(state: State) -> Literal["route_tools", "__end__"]:
    return "route_tools" if waiting_calls(state["messages"]) else "__end__"
