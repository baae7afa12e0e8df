"""A process remembers the parts of long threads. No run may be able to tell."""

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from stepwell.runs.records import RunSpec
from stepwell.runs.storage.values.recent import MOST_BYTES, RecentParts
from tests.runs.steps import finish

KEPT = []


def meddle(state):
    """Changes messages in place, those of earlier runs too, and stores the change or does not."""
    messages, order = state["messages"], state["messages"][-1].content
    for old in KEPT:
        old.additional_kwargs["late"] = True
    KEPT[:] = messages[:2]
    seen = f"{messages[0].content} {messages[0].additional_kwargs} {len(messages)}"
    messages[0].content += order[0]
    messages[0].additional_kwargs[order] = 1
    return {"messages": [AIMessage(seen)]} if order != "quiet" else {}


async def test_later_runs_see_what_langgraphs_own_saver_would_show(database, open_engine):
    builder = StateGraph(MessagesState).add_node(meddle).add_edge(START, "meddle")
    orders = ["first", "quiet", "second", "quiet", "quiet", "third"]
    inputs = [{"messages": [f"m{n}" for n in range(80)]}, *({"messages": [o]} for o in orders)]
    theirs, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    expected = [await theirs.ainvoke(given, config, durability="sync") for given in inputs]
    expected = [state["messages"][-1].content for state in expected]
    graphs = {"meddle": builder.compile()}
    async with open_engine("command", graphs) as one, open_engine("command", graphs) as other:
        await one.threads.create("", "t")
        for engine, given, said in zip([one, one, other] * 3, inputs, expected, strict=False):
            outcome = await finish(engine, "t", RunSpec("meddle", given))
            assert outcome.values["messages"][-1].content == said


def test_the_parts_in_memory_are_bounded_and_those_in_use_stay():
    recent, part = RecentParts(), b"x" * 10_000
    digests = [b"%d" % number for number in range(3 * MOST_BYTES // len(part))]
    for digest in digests:
        recent.keep({digest: part})
        assert recent.find(digests[:1])
    assert MOST_BYTES / 4 < len(recent.find(digests)) * len(part) <= MOST_BYTES
