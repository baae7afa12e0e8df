"""Many threads

In the first table the threads have metadata and, but for one, no messages. In the second there are
equal numbers of threads with one message, of assistants and of crons.
"""

import functools
import time

from benchmarks.speed.errors import Failure
from benchmarks.speed.load import for_each, median_ms
from benchmarks.speed.tables import at_most, growth

FLAT = at_most(1.5)
ROWS = [
    ("newest", "Search: the newest 10 (ms)", FLAT),
    ("rare", "Search by metadata that only the oldest thread has (ms)", FLAT),
    ("common", "Search by metadata that half of them have (ms)", FLAT),
    ("status", "Search by a status that none has (ms)", FLAT),
    ("history", "One thread's history (ms)", FLAT),
    ("count", "Counting them all (ms)", None),
    ("start", "Start (s)", FLAT),
    ("memory", "Memory after the start and these requests (MB)", FLAT),
]
NEARLY_FLAT = at_most(3)
RECORD_ROWS = [
    ("first", "The first search by a state value, just after they were made (ms)", None),
    ("value", "Search by a state value that only the oldest thread has (ms)", NEARLY_FLAT),
    ("absent", "Search by a state value that none has, and by metadata (ms)", NEARLY_FLAT),
    ("assistants", "Assistants: the first 10 by name (ms)", NEARLY_FLAT),
    ("name", "Assistants: by a part of the oldest one's name (ms)", NEARLY_FLAT),
    ("crons", "Crons: the newest 10 (ms)", NEARLY_FLAT),
    ("cron", "Crons: by metadata that only the oldest has (ms)", NEARLY_FLAT),
]


async def measure(lab, sheet):
    await _measure_threads(lab, sheet)
    await _measure_records(lab, sheet)


def _record_counts(threads):
    """Fewer than the empty threads, since each takes three requests and has a state."""
    return {"small": max(threads // 1000, 1), "large": threads // 10}


async def _measure_records(lab, sheet):
    done = 0
    with sheet.attempt("stepwell", "records"):
        async with lab.started("stepwell", "agent") as server:
            for end, count in _record_counts(lab.sizes.threads).items():
                await for_each(range(done, count), functools.partial(_add_records, server))
                figures = await _look_up_records(server, done := count)
                sheet.add("stepwell", {f"{name}_{end}": value for name, value in figures.items()})


async def _add_records(server, number):
    name, post = f"number {number}" if number else "the oldest", server.client.post
    update = {"values": {"messages": [{"role": "user", "content": name}]}, "as_node": "summarise"}
    await server.new_thread(metadata={"graph_id": "agent"}, supersteps=[{"updates": [update]}])
    await post("/assistants", {"graph_id": "agent", "name": name})
    await post("/runs/crons", server.order(name, schedule="0 0 29 2 *", metadata={"name": name}))


async def _look_up_records(server, count):
    def said(text):
        return {"values": {"messages": [{"type": "human", "content": text}]}}

    searches = {
        "value": ("/threads/search", said("the oldest"), 1),
        "absent": ("/threads/search", said("nothing") | {"metadata": {"graph_id": "agent"}}, 0),
        "assistants": ("/assistants/search", {"sort_by": "name"}, min(count + 1, 10)),
        "name": ("/assistants/search", {"name": "OLDEST"}, 1),
        "crons": ("/runs/crons/search", {}, min(count, 10)),
        "cron": ("/runs/crons/search", {"metadata": {"name": "the oldest"}}, 1),
    }
    figures = {}
    for name, (path, body, expected) in searches.items():
        search = functools.partial(server.client.post, path, body | {"limit": 10})
        started = time.perf_counter()
        if (found := len(await search())) != expected:
            raise Failure(f"the search {path} {body} found {found}, not {expected}")
        figures.setdefault("first", (time.perf_counter() - started) * 1000)
        figures[name] = await median_ms(search, server.lab.sizes.sample_seconds)
    return figures


async def _measure_threads(lab, sheet):
    total, done = lab.sizes.threads, 1
    with sheet.attempt("stepwell", "threads"):
        async with lab.started("stepwell", "agent") as server:
            oldest = await server.new_thread(metadata={"user": "first"})
            await server.run(thread=oldest)
            for end, count in {"small": total // 100, "large": total}.items():
                await add_threads(server, range(done, count))
                await server.stop()
                await server.start()
                figures = await _look_up(server, oldest, done := count)
                sheet.add("stepwell", {f"{name}_{end}": value for name, value in figures.items()})


async def add_threads(server, numbers):
    async def add(number):
        await server.new_thread(metadata={"user": f"user{number}", "team": f"team{number % 2}"})

    await for_each(numbers, add, clients=64)


async def _look_up(server, oldest, count):
    post, seconds = server.client.post, server.lab.sizes.sample_seconds
    searches = {
        "newest": ({}, min(count, 10)),
        "rare": ({"metadata": {"user": "first"}}, 1),
        "common": ({"metadata": {"team": "team1"}}, min(count // 2, 10)),
        "status": ({"status": "error"}, 0),
    }
    requests = {
        "history": (f"/threads/{oldest}/history", {"limit": 10}),
        "count": ("/threads/count", {}),
    }
    for name, (body, expected) in searches.items():
        requests[name] = ("/threads/search", {**body, "limit": 10})
        if (found := len(await post(*requests[name]))) != expected:
            raise Failure(f"the search {body} found {found} threads, not {expected}")
    if (counted := await post(*requests["count"])) != count:
        raise Failure(f"{counted} threads were counted, not {count}")
    figures = {
        n: await median_ms(functools.partial(post, *r), seconds) for n, r in requests.items()
    }
    return figures | {"start": server.start_seconds, "memory": server.process.megabytes()}


def table(sheet):
    total = sheet.conditions["sizes"]["threads"]
    threads = growth(sheet, [f"{count:,} threads" for count in (total // 100, total)], ROWS)
    heads = [f"{count:,} of each" for count in _record_counts(total).values()]
    return f"{threads}\n\n{growth(sheet, heads, RECORD_ROWS)}"
