"""Stepwell's `agent` against `create_agent` on the best peer"""

from benchmarks.speed.environments import PEERS
from benchmarks.speed.load import load, warm_up
from benchmarks.speed.tables import Row, at_least, comparison, limit

WATCHED_RUNS = 4

ROWS = [
    Row("rate", "Streamed runs/s, tokens at once", at_least(2.5), more_is_better=True),
    Row("equal_rate", "The same at three model calls each", more_is_better=True),
    Row("cpu_ms", "CPU per run, tokens at once (ms)"),
    Row("paced_rate", "Streamed runs/s, tokens paced", at_least(2.5), more_is_better=True),
    Row("equal_paced_rate", "The same at three model calls each", more_is_better=True),
    Row("paced_cpu_ms", "CPU per run, tokens paced (ms)"),
    Row("held_ms", f"Longest hold on a token, {WATCHED_RUNS} runs (ms)", limit(25), summary=max),
    Row("loaded_held_ms", "Longest hold on a token, {paced_clients} runs (ms)", summary=max),
]


async def measure(lab, sheet):
    await lab.in_rounds(sheet, ["stepwell", *_rivals(lab)], _graphs_of, [at_once, held, paced])


def table(sheet):
    return comparison(sheet, ROWS)


def _rivals(lab):
    """The peer that streamed the most runs a second, or every peer if that is not known."""
    peers, known = lab.among(PEERS), lab.results.sheets.get("servers")
    rates = {
        name: rate for name in peers if known and (rate := known.figure(name, "streamed_rate"))
    }
    return [max(rates, key=rates.get)] if rates else peers


def _graphs_of(name):
    return ["react" if name in PEERS else "agent"]


async def _both_plans(subject, clients, **how):
    """The load with the fewest model calls that the graph allows, and the load with three."""
    seconds = subject.lab.sizes.load_seconds
    equal = await load(subject, clients, seconds, stream=True, **how)
    if subject.name in PEERS:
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
    best, equal = await _both_plans(subject, sizes.paced_clients, pace_seconds=sizes.pace_seconds)
    return {
        "paced_rate": best.rate,
        "equal_paced_rate": equal.rate,
        "paced_cpu_ms": best.cpu_ms,
        "loaded_held_ms": _longest_hold(best),
    }


def _longest_hold(done):
    return max(max(timing.held_back_ms()) for timing in done.timings)
