"""Storage for one thread

A turn is a question and a 100-token answer, with no tools. The size is the growth of the data files
after a clean stop, or of `pg_database_size`, and nothing is compacted. Stepwell's events are set to
expire after 1 s instead of an hour, except in the turns of 1 MB, which each send an image.
"""

import asyncio
import base64
import random

from benchmarks.speed.environments import PEERS
from benchmarks.speed.errors import Failure
from benchmarks.speed.load import together
from benchmarks.speed.tables import Row, at_most, comparison, limit

SHORT_RETENTION = {"STEPWELL_EVENT_RETENTION_SECONDS": "1"}
LARGE_TURNS, LARGE_BYTES = 10, 10**6

ROWS = [
    Row("stored_mb", "Stored for {turns} turns, events expired (MB)", at_most(0.1)),
    Row("doubling", "Growth when the turns double (linear is 2)", limit(2.2)),
    Row("large", "Stored for ten streamed turns of 1 MB, against their content", limit(3)),
]


async def measure(lab, sheet):
    async def on(name):
        with sheet.attempt(name, "thread"):
            async with lab.started(name, "react") as server:
                sheet.add(name, await _grow_thread(server, lab.sizes.turns))
        with sheet.attempt(name, "large turns"):
            async with lab.started(name, "react") as server:
                sheet.add(name, {"large": await _send_images(server)})

    await together(map(on, lab.among(["stepwell", *PEERS])))


def table(sheet):
    return comparison(sheet, ROWS)


async def _grow_thread(server, turns):
    thread = await server.new_thread()
    await server.stop()
    empty, done, sizes = await server.stored_megabytes(), 0, []
    for count in (turns // 2, turns):
        await server.start(env=SHORT_RETENTION)
        for _ in range(count - done):
            # Only Stepwell stores events, and skeino streams no tokens.
            await server.run(thread=thread, plan="chat", stream=server.name not in PEERS)
        await check_length(server, thread, done := count)
        sizes.append(await settled_megabytes(server) - empty)
    half, whole = sizes
    return {"stored_mb": whole} | ({"doubling": whole / half} if half else {})


async def _send_images(server):
    """In the default stream mode, and measured while the events are still kept."""
    thread = await server.new_thread()
    await server.stop()
    empty = await server.stored_megabytes()
    await server.start()
    for turn in range(LARGE_TURNS):
        pixels = base64.b64encode(random.Random(turn).randbytes(LARGE_BYTES * 3 // 4)).decode()
        content = [
            {"type": "text", "text": server.lab.model.job(plan="chat").question},
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{pixels}"}},
        ]
        order = server.order(content, stream_mode=["values"])
        await server.client.request("POST", f"/threads/{thread}/runs/stream", order)
    await check_length(server, thread, LARGE_TURNS)
    await server.stop()
    return (await server.stored_megabytes() - empty) * 1e6 / (LARGE_TURNS * LARGE_BYTES)


async def check_length(server, thread, turns):
    """A server that lost turns would look small."""
    state = await server.client.get(f"/threads/{thread}/state")
    if (count := len(state["values"].get("messages", ()))) != 2 * turns:
        raise Failure(f"the thread holds {count} messages after {turns} turns")


async def settled_megabytes(server):
    """Let the last events expire, stop the server, and return the size of its data."""
    await asyncio.sleep(server.lab.sizes.settle_seconds)
    await server.stop()
    return await server.stored_megabytes()
