"""A graph with no server and an in-memory saver. It takes and answers one JSON line a run."""

import asyncio
import gc
import importlib
import json
import sys
import time
import uuid

from langgraph.checkpoint.memory import InMemorySaver


async def run(graph, order):
    given = {"messages": [{"role": "user", "content": order["question"]}]}
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    if not order["stream"]:
        state = await graph.ainvoke(given, config)
        return [(time.perf_counter(), state["messages"][-1].content)]
    return [
        (time.perf_counter(), message.content)
        async for message, _ in graph.astream(given, config, stream_mode="messages")
        if message.type != "tool" and message.content
    ]


async def serve(graph):
    async def answer(order):
        pieces = await run(graph, order)
        print(json.dumps({"number": order["number"], "pieces": pieces}), flush=True)

    orders = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(orders)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    print("ready", flush=True)
    async with asyncio.TaskGroup() as runs:
        async for line in orders:
            runs.create_task(answer(json.loads(line)))


if __name__ == "__main__":
    import uvloop

    graph = importlib.import_module(f"{sys.argv[1]}_graph").graph
    # With the default settings, a server that tunes the collector would be below the floor.
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)
    uvloop.run(serve(graph.copy({"checkpointer": InMemorySaver()})))
