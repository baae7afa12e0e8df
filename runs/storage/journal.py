"""The one way that checkpoints, task results and events reach the database.

Whatever all the runs of this process have written since the last commit goes into the next one.
That transaction first checks each writer's claim on its thread, so a process that has lost a run
can write nothing more. Readers hear of an event only once it is durable.
"""

import asyncio
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from stepwell.runs.errors import Conflict
from stepwell.runs.storage.database import Database, Transaction, spawn
from stepwell.runs.storage.values.codec import Encoder
from stepwell.runs.storage.values.event_rows import (
    Entries,
    Entry,
    EventPacker,
    pack_plainly,
    rows_of,
)
from stepwell.runs.storage.values.holds import FOR_EVENTS, LOOSE, hold
from stepwell.runs.storage.values.texts import Mentions
from stepwell.runs.streaming.signals import run_topic

# A step's last result, its events and its checkpoint come a pass or two of the event loop apart.
# Waiting for a writer to be still that long costs microseconds, and puts them in one commit.
STEP_PASSES = 3
# Tokens that have already arrived come a few passes apart too, and wait for each other this long.
BURST_PASSES = 6
BURST_SECONDS = 0.02
# Tokens alone cause a commit no more often than this.
TOKEN_SECONDS = 0.004

# Readers in this process are handed a commit's events up to this size. They look up any more.
NEWS_BYTES = 2 * 2**20


class Superseded(Conflict):
    """The claim is gone: the thread was deleted, or another run or process took it over."""

    def __init__(self) -> None:
        super().__init__("The thread was deleted or taken by a run while this was under way.")


class Claim(NamedTuple):
    """The right to write one revision of a thread: what one run or one edit adds to it."""

    thread: int
    revision: int
    token: str


@dataclass
class Batch:
    claim: Claim
    run: int
    last_event: int = 0
    parts: dict[bytes, bytes] = field(default_factory=dict)
    checkpoints: dict[tuple[str, str], tuple[str | None, bytes]] = field(default_factory=dict)
    writes: dict[tuple[str, str, str, int], tuple[str, bytes]] = field(default_factory=dict)
    events: list[Entry] = field(default_factory=list)
    """The events as readers get them, up to `NEWS_BYTES`. `packed` has them all."""

    packed: list[bytes] = field(default_factory=list)
    event_bytes: int = 0
    mentions: Mentions | None = None
    done: asyncio.Event = field(default_factory=asyncio.Event)
    error: Exception | None = None

    def add_last_event(self, name: str, data: bytes) -> None:
        """Add an event to a batch that its writer has given up."""
        self.events.append((name, data))
        self.packed.append(pack_plainly(name, data))
        self.last_event += 1

    async def durable(self) -> None:
        await self.done.wait()
        if self.error:
            raise self.error


