"""Stepwell's `agent` against `create_agent` on the best peer

Both have the same task and tools. The peer is the one that streamed the most runs a second in
`servers`. `agent` needs two model calls, because a call can refer to an earlier one's result, so it
is also measured with three. Tokens come either all at once, or paced 20 ms apart. Paced tokens
cannot share an event and a commit, and their rate is taken with three times as many clients as the
server has the CPU for. A token's delay runs from the model's write to the client's read, and is the
worst of all tokens in all rounds.
"""

import math

from benchmarks.speed.environments import PEERS
from benchmarks.speed.load import load, warm_up
from benchmarks.speed.servers import KINDS, at_every_size, is_peer
from benchmarks.speed.tables import Row, at_least, comparison, limit, rate_row

WATCHED_RUNS = 4
# The clients of a paced load would make this many times the runs that the server has the CPU for.
OVERLOAD = 3

ROWS = [
    rate_row("rate", "Streamed runs/s, tokens at once", at_least(2.5)),
    Row("equal_rate", "The same at three model calls each", more_is_better=True),
    Row("cpu_ms", "CPU per run, tokens at once (ms)"),
    rate_row("paced_rate", "Streamed runs/s, tokens paced", at_least(3.5)),
    Row("equal_paced_rate", "The same at three model calls each", more_is_better=True),
    Row("paced_cpu_ms", "CPU per run, tokens paced (ms)"),
    Row("paced_clients", "Clients, tokens paced", is_compared=False),
    Row("paced_cores", "Cores kept busy, tokens paced", is_compared=False),
    Row("held_ms", f"Longest delay of a token, {WATCHED_RUNS} runs (ms)", limit(25), summary=max),
    Row(
        "loaded_held_ms",
        "Longest delay of a token, {paced_clients} runs (ms)",
        limit(50),
        summary=max,
    ),
]


async def measure(lab, sheet):
    names = at_every_size(["stepwell", *_rivals(lab)])
    await lab.in_rounds(sheet, names, _graphs_of, [at_once, held, paced])


def table(sheet):
    return comparison(sheet, ROWS)


def _rivals(lab):
    """The peer that streamed the most runs a second, or every peer if that is not known."""
    peers, known = lab.among(at_every_size(PEERS)), lab.results.sheets.get("servers")
    rates = {
        name: rate for name in peers if known and (rate := known.figure(name, "streamed_rate"))
    }
    return [KINDS[max(rates, key=rates.get)].environment] if rates else PEERS


def _graphs_of(name):
    return ["react" if is_peer(name) else "agent"]


async def _both_plans(subject, clients, **how):
    """The load with the fewest model calls that the graph allows, and the load with three."""
    seconds = subject.lab.sizes.load_seconds
    equal = await load(subject, clients, seconds, stream=True, **how)
    if is_peer(subject.name):
        return equal, equal
    return await load(subject, clients, seconds, stream=True, plan="references", **how), equal


async def at_once(subject):
    await warm_up(subject, stream=True)
    best, equal = await _both_plans(subject, subject.lab.sizes.clients)
    return {"rate": best.rate, "equal_rate": equal.rate, "cpu_ms": best.cpu_ms}


async def held(subject):
    pace = subject.lab.sizes.pace_seconds
    return {
        "held_ms": _longest_hold(await load(subject, WATCHED_RUNS, stream=True, pace_seconds=pace))
    }


async def paced(subject):
    sizes = subject.lab.sizes
    how = {"pace_seconds": sizes.pace_seconds}
    plan = {} if is_peer(subject.name) else {"plan": "references"}
    watched = await load(
        subject, sizes.paced_clients, sizes.load_seconds, stream=True, **how, **plan
    )
    best, equal = await _both_plans(subject, clients := _enough_clients(subject, watched), **how)
    return {
        "paced_rate": best.rate,
        "equal_paced_rate": equal.rate,
        "paced_cpu_ms": best.cpu_ms,
        "paced_clients": clients,
        "paced_cores": best.busy_cores,
        "loaded_held_ms": _longest_hold(watched),
    }


def _enough_clients(subject, trial):
    """A client makes one run in the time that an answer takes, however fast the server is."""
    sizes = subject.lab.sizes
    most_runs_a_second = subject.kind.workers * 1000 / max(trial.cpu_ms, 1)
    clients = math.ceil(OVERLOAD * most_runs_a_second * sizes.tokens * sizes.pace_seconds)
    return max(sizes.paced_clients, min(clients, sizes.most_paced_clients))


def _longest_hold(done):
    return max(max(timing.held_back_ms()) for timing in done.timings)
