"""The `research` graph: splits a question, runs `agent` on the parts at once, and merges."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, START, StateGraph
from langgraph.types import Checkpointer, Send

from stepwell.graphs.agent import Tools, build_agent
from stepwell.graphs.binding import bind, compile_durably, router
from stepwell.graphs.wiring import Graph
from stepwell.nodes.kit import LazyKit
from stepwell.nodes.merge_answers import merge_answers
from stepwell.nodes.split_question import INSTRUCTIONS, PART, load_part_tool, split_question
from stepwell.settings import Settings
from stepwell.state import Context, Input, Output, State, Update
from stepwell.turns import new_id, waiting_calls


def build_research(
    model: BaseChatModel | None = None,
    tools: Tools | None = None,
    checkpointer: Checkpointer = None,
    *,
    settings: Settings | None = None,
) -> Graph:
    kit = LazyKit(load_part_tool, model, settings, instructions=INSTRUCTIONS, has_fixed_tools=True)
    agent = build_agent(model, tools, settings=settings)

    async def research_part(call: ToolCall) -> Update:
        return _finding(call, await agent.ainvoke(_question(call)))

    def research_part_blocking(call: ToolCall) -> Update:
        return _finding(call, agent.invoke(_question(call)))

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
    return [Send(PART, call) for call in waiting_calls(state["messages"])]


def _question(call: ToolCall) -> Any:
    return {"messages": [("user", call["args"]["question"])]}


def _finding(call: ToolCall, output: dict[str, Any]) -> Update:
    details = {key: output[key] for key in ("sources", "unsupported", "stop_reason", "usage")}
    result = ToolMessage(
        output["answer"], id=new_id(), tool_call_id=call["id"], name=PART, artifact=details
    )
    return {"messages": [result]}


graph = build_research()
