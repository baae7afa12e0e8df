"""LangGraph's checkpointer, for one thread.

It is bound to the thread's row, so no config can lead it to another thread, and it writes only
through a claim.
"""

import asyncio
import zlib
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from typing import Any

import ormsgpack
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    PendingWrite,
    get_checkpoint_metadata,
)

from stepwell.runs.errors import Conflict
from stepwell.runs.matching import contains
from stepwell.runs.records import Json
from stepwell.runs.storage.database import Reader, Row, T
from stepwell.runs.storage.journal import Writer
from stepwell.runs.storage.values.classes import Classes
from stepwell.runs.storage.values.codec import Decoder
from stepwell.runs.to_json import jsonable

COMMAND_TASK = "00000000-0000-0000-0000-000000000000"
"""The task that LangGraph files a command's writes under."""

ERROR_SLOT, INTERRUPT_SLOT, RESUME_SLOT = (
    WRITES_IDX_MAP[name] for name in ("__error__", "__interrupt__", "__resume__")
)
UNROUTED_SLOT = 2
"""The result of a node whose router then failed. LangGraph would take the node for a dead end."""
RESULT_SLOTS = [0, UNROUTED_SLOT]
"""A result that its reducer refused moves to the next slot up, out of LangGraph's sight."""

PAGE_ROWS = 100


def unpack_checkpoint(data: bytes) -> tuple[Json, bytes, dict[str, bytes]]:
    """A row's header, its encoded metadata, and its encoded value for each channel."""
    header, metadata, values = ormsgpack.unpackb(zlib.decompress(data))
    return header, metadata, values


def _pack_checkpoint(header: Json, metadata: bytes, values: dict[str, bytes]) -> bytes:
    # A small window: setting up the usual one takes longer than compressing a row does.
    packer = zlib.compressobj(1, zlib.DEFLATED, 11, 3)
    return packer.compress(ormsgpack.packb((header, metadata, values))) + packer.flush()


def wait_from_thread(work: Coroutine[object, None, T], loop: asyncio.AbstractEventLoop) -> T:
    """Run a coroutine for synchronous code, which LangGraph runs in a thread of its own."""
    try:
        running = asyncio.get_running_loop()
    except RuntimeError:
        running = None
    if running is loop:
        work.close()
        raise asyncio.InvalidStateError("Async code must use the async method, such as `aget`.")
    return asyncio.run_coroutine_threadsafe(work, loop).result()


