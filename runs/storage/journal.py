"""The one way that checkpoints, task results and events reach the database.

Whatever all the runs of this process have written since the last commit goes into the next one.
That transaction first checks each writer's claim on its thread, so a process that has lost a run
can write nothing more. Readers hear of an event only once it is durable.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ormsgpack

from stepwell.runs.errors import Conflict
from stepwell.runs.signals import run_topic
from stepwell.runs.storage.codec import Encoder
from stepwell.runs.storage.database import Database, Transaction, spawn

# Tokens alone cause a commit no more often than this. After a pause the first goes at once.
TOKEN_SECONDS = 0.004

Entry = tuple[str, bytes]
"""An event's name and JSON."""


class Superseded(Conflict):
    """The claim is gone: the thread was deleted, or another run or process took it over."""

    def __init__(self) -> None:
        super().__init__("The thread was deleted or taken by a run while this was under way.")


class Claim(NamedTuple):
    """The right to write to a thread. All that is written under it is marked with the turn."""

    thread: int
    turn: int
    token: str


class Entries(NamedTuple):
    """Events that follow each other in a run's log. `last` numbers the last of them."""

    last: int
    entries: list[Entry]


@dataclass
class Batch:
    claim: Claim
    run: int
    last_event: int = 0
    parts: dict[bytes, bytes] = field(default_factory=dict)
    checkpoints: dict[tuple[str, str], tuple[str | None, bytes]] = field(default_factory=dict)
    writes: dict[tuple[str, str, str, int], tuple[str, bytes]] = field(default_factory=dict)
    events: list[Entry] = field(default_factory=list)
    done: asyncio.Event = field(default_factory=asyncio.Event)
    error: Exception | None = None

    async def durable(self) -> None:
        await self.done.wait()
        if self.error:
            raise self.error


async def insert_batches(sql: Transaction, batches: list[Batch]) -> None:
    """Write batches whose claims the transaction has checked. Doing it twice changes nothing."""
    parts: list[tuple[Any, ...]] = []
    checkpoints: list[tuple[Any, ...]] = []
    writes: list[tuple[Any, ...]] = []
    events: list[tuple[Any, ...]] = []
    for batch in batches:
        thread, turn, _ = batch.claim
        parts += [(thread, turn, *part) for part in batch.parts.items()]
        checkpoints += [(thread, turn, *key, *rest) for key, rest in batch.checkpoints.items()]
        writes += [(thread, turn, *key, *rest) for key, rest in batch.writes.items()]
        if batch.events:
            data = ormsgpack.packb(batch.events)
            events.append((batch.run, batch.last_event, data))
            sql.signal(run_topic(batch.run), Entries(batch.last_event, batch.events), len(data))
    await sql.insert("parts (thread, turn, digest, data)", parts, "DO NOTHING")
    await sql.insert(
        "checkpoints (thread, turn, ns, checkpoint_id, parent_id, data)",
        checkpoints,
        "(thread, ns, checkpoint_id) DO UPDATE SET data = excluded.data",
    )
    await sql.insert(
        "writes (thread, turn, ns, checkpoint_id, task_id, slot, path, data)",
        writes,
        "(thread, ns, checkpoint_id, task_id, slot, turn) DO UPDATE SET data = excluded.data",
    )
    await sql.insert("events (run, last, data)", events, "DO NOTHING")


class Writer:
    """What one claim has yet to commit. After one failure it commits nothing more."""

    def __init__(
        self, journal: "Journal", claim: Claim, encoder: Encoder, run: int = 0, last_event: int = 0
    ) -> None:
        self.claim = claim
        self.encoder = encoder
        self.batch = Batch(claim, run)
        self.last_event = last_event
        self.error: Exception | None = None
        self.before_commit: Callable[[], None] | None = None
        self.on_error: Callable[[], None] | None = None
        self._journal = journal
        self._sent: Batch | None = None
        self._closed = False

    def add_event(self, name: str, data: bytes) -> None:
        self.batch.events.append((name, data))
        self.submit(urgent=False)

    def submit(self, *, urgent: bool = True) -> Batch:
        """Ask for a commit of the open batch, and return it."""
        if self.error or self._closed:
            self.batch.error = self.error or Superseded()
            self.batch.done.set()
        else:
            self._journal.schedule(self, urgent=urgent)
        return self.batch

    def take(self) -> Batch:
        """Close the open batch and start another."""
        if self.before_commit:
            self.before_commit()
        self._journal.forget(self)
        batch, self.batch = self.batch, Batch(self.claim, self.batch.run)
        batch.parts, self.encoder.fresh = self.encoder.fresh, {}
        batch.last_event = self.last_event + len(batch.events)
        self._sent = batch
        return batch

    def settle(self, batch: Batch, error: Exception | None) -> None:
        batch.error = error
        batch.done.set()
        self._sent = None
        if error is None:
            self.last_event = batch.last_event
            return
        self.error = error
        self._journal.forget(self)
        self.submit()
        if self.on_error:
            self.on_error()

    async def close(self) -> None:
        """Stop the journal's commits. What is left is for the caller to `take` and write."""
        self._closed = True
        self._journal.forget(self)
        self.submit()
        if self._sent:
            await self._sent.done.wait()


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[Writer, None] = {}
        self._urgent = False
        self._task: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def schedule(self, writer: Writer, *, urgent: bool) -> None:
        self._waiting[writer] = None
        if urgent:
            self._start()
        elif self._timer is None and not self._urgent:
            self._tick()

    def forget(self, writer: Writer) -> None:
        self._waiting.pop(writer, None)

    def _tick(self) -> None:
        self._timer = None
        if self._waiting:
            self._timer = asyncio.get_running_loop().call_later(TOKEN_SECONDS, self._tick)
            self._start()

    def _start(self) -> None:
        self._urgent = True
        self._task = self._task or spawn(self._commit_all())

    async def _commit_all(self) -> None:
        try:
            while self._urgent:
                # A step's checkpoint follows its last task's result within this pause, and
                # shares its commit.
                await asyncio.sleep(0)
                taken = [(writer, writer.take()) for writer in list(self._waiting)]
                self._urgent = False
                if taken:
                    await self._commit(taken)
        finally:
            self._task = None

    async def _commit(self, taken: list[tuple[Writer, Batch]]) -> None:
        async def work(sql: Transaction) -> set[str]:
            query = "SELECT claim FROM threads WHERE id IN ? ORDER BY id FOR SHARE"
            rows = await sql.all(query, [writer.claim.thread for writer, _ in taken])
            held = {row["claim"] for row in rows}
            await insert_batches(sql, [batch for _, batch in taken if batch.claim.token in held])
            return held

        try:
            held = await self._database.write_patiently(work)
        except Exception as error:
            for writer, batch in taken:
                writer.settle(batch, error)
            return
        for writer, batch in taken:
            writer.settle(batch, None if writer.claim.token in held else Superseded())
