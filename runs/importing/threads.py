"""Importing threads, each one whole or not at all.

A thread's history is written under a hidden thread, a little at a time. One last transaction gives
it its real id. What a killed import leaves is dropped by the next one, or else expires.
"""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from itertools import groupby
from typing import Literal, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP
from langgraph.constants import TASKS
from langgraph.types import StateSnapshot

from stepwell.errors import SettingsError
from stepwell.runs.access.gate import USERS
from stepwell.runs.catalog import Graph
from stepwell.runs.errors import Unavailable
from stepwell.runs.execution.claims import Result
from stepwell.runs.execution.queue import new_id
from stepwell.runs.execution.services import Services
from stepwell.runs.execution.state_repair import unvalidated
from stepwell.runs.importing.sources import SavedStep, SaverTables, open_source
from stepwell.runs.importing.values import PassedOver, ValueReader
from stepwell.runs.matching import MAX_ID_CHARS, is_id
from stepwell.runs.records import Failure, Json, stored_time, timestamp
from stepwell.runs.storage import history, thread_rows
from stepwell.runs.storage.checkpointer import Checkpointer
from stepwell.runs.storage.database import Transaction
from stepwell.runs.storage.journal import Claim, Superseded, Writer, insert_batches
from stepwell.runs.storage.project import shared_assistant_id
from stepwell.runs.storage.room.erasing import finish_deletions
from stepwell.runs.storage.values.classes import Classes

PAGE_STEPS = 200
PAGE_BYTES = 2**21
DRAFT_SECONDS = 86_400


class Verdict(NamedTuple):
    thread_id: str
    kind: Literal["imported", "present", "passed over"]
    reason: str = ""


@dataclass(frozen=True)
class ImportOptions:
    graph_id: str | None = None
    owner: str | None = None
    metadata: Json = field(default_factory=dict)
    thread_ids: Sequence[str] = ()
    as_data: bool = False


async def import_threads(
    services: Services, source: str, options: ImportOptions
) -> AsyncIterator[Verdict]:
    importer = _Importer(services, options)
    with closing(open_source(source)) as tables:
        for thread_id in dict.fromkeys(options.thread_ids) or tables.thread_ids():
            try:
                with tables.snapshot():
                    verdict = await importer.bring(tables, thread_id)
            except (SettingsError, Unavailable):
                raise
            except Exception as error:
                known = isinstance(error, PassedOver)
                reason = str(error) if known else f"{type(error).__name__}: {error}"
                verdict = Verdict(thread_id, "passed over", services.settings.redact(reason))
            yield verdict


def _choose_graph(services: Services, named: str | None) -> str:
    ids = services.catalog.ids
    if named is None and len(ids) > 1:
        raise SettingsError(f"Name the threads' graph with --graph: one of {', '.join(ids)}.")
    services.catalog.check(named or ids[0])
    return named or ids[0]


def _choose_owner(services: Services, options: ImportOptions) -> str:
    """Refuses an owner with whom nobody would see the threads."""
    keys = services.settings.api_keys
    if options.owner is None and services.config and services.config.sections.get("auth"):
        if not options.metadata:
            raise SettingsError(
                'The config has "auth": give the threads the --metadata by which its handlers'
                ' know their user, such as \'{"owner": "ID"}\'.'
            )
        return USERS
    if (options.owner or "") not in (keys or [""]):
        names = ", ".join(keys) or "there are none"
        raise SettingsError(f"--owner must name one of STEPWELL_API_KEYS ({names}).")
    return options.owner or ""


