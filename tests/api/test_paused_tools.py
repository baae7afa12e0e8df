"""A tool that asks its own question, on a server that is killed around it."""

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from langgraph_sdk import get_sync_client
from langgraph_sdk.client import SyncLangGraphClient

from stepwell.graphs import build_agent
from tests.api.conftest import say
from tests.support.model import call
from tests.support.server import ServerProcess
from tests.support.waiting import wait_for

TOOL = '''
import time
from langgraph.types import interrupt

def pay(to: str) -> str:
    """Pays, and then hangs if the amount is `slow`."""
    amount = interrupt("How much?")
    with open("ledger.txt", "a") as ledger:
        ledger.write(f"{amount} ")
    time.sleep(60 * (amount == "slow"))
    return f"paid {amount}"
'''


def test_it_goes_on_after_a_restart_and_is_not_repeated_after_a_crash(model, tmp_path):
    (tmp_path / "paying.py").write_text(TOOL)
    ledger = tmp_path / "ledger.txt"
    model.script = [call("pay", to="Ann"), call("pay", to="Bob"), "Done."]
    env = model.env | {"STEPWELL_EXTRA_TOOLS": "paying.py:pay"}
    with (
        ServerProcess(tmp_path, env=env) as server,
        get_sync_client(url=server.url, api_key=None) as client,
    ):
        for thread in ("quick", "slow"):
            client.runs.wait(thread, "agent", input=say("Pay"), if_not_exists="create")
            paused = client.runs.wait(thread, "agent", command={"resume": "approve"})
            assert paused["__interrupt__"][0]["value"] == "How much?"
        run = client.runs.create("slow", "agent", command={"resume": "slow"})
        wait_for(lambda: ledger.exists() and ledger.read_text())
        server.kill()
        server.start()
        quick = client.runs.wait("quick", "agent", command={"resume": "5"})
        assert quick["messages"][2]["content"] == "paid 5"
        slow = client.runs.join("slow", run["run_id"])
        assert "outcome is unknown" in slow["messages"][2]["content"]
    assert ledger.read_text() == "slow 5 "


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
