"""The same ReAct graph on every server

"No server" is the graph called in-process with an `InMemorySaver`, and with the garbage collector
set as in Stepwell: it is what LangGraph, LangChain and the OpenAI client cost by themselves.
The first token is timed with one client, from the request that creates the thread. In a slow run
the model takes 1 s a call, so the ideal is 3 s for all of them; that is measured in the first round
only. Idle memory is read after one run. The start is timed from launch to the first answered
request, and includes creating the schema.
"""

from benchmarks.speed.environments import PEERS
from benchmarks.speed.load import load, warm_up
from benchmarks.speed.script import PLANS
from benchmarks.speed.servers import at_every_size
from benchmarks.speed.tables import Row, at_least, at_most, comparison, rate_row

ROWS = [
    Row("run_ms", "A run, one client (ms)"),
    Row("run_ms", "Time that the server adds to a run (ms)", at_most(0.25), above_floor=True),
    rate_row("rate", "Runs/s, {clients} clients", at_least(2.5)),
    Row("cpu_ms", "CPU per run (ms)"),
    rate_row("streamed_rate", "Streamed runs/s, {clients} clients", at_least(4)),
    Row("streamed_cpu_ms", "CPU per streamed run (ms)", at_most(0.4)),
    Row("first_token_ms", "Time to the first answer token (ms)", at_most(0.5)),
    Row("burst_seconds", "{burst_runs} slow runs at once: above the ideal (s)", at_most(0.5)),
    Row("idle_mb", "Idle memory (MB)", at_most(1.1)),
    Row("start_seconds", "Start (s)", at_most(1.1)),
]


async def measure(lab, sheet):
    steps = [idle, alone, crowd, burst, streams]
    names = at_every_size(["stepwell", *PEERS, "floor"])
    await lab.in_rounds(sheet, names, lambda name: ["react"], steps)


def table(sheet):
    return comparison(sheet, ROWS)


async def idle(subject):
    # After a run, so that nothing is gained by putting imports off.
    await subject.run()
    return {"start_seconds": subject.start_seconds, "idle_mb": subject.process.megabytes()}


async def alone(subject):
    done = await load(subject, 1, subject.lab.sizes.alone_seconds)
    return {"run_ms": done.median("ms")}


async def crowd(subject):
    sizes = subject.lab.sizes
    await warm_up(subject)
    done = await load(subject, sizes.clients, sizes.load_seconds)
    return {"rate": done.rate, "cpu_ms": done.cpu_ms}


async def burst(subject):
    sizes = subject.lab.sizes
    if subject.lab.round > sizes.burst_rounds:
        return {}
    done = await load(subject, sizes.burst_runs, think_seconds=sizes.think_seconds)
    return {"burst_seconds": done.seconds - (len(PLANS["steps"]) + 1) * sizes.think_seconds}


async def streams(subject):
    sizes = subject.lab.sizes
    await warm_up(subject, stream=True)
    single = await load(subject, 1, sizes.alone_seconds, stream=True)
    many = await load(subject, sizes.clients, sizes.load_seconds, stream=True)
    return {
        "first_token_ms": single.median("first_token_ms"),
        "streamed_rate": many.rate,
        "streamed_cpu_ms": many.cpu_ms,
    }
