"""Graphs of the shapes that are hard to draw."""

import asyncio
import threading
from itertools import pairwise

from langgraph.graph import END, START, MessagesState, StateGraph

WORKERS = ["researcher", "coder", "chart_generator", "fact_checker", "report_writer"]
STEPS = [f"validate_and_normalise_the_customer_record_step_{n}" for n in range(1, 15)]

go_on = threading.Event()
"""A graph waits for this at its last step."""


def idle(state):
    return {}


async def held(state):
    while not go_on.is_set():
        await asyncio.sleep(0.01)
    return {}


def line(*nodes):
    graph = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, nodes[0][0])
    return graph.add_edge(nodes[-1][0], END).compile()


def supervisor():
    graph = StateGraph(MessagesState).add_node("supervisor", idle).add_edge(START, "supervisor")
    for name in WORKERS:
        graph.add_node(name, idle).add_edge(name, "supervisor")
    routes = {f"needs {name.partition('_')[0]}": name for name in WORKERS} | {"FINISH": END}
    return graph.add_conditional_edges("supervisor", lambda state: "FINISH", routes).compile()


def tangle():
    """Thirty nodes, with branches, skips, cycles and a loop on one node."""
    names = [f"阶段_{n}" if n % 7 == 3 else f"stage_{n}" for n in range(30)]
    graph = StateGraph(MessagesState)
    for name in names:
        graph.add_node(name, idle)
    for group, after in pairwise([[START], *(names[n : n + 3] for n in range(0, 30, 3)), [END]]):
        for index in range(3):
            graph.add_edge(group[index % len(group)], after[index % len(after)])
    for source, target in [(7, 1), (13, 13), (4, 20), (25, 10), (17, 18), (28, 22)]:
        graph.add_conditional_edges(names[source], lambda s: "done", {"retry": names[target]})
    return graph.compile()


def all_graphs():
    review = line(("check", idle), ("sign_off", held))
    team = line(("search", idle), ("review", review), ("write", idle))
    return {
        "agent": line(("speak", idle)),
        "supervisor": supervisor(),
        "chain": line(*((name, idle) for name in STEPS[:-1]), (STEPS[-1], held)),
        "tangle": tangle(),
        "nested": line(("plan", idle), ("research_team", team), ("publish", idle)),
    }