async def insert_batches(sql: Transaction, batches: list[Batch]) -> None:
    """Write batches whose claims the transaction has checked. Doing it twice changes nothing."""
    parts: list[tuple[object, ...]] = []
    checkpoints: list[tuple[object, ...]] = []
    writes: list[tuple[object, ...]] = []
    events: list[tuple[object, ...]] = []
    for batch in batches:
        thread, revision, _ = batch.claim
        parts += [(thread, revision, *part) for part in batch.parts.items()]
        checkpoints += [(thread, revision, *key, *rest) for key, rest in batch.checkpoints.items()]
        writes += [(thread, revision, *key, *rest) for key, rest in batch.writes.items()]
        if batch.packed:
            events += [(batch.run, *row) for row in rows_of(batch.packed, batch.last_event)]
            news = Entries(batch.last_event, batch.events)
            is_small = batch.event_bytes <= NEWS_BYTES
            sql.signal(run_topic(batch.run), news if is_small else None, batch.event_bytes)
    await sql.insert(
        "parts (thread, revision, digest, data)",
        parts,
        "(thread, digest) DO UPDATE SET revision = excluded.revision"
        f" WHERE parts.revision = {LOOSE}",
    )
    for batch in batches:
        if batch.mentions:
            await hold(sql, batch.claim.thread, batch.run, FOR_EVENTS, batch.mentions)
    await sql.insert(
        "checkpoints (thread, revision, ns, checkpoint_id, parent_id, data)",
        checkpoints,
        "(thread, ns, checkpoint_id) DO UPDATE SET data = excluded.data",
    )
    await sql.insert(
        "writes (thread, revision, ns, checkpoint_id, task_id, slot, path, data)",
        writes,
        "(thread, ns, checkpoint_id, task_id, slot, revision) DO UPDATE SET data = excluded.data",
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
        self._packer = EventPacker()
        self._numbered = last_event

    def add_event(self, name: str, data: bytes, series: Hashable = None) -> None:
        """Each event of a `series` is much like the one before it."""
        if self.error:
            return
        batch = self.batch
        self._numbered += 1
        batch.packed.append(self._packer.pack(self._numbered, name, data, series))
        batch.event_bytes += len(data)
        if batch.event_bytes <= NEWS_BYTES:
            batch.events.append((name, data))
        self.submit(urgent=False)

    @property
    def is_open(self) -> bool:
        return not (self.error or self._closed)

    @property
    def backlog_bytes(self) -> int:
        """What the events that wait for a commit hold in memory."""
        return self._packer.waiting_bytes

    def submit(self, *, urgent: bool = True) -> Batch:
        """Ask for a commit of the open batch, and return it."""
        if not self.is_open:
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
        batch.last_event, batch.mentions = self._numbered, self._packer.take()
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


@dataclass(slots=True)
class _Wait:
    since: float
    last_pass: int
    urgent_pass: int | None = None

    def is_over(self, passes: int, now: float) -> bool:
        if self.urgent_pass is not None:
            return (
                passes - self.last_pass >= STEP_PASSES or passes - self.urgent_pass > BURST_PASSES
            )
        return passes - self.last_pass >= BURST_PASSES or now - self.since > BURST_SECONDS


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[Writer, _Wait] = {}
        self._passes = 0
        self._tokens_at = 0.0
        self._sleeping = False
        self._next: asyncio.Handle | None = None
        self._task: asyncio.Task[None] | None = None

    def schedule(self, writer: Writer, *, urgent: bool) -> None:
        wait = self._waiting.get(writer)
        if wait is None:
            wait = self._waiting[writer] = _Wait(time.monotonic(), self._passes)
        wait.last_pass = self._passes
        if urgent and wait.urgent_pass is None:
            wait.urgent_pass = self._passes
        if self._task is None and (self._next is None or (urgent and self._sleeping)):
            self._look_soon()

    def forget(self, writer: Writer) -> None:
        self._waiting.pop(writer, None)

    def _look_soon(self) -> None:
        if self._next:
            self._next.cancel()
        self._sleeping = False
        self._next = asyncio.get_running_loop().call_soon(self._look) if self._waiting else None

    def _look(self) -> None:
        """Once a pass of the event loop, commit the writers that have finished what they began."""
        self._passes += 1
        now = time.monotonic()
        only_tokens = all(wait.urgent_pass is None for wait in self._waiting.values())
        if only_tokens and now < self._tokens_at:
            self._sleeping = True
            self._next = asyncio.get_running_loop().call_later(
                self._tokens_at - now, self._look_soon
            )
            return
        due = [writer for writer, wait in self._waiting.items() if wait.is_over(self._passes, now)]
        if not due:
            self._look_soon()
            return
        if only_tokens:
            self._tokens_at = now + TOKEN_SECONDS
        self._task = spawn(self._commit([(writer, writer.take()) for writer in due]))

    async def _commit(self, taken: list[tuple[Writer, Batch]]) -> None:
        errors = await self._write([batch for _, batch in taken])
        for (writer, batch), error in zip(taken, errors, strict=True):
            writer.settle(batch, error)
        self._task = None
        self._look_soon()

    async def _write(self, batches: list[Batch]) -> list[Exception | None]:
        async def work(sql: Transaction) -> set[str]:
            query = "SELECT claim FROM threads WHERE id IN ? ORDER BY id FOR SHARE"
            rows = await sql.all(query, [batch.claim.thread for batch in batches])
            held = {row["claim"] for row in rows}
            await insert_batches(sql, [batch for batch in batches if batch.claim.token in held])
            return held

        try:
            held = await self._database.write_patiently(work)
        except Exception as error:
            if len(batches) == 1:
                return [error]
            # One run's data, too large for the disk perhaps, must not fail the others.
            return [(await self._write([batch]))[0] for batch in batches]
        return [None if batch.claim.token in held else Superseded() for batch in batches]
