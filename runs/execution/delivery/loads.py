"""How busy the project's other servers are, as far as this one needs to know."""

import time

from stepwell.runs.storage.database import Database

# A run that stays needs no second process to stream it, so a small lead is no reason to move it.
LEAD_RUNS = 2
LEAD_FACTOR = 1.25
FRESH_SECONDS = 0.1
# Short runs come in waves, and a server is not idle just because it is between two of them.
HALF_LIFE_SECONDS = 0.5


class Loads:
    def __init__(self, database: Database) -> None:
        self.others: dict[str, float] = {}
        self._database = database
        self._read_at = 0.0

    async def find_servers(self) -> None:
        names = set(await self._database.servers()) - {self._database.worker}
        self.others = {name: self.others.get(name, 0) for name in names}

    async def refresh(self) -> None:
        age = time.monotonic() - self._read_at
        if age < FRESH_SECONDS:
            return
        query = "SELECT worker, count(*) AS runs FROM runs WHERE stage = 'claimed' GROUP BY worker"
        counts = {row["worker"]: row["runs"] for row in await self._database.reader.all(query)}
        self._read_at = time.monotonic()
        for name, earlier in self.others.items():
            self.others[name] = max(counts.get(name, 0), earlier * 0.5 ** (age / HALF_LIFE_SECONDS))

    def choose(self, own_load: int) -> str | None:
        """The server that should have the next run instead of this one. It counts as given."""
        name = min(self.others, key=self.others.__getitem__, default=None)
        if name is None or own_load < LEAD_RUNS + LEAD_FACTOR * self.others[name]:
            return None
        self.others[name] += 1
        return name
