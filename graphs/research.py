"""The `research` graph: splits a question, runs `agent` on the parts at once, and merges.

Where the parts leave a gap it asks again, and it can write the result to a file.
"""

from dataclasses import replace
from functools import partial
from typing import Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, START, StateGraph
from langgraph.types import Checkpointer, Send

from stepwell.graphs.agent import Tools, agent_kit
from stepwell.graphs.binding import bind, compile_durably, router
from stepwell.graphs.wiring import Graph, add_tool_nodes, build_loop
from stepwell.nodes.kit import LazyKit
from stepwell.nodes.merge_answers import merge_answers
from stepwell.nodes.research_part import Subquestion, finding, parts_of, within_share
from stepwell.nodes.split_question import INSTRUCTIONS, PART, load_tools, split_question
from stepwell.settings import Settings
from stepwell.state import Context, Input, Output, State, Update
from stepwell.turns import calls_of


def build_research(
    model: BaseChatModel | None = None,
    tools: Tools | None = None,
    checkpointer: Checkpointer = None,
    *,
    settings: Settings | None = None,
) -> Graph:
    inner = replace(agent_kit(model, tools, settings), fixed_tools=(PART,))
    kit = LazyKit(partial(load_tools, inner), model, settings, INSTRUCTIONS, fixed_tools=(PART,))
    agent = build_loop("agent", inner)

    async def research_part(part: Subquestion) -> Update:
        with within_share(part):
            return finding(part, await agent.ainvoke({"messages": part["messages"]}))

    def research_part_blocking(part: Subquestion) -> Update:
        with within_share(part):
            return finding(part, agent.invoke({"messages": part["messages"]}))

    graph = StateGraph(State, Context, input_schema=Input, output_schema=Output)
    graph.add_node("split_question", bind(split_question, kit))
    graph.add_node(PART, RunnableLambda(research_part_blocking, research_part, name=PART))
    graph.add_node("merge_answers", bind(merge_answers, kit))
    add_tool_nodes(graph, kit, then="merge_answers")

    graph.add_edge(START, "split_question")
    graph.add_conditional_edges("split_question", router(fan_out), [PART])
    graph.add_edge(PART, "merge_answers")
    graph.add_conditional_edges("merge_answers", router(after_merge), [PART, "route_tools", END])
    return compile_durably(graph, "research", checkpointer)


def fan_out(state: State) -> list[Send]:
    return [Send(PART, part) for part in parts_of(state["messages"], state["usage"])]


def after_merge(state: State) -> list[Send] | Literal["route_tools", "__end__"]:
    last = state["messages"][-1]
    if last.type == "ai" and not calls_of(last):
        return "__end__"
    return fan_out(state) or "route_tools"


graph = build_research()
