"""Many open streams

These are streamed runs of `agent`. The model finishes no answer until all have begun.
"""

import asyncio

from benchmarks.speed.load import load, warm_up
from benchmarks.speed.script import Gate
from benchmarks.speed.tables import limit, markdown, number


async def measure(lab, sheet):
    with sheet.attempt("stepwell", "streams"):
        async with lab.started("stepwell", "agent") as server:
            await warm_up(server, stream=True)
            # Every run waits for all the others to begin.
            server.client.patience_seconds *= 3
            how = {"stream": True, "plan": "references", "gate": Gate(lab.sizes.streams)}
            runs = asyncio.create_task(load(server, lab.sizes.streams, **how))
            peak = 0
            while not runs.done():
                await asyncio.wait([runs], timeout=0.1)
                peak = max(peak, server.process.megabytes())
            sheet.add("stepwell", {"right": len(runs.result().timings), "peak_mb": peak})


def table(sheet):
    right, peak = (sheet.figure("stepwell", measure) for measure in ("right", "peak_mb"))
    streams = f"{sheet.conditions['sizes']['streams']:,}"
    line = [streams, f"{right:,}" if right else "–", number(peak), limit(600).judge(peak)]
    return markdown(["Open at once", "Right answers", "Peak memory (MB)", "Goal"], [line])
