"""A long thread

One thread of `agent` grows turn by turn. The prompt stays bounded, but the state holds every
message: each turn loads them all, and reading the state or the history returns them all.
"""

import statistics

from benchmarks.speed.load import median_ms
from benchmarks.speed.sections.storage import SHORT_RETENTION, check_length, settled_megabytes
from benchmarks.speed.tables import at_most, growth

WINDOW_TURNS = 20
ROWS = [
    (
        "turn",
        f"A streamed turn of `agent`, {WINDOW_TURNS} turns in the window (ms)",
        at_most(1.5),
    ),
    ("whole", "The same, with all the turns that fit the model (ms)", None),
    ("state", "Reading the state (ms)", None),
    ("history", "Reading the last 10 checkpoints (ms)", None),
    ("stored", "Stored per turn, events expired (kB)", at_most(1.1)),
]


async def measure(lab, sheet):
    turns = lab.sizes.long_turns
    window = {"STEPWELL_HISTORY_TURNS": str(WINDOW_TURNS)}
    with sheet.attempt("stepwell", "thread"):
        async with lab.started("stepwell", "agent") as server:
            thread = await server.new_thread()
            await server.stop()
            empty, done = await server.stored_megabytes(), 0
            for end, count in {"small": turns // 10, "large": turns}.items():
                await server.start(env=SHORT_RETENTION | window)
                figures = await _extend(server, thread, count - done)
                await check_length(server, thread, done := count)
                figures["stored"] = (await settled_megabytes(server) - empty) * 1000 / count
                figures["whole"] = await _with_no_window(server, thread, min(count, 9))
                sheet.add("stepwell", {f"{name}_{end}": value for name, value in figures.items()})


async def _turns(server, thread, count):
    return [(await server.run(thread=thread, plan="chat", stream=True)).ms for _ in range(count)]


async def _with_no_window(server, thread, count):
    """On a copy, so that the thread keeps its length."""
    await server.start()
    copy = (await server.client.post(f"/threads/{thread}/copy", {}))["thread_id"]
    times = await _turns(server, copy, count)
    await server.client.request("DELETE", f"/threads/{copy}")
    await server.stop()
    return statistics.median(times)


async def _extend(server, thread, turns):
    times = await _turns(server, thread, turns)
    request, seconds = server.client.request, server.lab.sizes.sample_seconds
    path = f"/threads/{thread}"
    return {
        "turn": statistics.median(times[-20:]),
        "state": await median_ms(lambda: request("GET", f"{path}/state"), seconds),
        "history": await median_ms(lambda: request("GET", f"{path}/history?limit=10"), seconds),
    }


def table(sheet):
    turns = sheet.conditions["sizes"]["long_turns"]
    return growth(sheet, [f"At {count:,} turns" for count in (turns // 10, turns)], ROWS)