class _Importer:
    def __init__(self, services: Services, options: ImportOptions) -> None:
        self._services = services
        self._database = services.database
        self._as_data = options.as_data
        self._graph_id = graph_id = _choose_graph(services, options.graph_id)
        self._owner = _choose_owner(services, options)
        self._ids = {"graph_id": graph_id, "assistant_id": shared_assistant_id(graph_id)}
        self._metadata = options.metadata | self._ids

    async def bring(self, tables: SaverTables, thread_id: str) -> Verdict:
        sql = self._database.reader
        if not is_id(thread_id) or not 0 < len(thread_id) <= MAX_ID_CHARS:
            raise PassedOver(f"an id is 1 to {MAX_ID_CHARS} printable characters with no slash")
        if (head := tables.head(thread_id)) is None:
            raise PassedOver("the source has no checkpoint of its main graph")
        if there := await thread_rows.find_thread(sql, self._owner, thread_id):
            query = "SELECT 1 FROM checkpoints WHERE thread = ? AND ns = '' AND checkpoint_id = ?"
            if await sql.one(query, there["id"], head):
                return Verdict(thread_id, "present")
            raise PassedOver("a thread with that id is here, without the source's last step")
        token = new_id()
        claim = await self._database.write(lambda tx: self._draft(tx, thread_id, token), slow=True)
        writer = self._services.writer(claim)
        try:
            await self._publish(thread_id, writer, await self._fill(tables, thread_id, writer))
        except Superseded:
            raise PassedOver("another import has taken it over") from None
        except Exception:
            await writer.close()
            await self._database.write(lambda tx: _discard(tx, claim), slow=True)
            raise
        finally:
            await finish_deletions(self._database)
        return Verdict(thread_id, "imported")

    async def _draft(self, sql: Transaction, thread_id: str, token: str) -> Claim:
        name = f"import/{sha256(thread_id.encode()).hexdigest()}"
        query = f"SELECT * FROM threads WHERE owner = ? AND thread_id = ? AND {sql.project.owns}"
        if left := await sql.one(f"{query} FOR UPDATE", self._owner, name):
            await thread_rows.remove_thread(sql, left)
        draft = await thread_rows.add_thread(sql, self._owner, name, {}, hidden=True)
        if draft is None:
            raise PassedOver("another import has taken it over")
        await sql.update("threads", draft["id"], claim=token, expires_at=timestamp(DRAFT_SECONDS))
        return Claim(draft["id"], 1, token)

    async def _fill(self, tables: SaverTables, thread_id: str, writer: Writer) -> Json:
        """Write the history, and return the thread's columns as its graph reads that."""
        services, key = self._services, writer.claim.thread
        config: RunnableConfig = {"configurable": {"thread_id": thread_id, **self._ids}}
        store = services.store(self._owner)
        async with services.catalog.open(self._graph_id, config, store, "threads.read") as graph:
            reader = ValueReader(Classes(graph), as_data=self._as_data)
            times: list[str] = []
            nodes: set[str] = set()
            for page in _pages(tables.steps(thread_id, reader), reader):
                saver = Checkpointer(self._database.reader, key, writer)
                await _store(saver, thread_id, page)
                times += [stored_time(datetime.fromisoformat(s.checkpoint["ts"])) for s in page]
                times = [min(times), max(times)]
                nodes.update(n for s in page if not s.ns for n in s.checkpoint["versions_seen"])
            bound = unvalidated(services.bind(graph, self._owner, key))
            state = await bound.aget_state({"configurable": {"thread_id": thread_id}})
            await self._check_fit(graph, key, nodes, state)
        days = services.settings.thread_retention_days
        if days and times[-1] <= timestamp(-days * 86_400):
            raise PassedOver(
                "it is older than STEPWELL_THREAD_RETENTION_DAYS, and would be deleted"
            )
        result = Result.of("success", state, paused=True, failure=self._failure(state))
        dates = {"created_at": times[0], "updated_at": times[-1], "state_updated_at": times[-1]}
        return result.thread_columns(writer.encoder) | dates

    async def _check_fit(self, graph: Graph, key: int, ran: set[str], state: StateSnapshot) -> None:
        """One database often holds the threads of several graphs."""
        ran = {node for node in ran if not node.startswith("__")}
        if ran and not ran & graph.nodes.keys():
            raise PassedOver(f"graph {self._graph_id} has none of its nodes, such as {min(ran)}")
        head = state.config["configurable"]["checkpoint_id"]
        asked = await history.questions_at(self._database.reader, key, "", head, only_open=True)
        if asked and not state.tasks:
            raise PassedOver(f"it waits at an interrupt in a node that {self._graph_id} lacks")

    def _failure(self, state: StateSnapshot) -> Failure | None:
        """A saver keeps only an error's `repr`, and keeps it even if a later try went well."""
        for task in state.tasks:
            if task.error and task.name in state.next:
                text = self._services.settings.redact(str(task.error))
                return {"error": text.partition("(")[0], "message": text}
        return None

    async def _publish(self, thread_id: str, writer: Writer, columns: Json) -> None:
        await writer.close()
        batch, claim = writer.take(), writer.claim

        async def work(sql: Transaction) -> None:
            draft = await thread_rows.lock_thread(sql, claim.thread)
            if draft is None or draft["claim"] != claim.token:
                raise Superseded
            # The draft takes the place of a new thread, which has shown that the id is free.
            new = await thread_rows.add_thread(sql, self._owner, thread_id, {})
            if new is None:
                raise PassedOver("a thread with that id was made here meanwhile")
            await thread_rows.remove_thread(sql, new)
            await insert_batches(sql, [batch])
            shown: thread_rows.ThreadRow = {**new, "id": claim.thread}
            metadata = await thread_rows.merge_metadata(sql, shown, self._metadata)
            row = {name: value for name, value in {**new}.items() if name != "id"} | columns
            row |= {"metadata": metadata, "revision": 1, "status": columns["end_status"]}
            await sql.update("threads", claim.thread, **row)

        await self._database.write(work)


