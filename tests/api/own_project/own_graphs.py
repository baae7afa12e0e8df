"""Graphs that call the server that they run in."""

import asyncio
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph_sdk import get_client, get_sync_client

client, sync_client = get_client(), get_sync_client()
assert sync_client.http.client.base_url.host == "api", "it would call some other server"
RESOURCES = {}


class State(TypedDict, total=False):
    way: str
    seen: object


def one_node(node):
    return StateGraph(State).add_node("work", node).add_edge(START, "work").compile()


async def show_config(state, config):
    if state.get("way") == "hang":
        await asyncio.Future()
    shown = config["configurable"].items()
    return {"seen": {k: v for k, v in shown if v and (k.startswith("x-") or k == "user_id")}}


async def ask():
    thread = (await client.threads.create(metadata={"by": "graph"}))["thread_id"]
    return await client.runs.wait(thread, "echo", input={})


async def first_event():
    async for part in client.runs.stream(None, "echo", input={"way": "hang"}):
        return part.event


def ask_and_block():
    return list(sync_client.runs.stream(None, "echo", input={}))[-1].data


async def call(state):
    ways = {
        "async": ask,
        "sync": lambda: asyncio.to_thread(ask_and_block),
        "own loop": lambda: asyncio.to_thread(asyncio.run, ask()),
        "bare thread": lambda: asyncio.get_running_loop().run_in_executor(None, ask_and_block),
        "stream": first_event,
        "blocking": ask_and_block,
    }
    return {"seen": await ways[state["way"]]()}


echo, caller = one_node(show_config), one_node(call)
needy = one_node(lambda state: {"seen": RESOURCES["pool"]})
