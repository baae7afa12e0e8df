"""A tool that asks its own question, inside another graph."""

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from langgraph_sdk.client import SyncLangGraphClient

from stepwell.graphs import build_agent
from tests.api.conftest import say
from tests.support.model import call


def test_it_goes_on_inside_a_blocking_node_of_another_graph(serve, model):
    def pay() -> str:
        """Pays."""
        return f"paid {interrupt('How much?')}"

    agent = build_agent(tools=[pay])
    parent = StateGraph(MessagesState).add_node("work", lambda state: agent.invoke(state))
    client = SyncLangGraphClient(serve(graphs={"parent": parent.add_edge(START, "work").compile()}))
    model.script = [call("pay"), "Done."]
    client.runs.wait("t", "parent", input=say("Pay"), if_not_exists="create")
    for answer in ("approve", "5"):
        values = client.runs.wait("t", "parent", command={"resume": answer})
    assert values["messages"][2]["content"] == "paid 5"