class Checkpointer(BaseCheckpointSaver[int]):
    def __init__(
        self, sql: Reader, thread: int, writer: Writer | None = None, classes: Classes | None = None
    ) -> None:
        super().__init__()
        self.is_blank = False
        """Set it to save the first look at a thread that is known to have no checkpoint."""

        self.hides_unrouted = False
        """Set it while the graph runs, so that a node whose router failed starts again."""

        self.takes_new_answers = False
        """Set it to hide each answer that led to no further question, so that a new one counts."""

        self.head: str | None = None
        """Set it to take this checkpoint for the root graph's latest."""

        self.is_editing = False
        """Set it to record an edit that LangGraph is given as input as the update that it is."""

        self.decoded_bytes = 0
        """The size of all that has been read, with each mention of a part counted."""

        self._sql = sql
        self._thread = thread
        self._writer = writer
        self._classes = classes
        self._loop = asyncio.get_running_loop()
        # The last checkpoint of each namespace: its id, and its channels' versions and encodings.
        self._last: dict[str, tuple[str, ChannelVersions, dict[str, bytes]]] = {}

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if self.is_blank:
            return None
        where = {"checkpoint_ns": "", **config["configurable"]}
        if self.head and not where["checkpoint_ns"]:
            where.setdefault("checkpoint_id", self.head)
        async for saved in self.alist({"configurable": where}, limit=1):
            return saved
        return None

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: Json | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        where = config["configurable"] if config else {}
        below = before["configurable"].get("checkpoint_id") if before else None
        decoder = Decoder(self._sql, self._thread, self._classes)
        while limit is None or limit > 0:
            size = PAGE_ROWS if filter or limit is None else min(limit, PAGE_ROWS)
            page = await self._select(where, below, size)
            rows = [row for row in page if not filter or await _matches(row, filter, decoder)]
            for saved in await self._load(rows[:limit], where.get("thread_id"), decoder):
                yield saved
            if len(page) < size:
                return
            below = page[-1]["checkpoint_id"]
            limit = None if limit is None else limit - len(rows)

    async def _select(self, where: Json, below: str | None, size: int) -> list[Row]:
        tests = {
            "thread = ?": self._thread,
            "ns = ?": where.get("checkpoint_ns"),
            "checkpoint_id = ?": where.get("checkpoint_id") or None,
            "checkpoint_id < ?": below,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        return await self._sql.all(
            f"SELECT ns, checkpoint_id, parent_id, data FROM checkpoints"
            f" WHERE {' AND '.join(given)} ORDER BY checkpoint_id DESC LIMIT ?",
            *given.values(),
            size,
        )

    async def _load(
        self, rows: list[Row], thread_id: str | None, decoder: Decoder
    ) -> list[CheckpointTuple]:
        if not rows:
            return []
        bodies = [unpack_checkpoint(row["data"]) for row in rows]
        writes = await self._read_writes(rows)
        encoded = [data for _, metadata, values in bodies for data in (metadata, *values.values())]
        await decoder.fetch(encoded + [row["data"] for found in writes.values() for row in found])
        if self._writer:
            self._writer.encoder.known.update(decoder.parts)
        loaded, began = [], decoder.decoded_bytes
        for row, (header, metadata, values) in zip(rows, bodies, strict=True):
            ns, checkpoint_id = row["ns"], row["checkpoint_id"]
            self._last[ns] = (checkpoint_id, dict(header["channel_versions"]), values)
            decoded = {channel: decoder.decode(data) for channel, data in values.items()}
            checkpoint: Any = header | {"id": checkpoint_id, "channel_values": decoded}
            pending: list[PendingWrite] = [
                (write["task_id"], channel, value)
                for write in writes.get((ns, checkpoint_id), ())
                for channel, value in decoder.decode(write["data"])
            ]
            parent = _address(thread_id, ns, row["parent_id"]) if row["parent_id"] else None
            here = _address(thread_id, ns, checkpoint_id)
            described = decoder.decode(metadata)
            loaded.append(CheckpointTuple(here, checkpoint, described, parent, pending))
        self.decoded_bytes += decoder.decoded_bytes - began
        return loaded

    async def _read_writes(self, checkpoints: list[Row]) -> dict[tuple[str, str], list[Row]]:
        rows = await self._sql.all(
            "SELECT ns, checkpoint_id, task_id, slot, revision, path, data FROM writes"
            " WHERE thread = ? AND ns IN ? AND checkpoint_id IN ? AND slot NOT IN (1, 3)",
            self._thread,
            list({row["ns"] for row in checkpoints}),
            [row["checkpoint_id"] for row in checkpoints],
        )
        # A later revision adds rows and changes none, so that it can be rolled back. A task's first
        # result stands; of its errors, interrupts and answers, and of commands, the last does.
        chosen: dict[tuple[str, str, str, int], Row] = {}
        for row in sorted(rows, key=lambda row: row["revision"]):
            key = (row["ns"], row["checkpoint_id"], row["task_id"], row["slot"])
            if key not in chosen or row["slot"] or row["task_id"] == COMMAND_TASK:
                chosen[key] = row
        for key in [key for key in chosen if key[3] == RESUME_SLOT]:
            asked = chosen.get((*key[:3], INTERRUPT_SLOT))
            is_last = asked and asked["revision"] < chosen[key]["revision"]
            # An answer that is left with its command would go to the step's next question too.
            if (self.takes_new_answers and is_last) or key[2] == COMMAND_TASK:
                del chosen[key]
        for key in [key for key in chosen if key[3] == UNROUTED_SLOT]:
            if self.hides_unrouted or (*key[:3], 0) in chosen:
                del chosen[key]
        writes: dict[tuple[str, str], list[Row]] = {}
        for row in sorted(chosen.values(), key=lambda r: (r["path"], r["task_id"], r["slot"])):
            writes.setdefault((row["ns"], row["checkpoint_id"]), []).append(row)
        return writes

    def _claimed(self) -> Writer:
        if self._writer is None:
            raise Conflict("This thread was opened only for reading.")
        return self._writer

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        writer, where = self._claimed(), config["configurable"]
        ns, parent_id = where.get("checkpoint_ns", ""), where.get("checkpoint_id")
        versions, self.is_blank = checkpoint["channel_versions"], False
        last_id, last_versions, last_values = self._last.get(ns, ("", {}, {}))
        same = last_values.keys() - new_versions.keys() if last_id == parent_id else set()
        values = {
            channel: last_values[channel]
            if channel in same and last_versions.get(channel) == versions.get(channel)
            else writer.encoder.encode_channel(channel, value)
            for channel, value in checkpoint["channel_values"].items()
        }
        self._last[ns] = (checkpoint["id"], dict(versions), values)
        header = {k: v for k, v in checkpoint.items() if k not in ("id", "channel_values")}
        if self.is_editing:
            metadata = {**metadata, "source": "update"}
        described = writer.encoder.encode(get_checkpoint_metadata(config, metadata))
        data = _pack_checkpoint(header, described, values)
        writer.batch.checkpoints[ns, checkpoint["id"]] = (parent_id, data)
        batch = writer.submit()
        # LangGraph starts a run's first step without waiting for its input to be stored, but
        # holds back the step's own checkpoint. Not waiting here lets the two share a commit.
        if not (batch.run and not ns and metadata.get("source") == "input"):
            await batch.durable()
        return _address(where["thread_id"], ns, checkpoint["id"])

    def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, object]],
        task_id: str,
        task_path: str = "",
    ) -> Coroutine[object, None, None]:
        # Not `async def`: the result joins the batch at once, so that it shares a commit with the
        # event that LangGraph emits next to announce it.
        writer, where = self._claimed(), config["configurable"]
        slots: dict[int, list[tuple[str, object]]] = {}
        for write in writes:
            slots.setdefault(WRITES_IDX_MAP.get(write[0], 0), []).append(write)
        # Beside an error, this channel means that an error handler has taken over.
        if {0, ERROR_SLOT} <= slots.keys() and "__error_source_node__" not in dict(writes):
            slots[UNROUTED_SLOT] = slots.pop(0)
        for slot, some in slots.items():
            key = (where.get("checkpoint_ns", ""), where["checkpoint_id"], task_id, slot)
            try:
                data = writer.encoder.encode_writes(some[-1:] if slot < 0 else some)
            except Exception as error:
                return _fail(error)
            writer.batch.writes[key] = (task_path, data)
        return writer.submit().durable()

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return wait_from_thread(self.aget_tuple(config), self._loop)

    def put(self, *arguments: Any, **named: Any) -> RunnableConfig:
        return wait_from_thread(self.aput(*arguments, **named), self._loop)

    def put_writes(self, *arguments: Any, **named: Any) -> None:
        async def put() -> None:
            await self.aput_writes(*arguments, **named)

        wait_from_thread(put(), self._loop)

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        async def collect() -> Sequence[CheckpointTuple]:
            return [saved async for saved in self.alist(config, **options)]

        return iter(wait_from_thread(collect(), self._loop))


async def _fail(error: Exception) -> None:
    """LangGraph may be inside a callback, where an error that is raised at once would be lost."""
    raise error


async def _matches(row: Row, wanted: Json, decoder: Decoder) -> bool:
    metadata = await decoder.load(unpack_checkpoint(row["data"])[1])
    return contains(jsonable(metadata), jsonable(wanted))


def _address(thread_id: str | None, ns: str, checkpoint_id: str) -> RunnableConfig:
    where = {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}
    return {"configurable": where}
