"""A served agent as a node of a graph in another process. Start `stepwell serve` first."""

import sys

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph

if __name__ == "__main__":
    url = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:2024"
    builder = StateGraph(MessagesState)
    builder.add_node("agent", RemoteGraph("agent", url=url))
    builder.add_edge(START, "agent")
    output = builder.compile().invoke({"messages": [("user", "What is 17% of 2,340?")]})
    print(output["messages"][-1].text)
