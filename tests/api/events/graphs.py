"""Graphs that between them use every channel of event streaming."""

import asyncio

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import push_message
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Send, interrupt

from tests.api.project import graphs as small
from tests.api.project.graphs import Log, chain


class Chunks(BaseChatModel):
    """Streams the chunks that it is given, and raises any exception among them."""

    chunks: list
    _llm_type = "chunks"

    def _generate(self, *_, **__):
        raise NotImplementedError

    async def _astream(self, *_, **__):
        for chunk in self.chunks:
            await asyncio.sleep(0.01)
            if isinstance(chunk, Exception):
                raise chunk
            yield ChatGenerationChunk(message=AIMessageChunk(**{"content": "", **chunk}))


async def play(state: MessagesState, config):
    """The run's config holds the chunks. A text among them is the message of an error."""
    given = config["configurable"]["chunks"]
    chunks = [ValueError(chunk) if isinstance(chunk, str) else chunk for chunk in given]
    return {"messages": [await Chunks(chunks=chunks).ainvoke("go")]}


async def spell(word: str):
    return {"messages": [await Chunks(chunks=[{"content": each} for each in word]).ainvoke("go")]}


async def write_twice(state: MessagesState):
    """As the built-in agent does: text by hand, a retry that differs, and the calls at the end."""
    for key, text in (("broken", "Hal"), ("kept", "Whole")):
        push_message(AIMessageChunk(text, id=key), state_key=None)
    call = {"id": "a", "name": "find", "args": {}}
    return {"messages": [AIMessage("Whole", id="kept", tool_calls=[call])]}


async def announce(state: Log):
    write = get_stream_writer()
    write({"name": "progress", "percent": 50})
    write({"name": "other"})
    write("plain")


async def flood(state: Log):
    for _ in range(400):
        get_stream_writer()("x" * 100_000)
        await asyncio.sleep(0.001)


async def ask_with_setting(state: Log, config):
    return {"log": [f"{interrupt('sure?')} {config['configurable'].get('word')}"]}


async def linger(state: Log):
    await asyncio.sleep(0.3)


def side_by_side(**nodes):
    builder = StateGraph(Log)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder.compile()


helper = small.chat.with_config(metadata={"lc_agent_name": "helper"})


@tool
async def delegate(runtime: ToolRuntime) -> str:
    """Hand the job to a subagent."""
    runtime.emit_output_delta("working")
    return (await helper.ainvoke({"messages": []}))["messages"][-1].text


async def plan(state: MessagesState):
    return {"messages": [AIMessage("", tool_calls=[{"id": "job", "name": "delegate", "args": {}}])]}


boss = StateGraph(MessagesState).add_node(plan).add_node("tools", ToolNode([delegate]))
boss.add_edge(START, "plan").add_conditional_edges(
    "plan", lambda state: Send("tools", state["messages"][-1].tool_calls)
)
choir = StateGraph(MessagesState).add_node(spell)
choir.add_conditional_edges(START, lambda _: [Send("spell", word) for word in ("abcd", "wxyz")])

retrying = chain(write_twice, state=MessagesState)
player = chain(play, state=MessagesState)
boss, choir = boss.compile(), choir.compile()
announcer, flooding, setting = chain(announce), chain(flood), chain(ask_with_setting)
two_questions = side_by_side(left=small.ask, right=small.ask)
slow_pause = side_by_side(ask=small.ask, linger=linger)
nested_failure = chain(("inner", small.failing))

GRAPHS = {
    name: graph
    for name, graph in (vars(small) | globals()).items()
    if isinstance(graph, type(player))
}