async def _discard(sql: Transaction, claim: Claim) -> None:
    draft = await thread_rows.lock_thread(sql, claim.thread)
    if draft and draft["claim"] == claim.token:
        await thread_rows.remove_thread(sql, draft)


def _pages(steps: Iterator[SavedStep], reader: ValueReader) -> Iterator[list[SavedStep]]:
    page: list[SavedStep] = []
    start = 0
    for step in steps:
        page.append(step)
        if len(page) >= PAGE_STEPS or reader.bytes_read - start >= PAGE_BYTES:
            yield page
            page, start = [], reader.bytes_read
    if page:
        yield page


async def _store(saver: Checkpointer, thread_id: str, page: list[SavedStep]) -> None:
    """All at once, so that the page shares a commit."""
    puts: list[Coroutine[object, None, object]] = []
    for ns, parent_id, checkpoint, metadata, writes in [_modernised(step) for step in page]:
        where = {"thread_id": thread_id, "checkpoint_ns": ns}
        parent: RunnableConfig = {"configurable": where | {"checkpoint_id": parent_id}}
        here: RunnableConfig = {"configurable": where | {"checkpoint_id": checkpoint["id"]}}
        puts.append(saver.aput(parent, checkpoint, metadata, checkpoint["channel_versions"]))
        # Apart from its result, a task's error is one of an earlier try, as the source takes it.
        tasks = groupby(writes, lambda w: (w.task_id, w.path, w.channel in WRITES_IDX_MAP))
        for (task_id, path, _), some in tasks:
            puts.append(
                saver.aput_writes(here, [(w.channel, w.value) for w in some], task_id, path)
            )
    for result in await asyncio.gather(*puts, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


def _modernised(step: SavedStep) -> SavedStep:
    """With whole numbers for versions, as ours are, and an old format's sends in their channel."""

    def counted(versions: Json) -> Json:
        # A saver's version is a count, a dot and a random number.
        return {name: int(str(text).partition(".")[0] or 0) for name, text in versions.items()}

    checkpoint = step.checkpoint
    versions = checkpoint["channel_versions"] = counted(checkpoint["channel_versions"])
    checkpoint["versions_seen"] = {n: counted(v) for n, v in checkpoint["versions_seen"].items()}
    if sends := checkpoint.pop("pending_sends", None):
        checkpoint["channel_values"][TASKS] = sends
        versions[TASKS] = max(versions.values(), default=1)
    return step
