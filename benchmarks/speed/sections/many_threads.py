"""Many threads"""

import functools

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


async def measure(lab, sheet):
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
    return growth(sheet, [f"{count:,} threads" for count in (total // 100, total)], ROWS)
