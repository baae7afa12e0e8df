"""Ways to put work on a server."""

import asyncio
import gc
import statistics
import time
from dataclasses import dataclass


@dataclass
class Load:
    timings: list
    seconds: float
    server_cpu_seconds: float
    database_cpu_seconds: float

    @property
    def rate(self):
        return len(self.timings) / self.seconds

    @property
    def cpu_ms(self):
        """For one run, the database included."""
        return self.database_cpu_ms + self.server_cpu_seconds * 1000 / len(self.timings)

    @property
    def database_cpu_ms(self):
        return self.database_cpu_seconds * 1000 / len(self.timings)

    @property
    def busy_cores(self):
        """How many cores the server and its database kept busy."""
        return (self.server_cpu_seconds + self.database_cpu_seconds) / self.seconds

    def median(self, field):
        return statistics.median(getattr(timing, field) for timing in self.timings)


async def load(subject, clients, seconds=0, **how):
    """Each client makes one run, and then more until the time is over."""
    timings = []

    async def client():
        while True:
            timings.append(await subject.run(**how))
            if time.perf_counter() - started >= seconds:
                return

    server_cpu, database_cpu = subject.process.cpu_seconds(), subject.database_cpu_seconds()
    started = time.perf_counter()
    # A pause of the clients and the model would count as the server's.
    gc.disable()
    try:
        await together(client() for _ in range(clients))
    finally:
        gc.enable()
    return Load(
        timings,
        time.perf_counter() - started,
        subject.process.cpu_seconds() - server_cpu,
        subject.database_cpu_seconds() - database_cpu,
    )


async def warm_up(subject, **how):
    """Get imports, caches and the first connections out of the way."""
    await load(subject, min(subject.lab.sizes.clients, 4 * subject.kind.workers**2), **how)


async def for_each(items, action, clients=16):
    """Share the items among some clients."""
    items = iter(items)

    async def client():
        for item in items:
            await action(item)

    await together(client() for _ in range(clients))


async def together(coroutines):
    """The first failure cancels the rest."""
    async with asyncio.TaskGroup() as group:
        for coroutine in coroutines:
            group.create_task(coroutine)


async def median_ms(action, seconds, before=None):
    """Time `action` once, and then again until the time is over. `before` makes its argument."""
    times, deadline = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        given = [await before()] if before else []
        started = time.perf_counter()
        await action(*given)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000
