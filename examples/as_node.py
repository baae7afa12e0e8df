"""The agent as one node of your own graph."""

import asyncio

from langgraph.graph import START, MessagesState, StateGraph

from stepwell.graphs import build_agent


class State(MessagesState):
    answer: str
    report: str


def write_report(state: State) -> dict[str, str]:
    return {"report": f"# Report\n\n{state['answer']}"}


builder = StateGraph(State)
builder.add_node("agent", build_agent())
builder.add_node(write_report)
builder.add_edge(START, "agent")
builder.add_edge("agent", "write_report")
graph = builder.compile()

if __name__ == "__main__":
    output = asyncio.run(graph.ainvoke({"messages": [("user", "What is 17% of 2,340?")]}))
    print(output["report"])
