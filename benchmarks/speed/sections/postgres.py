"""Stepwell and Aegra on the same PostgreSQL

Each gets a new database, with PostgreSQL's default settings. The wait for a run to start is timed
from sending it to an idle server until its first node runs. The separate worker is a
`stepwell worker` behind `serve --no-worker`.
"""

import asyncio
import statistics
import time

from benchmarks.speed.load import load, warm_up
from benchmarks.speed.servers import WORKER, at_every_size, is_peer
from benchmarks.speed.tables import Row, at_least, at_most, comparison, limit, rate_row

ROWS = [
    rate_row("rate", "Runs/s, {clients} clients", at_least(2)),
    Row("cpu_ms", "CPU per run, with the database (ms)", at_most(0.5)),
    Row("database_cpu_ms", "The database's part of that (ms)"),
    Row("pick_up_ms", "Wait for a run to start (ms)", limit(25)),
    Row("worker_pick_up_ms", "Wait for a separate worker to start a run (ms)", limit(25)),
]


async def measure(lab, sheet):
    steps = [crowd, pick_up, worker_pick_up]
    names = at_every_size(["stepwell-postgres", "aegra"])
    await lab.in_rounds(sheet, names, lambda _: ["react", "clock"], steps)


def table(sheet):
    return comparison(sheet, ROWS)


async def crowd(server):
    sizes = server.lab.sizes
    await warm_up(server)
    done = await load(server, sizes.clients, sizes.load_seconds)
    return {"rate": done.rate, "cpu_ms": done.cpu_ms, "database_cpu_ms": done.database_cpu_ms}


async def pick_up(server):
    return {"pick_up_ms": await _median_pick_up(server)}


async def worker_pick_up(server):
    if is_peer(server.name) or server.kind.workers > 1:
        # Aegra's separate workers need Redis.
        return {}
    await server.stop()
    worker = server.spawn(*WORKER.split())
    try:
        await server.start(f"{server.kind.arguments} --no-worker")
        return {"worker_pick_up_ms": await _median_pick_up(server)}
    finally:
        await worker.stop()


async def _median_pick_up(server):
    await _pick_up(server)
    times, deadline = [], time.perf_counter() + server.lab.sizes.alone_seconds
    while not times or time.perf_counter() < deadline:
        times.append(await _pick_up(server))
    return statistics.median(times) * 1000


async def _pick_up(server):
    """From sending the request to the graph's first node, on a server that has gone idle."""
    path = f"/threads/{await server.new_thread()}/runs/wait"
    await asyncio.sleep(0.02)
    sent = time.perf_counter()
    state = await server.client.post(path, {"assistant_id": "clock", "input": {"started": 0}})
    return state["started"] - sent
