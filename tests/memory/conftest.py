import json
from contextlib import asynccontextmanager

import pytest
from langgraph.graph import START, MessagesState, StateGraph

from stepwell.graphs.agent import build_agent
from stepwell.runs.engine import Engine
from stepwell.runs.records import RunSpec
from stepwell.settings import load_settings
from tests.runs.conftest import database, on_postgres  # noqa: F401
from tests.support.model import call

KEEP = StateGraph(MessagesState).add_node("keep", lambda s: {}).add_edge(START, "keep").compile()


def only_on(name):
    """For a test whose statements others run on the other database too."""
    return pytest.mark.parametrize("database", [name], indirect=True)


def obey(body):
    """Takes `/tool text` for a call."""
    last = body["messages"][-1]
    if last["role"] == "tool":
        return "Done."
    text = last["content"] if isinstance(last["content"], str) else last["content"][0]["text"]
    name, _, words = text.rpartition("\n")[2].partition(" ")
    field = {"/recall": "query", "/calculate": "expression"}.get(name, "text")
    return call(name[1:], **{field: words}) if name.startswith("/") else "Noted."


def said_in(result):
    """The lines of a result, without their dates and roles."""
    return [line.partition(": ")[2] for line in json.loads(result)["said"] if ": " in line]


class Talk:
    def __init__(self, engine):
        self.engine = engine

    async def run(self, thread, *said, user=None, who="", graph="agent", **fields):
        values = {"messages": list(said)} if said else None
        context = {} if user is None else {"user": user}
        spec = RunSpec(graph, values, context=context, if_not_exists="create", **fields)
        run = await self.engine.runs.create(who, thread, spec)
        outcome = await self.engine.runs.join(who, run["thread_id"], run["run_id"])
        assert outcome.error is None
        return outcome.values

    async def keep(self, thread, *said, **options):
        return await self.run(thread, *said, graph="keep", **options)

    async def use(self, request, thread=None, **options):
        return (await self.run(thread, request, **options))["messages"][-2].content

    async def recall(self, query, thread=None, **options):
        return said_in(await self.use(f"/recall {query}", thread, **options))

    async def search(self, query, who=""):
        return [match["thread_id"] for match in await self.engine.memory.search(who, query, 100)]


@pytest.fixture
def obedient(model):
    model.script = [obey]
    return model


@pytest.fixture
def open_talk(obedient):
    @asynccontextmanager
    async def opened(graphs=(), **settings):
        graphs = {"agent": build_agent(), "keep": KEEP, **dict(graphs)}
        async with Engine(load_settings(drain_seconds=0.01, **settings), graphs) as engine:
            yield Talk(engine)

    return opened


@pytest.fixture
async def talk(database, open_talk):  # noqa: F811
    async with open_talk() as talk:
        yield talk
