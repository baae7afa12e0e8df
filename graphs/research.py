"""The `research` graph: splits a question, runs `agent` on the parts at once, and merges."""

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, START, StateGraph
from langgraph.types import Checkpointer, Send

from stepwell.graphs.agent import Tools, build_agent
from stepwell.graphs.binding import bind, compile_durably, router
from stepwell.graphs.wiring import Graph
from stepwell.nodes.kit import LazyKit
from stepwell.nodes.merge_answers import merge_answers
from stepwell.nodes.research_part import Subquestion, finding, parts_of
from stepwell.nodes.split_question import INSTRUCTIONS, PART, load_part_tool, split_question
from stepwell.settings import Settings
from stepwell.state import Context, Input, Output, State, Update


def build_research(
    model: BaseChatModel | None = None,
    tools: Tools | None = None,
    checkpointer: Checkpointer = None,
    *,
    settings: Settings | None = None,
) -> Graph:
    kit = LazyKit(load_part_tool, model, settings, instructions=INSTRUCTIONS, has_fixed_tools=True)
    agent = build_agent(model, tools, settings=settings)

    async def research_part(part: Subquestion) -> Update:
        return finding(part, await agent.ainvoke({"messages": part["messages"]}))

    def research_part_blocking(part: Subquestion) -> Update:
        return finding(part, agent.invoke({"messages": part["messages"]}))

    graph = StateGraph(State, Context, input_schema=Input, output_schema=Output)
    graph.add_node("split_question", bind(split_question, kit))
    graph.add_node(PART, RunnableLambda(research_part_blocking, research_part, name=PART))
    graph.add_node("merge_answers", bind(merge_answers, kit))

    graph.add_edge(START, "split_question")
    graph.add_conditional_edges("split_question", router(fan_out), [PART])
    graph.add_edge(PART, "merge_answers")
    graph.add_edge("merge_answers", END)
    return compile_durably(graph, "research", checkpointer)


def fan_out(state: State) -> list[Send]:
    return [Send(PART, part) for part in parts_of(state["messages"])]


graph = build_research()
