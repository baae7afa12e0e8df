"""Delivering runs to the executor.

A run stays in the process that made it ready, unless another server is clearly less busy. One that
must wait for a slot gets in line on every server. Only the claim decides who executes it, so a
delivery that is doubled does no harm, and one that is lost is made up for by `recover`.
"""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import suppress

from stepwell.runs.errors import Unavailable
from stepwell.runs.execution.delivery.loads import LEAD_RUNS, Loads
from stepwell.runs.execution.delivery.slots import Execute, Slots
from stepwell.runs.storage.database import Database, Row, Transaction, spawn, stop
from stepwell.runs.streaming.signals import READY, offer_topic, with_note

# A run that another server has not claimed by then is this one's again.
OFFER_SECONDS = 0.5
_KEYS_A_QUERY = 500


class Dispatcher:
    """Takes the runs that are tied to this process, and its project's untied runs of its graphs."""

    def __init__(self, database: Database, graph_ids: Sequence[str], slots: Slots) -> None:
        self._database = database
        self._graph_ids = graph_ids
        self._slots = slots
        self._loads = Loads(database)
        self._undecided: list[Row] = []
        self._offered: set[int] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self, execute: Execute) -> None:
        self._slots.execute = execute
        if self._graph_ids:
            self._spawn(self._take_offers())

    async def stop(self) -> None:
        """Deliver nothing more."""
        self._slots.execute = None
        await stop(*self._tasks)

    async def submit(self, sql: Transaction, run: Row) -> None:
        """Arrange, as part of the transaction that makes the run ready, for it to be executed."""
        if self._slots.execute and self._takes(run):
            sql.after_commit(lambda: self._place(run))
        else:
            await self._leave_to_others(sql, run)

    async def _leave_to_others(self, sql: Transaction, run: Row) -> None:
        sql.signal(READY)

    async def recover(self) -> None:
        """Deliver the ready runs that nobody has told this process about."""
        runs = await self._ready(self._database.project.owns)
        known = self._offered | self._slots.waiting
        runs = [run for run in runs if run["id"] not in known]
        if self._graph_ids:
            await self._loads.find_servers()
        if runs and self._loads.others:
            self._spawn(self._take_unclaimed([run["id"] for run in runs]))
        else:
            for run in runs:
                self._slots.add(run)

    async def _take_unclaimed(self, keys: list[int]) -> None:
        # Another server may be sharing them out at this moment, and must not lose them all.
        await asyncio.sleep(OFFER_SECONDS / 2)
        with suppress(Unavailable):
            for run in await self._ready_among(keys):
                self._slots.add(run)

    async def _ready(self, test: str, *values: object) -> list[Row]:
        query = f"SELECT id, worker, graph_id, owner, user_id FROM runs WHERE {test}"
        runs = await self._database.reader.all(f"{query} AND stage = 'ready'", *values)
        return sorted(filter(self._takes, runs), key=lambda run: run["id"])

    async def _ready_among(self, keys: Sequence[object]) -> list[Row]:
        parts = (
            keys[start : start + _KEYS_A_QUERY] for start in range(0, len(keys), _KEYS_A_QUERY)
        )
        return [run for part in parts for run in await self._ready("id IN ?", part)]

    def _takes(self, run: Row) -> bool:
        if run["worker"] is None:
            return run["graph_id"] in self._graph_ids
        return bool(run["worker"] == self._database.worker)

    def _place(self, run: Row) -> None:
        slots = self._slots
        is_light = slots.load < LEAD_RUNS and slots.has_room_for(run)
        if run["worker"] or not self._loads.others or (is_light and not self._undecided):
            slots.add(run)
        elif slots.execute:
            self._offered.add(run["id"])
            self._undecided.append(run)
            if len(self._undecided) == 1:
                self._spawn(self._share_out())

    async def _share_out(self) -> None:
        with suppress(Unavailable):
            await self._loads.refresh()
        runs, self._undecided = self._undecided, []
        given: dict[int, str] = {}
        topics: list[str] = []
        for run in runs:
            key, has_room = run["id"], self._slots.has_room_for(run)
            if has_room and (server := self._loads.choose(self._slots.load)):
                given[key] = server
                topics.append(with_note(offer_topic(server), key))
                continue
            self._offered.discard(key)
            self._slots.add(run)
            if not has_room:
                topics += [with_note(offer_topic(name), key) for name in self._loads.others]
        try:
            with suppress(Unavailable):
                await self._offer(topics, given)
        finally:
            self._offered.difference_update(given)

    async def _offer(self, topics: list[str], given: dict[int, str]) -> None:
        async def work(sql: Transaction) -> None:
            for topic in topics:
                sql.signal(topic)

        if topics:
            await self._database.write(work)
        if given:
            await asyncio.sleep(OFFER_SECONDS)
            for run in await self._ready_among(list(given)):
                # It is full, stuck or stopping, or lacks the graph. `recover` gives it another try.
                self._loads.others.pop(given[run["id"]], None)
                self._slots.add(run)

    async def _take_offers(self) -> None:
        with self._database.signals.watch(offer_topic(self._database.worker)) as watch:
            while True:
                watch.stale = False
                keys = await watch.wait()
                with suppress(Unavailable):
                    for run in await self._ready_among(keys):
                        self._slots.add(run)

    def _spawn(self, work: Coroutine[object, None, None]) -> None:
        self._tasks.add(task := spawn(work))
        task.add_done_callback(self._tasks.discard)
