"""A thread's stored history as a whole. Whoever changes it has locked the thread's row."""

from typing import NamedTuple

from stepwell.runs.storage.checkpointer import (
    COMMAND_TASK,
    ERROR_SLOT,
    INTERRUPT_SLOT,
    RESULT_SLOTS,
    RESUME_SLOT,
    unpack_checkpoint,
)
from stepwell.runs.storage.database import Reader, Row, Transaction
from stepwell.runs.storage.values.codec import DIGESTS_A_QUERY, Decoder
from stepwell.runs.storage.values.holds import LOOSE, drop_from_state

_COLUMNS = {
    "checkpoints": "ns, checkpoint_id, parent_id, revision, data",
    "writes": "ns, checkpoint_id, task_id, slot, revision, path, data",
    "parts": "digest, revision, data",
}
_AT_HEAD = (
    "thread = ? AND ns = '' AND checkpoint_id ="
    " (SELECT max(checkpoint_id) FROM checkpoints WHERE thread = ? AND ns = '')"
)


async def copy_history(sql: Transaction, source: int, target: int) -> None:
    for table, columns in _COLUMNS.items():
        await sql.run(
            f"INSERT INTO {table} (thread, {columns})"
            f" SELECT CAST(? AS BIGINT), {columns} FROM {table}"
            f" WHERE thread = ? AND revision <> {LOOSE}",
            target,
            source,
        )


async def undo_revision(sql: Transaction, thread: int, revision: int) -> None:
    """Delete all that the latest revision wrote. No earlier one refers to a part that it added."""
    test = "thread = ? AND revision = ?"
    for table in ("checkpoints", "writes"):
        await sql.run(f"DELETE FROM {table} WHERE {test}", thread, revision)
    await drop_from_state(sql, test, thread, revision)


async def undo_command(sql: Transaction, thread: int, revision: int) -> None:
    """Delete a revision's command and the interrupts that followed, keeping its finished tasks."""
    query = "DELETE FROM writes WHERE thread = ? AND revision = ? AND (slot < 0 OR task_id = ?)"
    await sql.run(query, thread, revision, COMMAND_TASK)


async def unmerged_results(sql: Reader, thread: int, *, are_refused: bool = False) -> list[str]:
    """The tasks that finished in a step that did not."""
    rows = await sql.all(
        f"SELECT task_id FROM writes WHERE {_AT_HEAD} AND slot IN ? AND task_id <> ? ORDER BY path",
        *(thread, thread, [slot + are_refused for slot in RESULT_SLOTS], COMMAND_TASK),
    )
    return list(dict.fromkeys(row["task_id"] for row in rows))


async def mark_refused(sql: Transaction, thread: int, tasks: list[str], is_refused: bool) -> None:
    """Take those tasks' results out of LangGraph's sight, or bring them back."""
    slots = [slot + (not is_refused) for slot in RESULT_SLOTS]
    await sql.run(
        f"UPDATE writes SET slot = slot + ? WHERE {_AT_HEAD} AND slot IN ? AND task_id IN ?",
        *(1 if is_refused else -1, thread, thread, slots, tasks),
    )


async def has_finished_work(sql: Reader, thread: int, revision: int) -> bool:
    """Whether a node has finished in this revision. Taking in the request is no such work."""
    row = await sql.one(
        "SELECT 1 FROM writes WHERE thread = ? AND revision = ? AND slot >= 0 AND task_id <> ?"
        " AND path NOT IN ('', '~__pregel_pull, __start__') LIMIT 1",
        *(thread, revision, COMMAND_TASK),
    )
    return row is not None


class Question(NamedTuple):
    """An interrupt, and the node that it stopped."""

    id: str
    node: str
    is_first: bool


async def head_of(sql: Reader, thread: int, ns: str) -> str:
    query = "SELECT max(checkpoint_id) AS value FROM checkpoints WHERE thread = ? AND ns = ?"
    return await sql.value(query, thread, ns) or ""


async def questions_at(
    sql: Reader,
    thread: int,
    ns: str,
    checkpoint_id: str,
    *,
    only_open: bool,
    before: int = 0,
) -> list[Question]:
    """Each task's last question, of the revisions `before` one. If open, its task is not done."""
    rows = await sql.all(
        "SELECT task_id, slot, revision, path, CASE WHEN slot < 0 THEN data END AS data FROM writes"
        " WHERE thread = ? AND ns = ? AND checkpoint_id = ? AND slot <> ?"
        " ORDER BY revision, slot",
        *(thread, ns, checkpoint_id, ERROR_SLOT),
    )
    rows = [row for row in rows if not before or row["revision"] < before]
    finished = {row["task_id"] for row in rows if only_open and row["slot"] in (0, 1)}
    latest: dict[str, list[Question]] = {}
    is_answered = False
    for row in rows:
        is_answered |= row["slot"] == RESUME_SLOT
        if row["slot"] == INTERRUPT_SLOT and row["task_id"] not in finished:
            [(_, asked)] = await Decoder(sql, thread).load(row["data"])
            node, is_first = row["path"].partition(", ")[2], not is_answered
            is_first &= row["task_id"] not in latest
            latest[row["task_id"]] = [
                Question(each.id, node, is_first)
                for each in (asked if isinstance(asked, list | tuple) else [asked])
            ]
    return list({each.id: each for some in latest.values() for each in some}.values())


async def before_edits(sql: Reader, thread: int) -> tuple[str, str] | None:
    """If edits came after the last question: their namespace, and the checkpoint before them."""
    query = "SELECT ns, checkpoint_id FROM checkpoints WHERE thread = ? ORDER BY 2 DESC LIMIT 1"
    [latest] = await sql.all(query, thread)
    ns, at = latest["ns"], latest["checkpoint_id"]
    query = "SELECT * FROM checkpoints WHERE thread = ? AND ns = ? AND checkpoint_id = ?"
    while (row := await sql.one(query, thread, ns, at)) and row["parent_id"]:
        metadata = await Decoder(sql, thread).load(unpack_checkpoint(row["data"])[1])
        if metadata.get("source") != "update" or await questions_at(
            sql, thread, ns, at, only_open=True
        ):
            break
        at = row["parent_id"]
    return None if at == latest["checkpoint_id"] else (ns, at)


async def progress_mark(sql: Reader, thread: int) -> str:
    """Text that changes whenever a step or a task of the thread finishes."""
    steps = await sql.value("SELECT count(*) AS value FROM checkpoints WHERE thread = ?", thread)
    query = "SELECT count(*) AS value FROM writes WHERE thread = ? AND slot = 0"
    return f"{steps} {await sql.value(query, thread)}"


async def keep_latest(sql: Transaction, thread: int, outputs: list[bytes]) -> None:
    """Delete all but the last checkpoint of each namespace, and the parts of the given values."""
    decoder = Decoder(sql, thread)
    rows = await sql.all(
        "SELECT ns, checkpoint_id, parent_id, data FROM checkpoints WHERE thread = ?"
        " ORDER BY checkpoint_id DESC",
        thread,
    )
    # An answer after edits is meant for the question that came before them.
    edited = await before_edits(sql, thread) if rows else None
    asked = edited if edited and await questions_at(sql, thread, *edited, only_open=True) else None
    needed: dict[str, str | None] = {}
    for row in rows:
        if needed.setdefault(row["ns"], row["checkpoint_id"]) == row["checkpoint_id"]:
            needed[row["ns"]] = await _fetch_parts(row, decoder)
            if asked and row["ns"] == asked[0] and row["checkpoint_id"] > asked[1]:
                needed[row["ns"]] = row["parent_id"]
            continue
        for table in ("checkpoints", "writes"):
            query = f"DELETE FROM {table} WHERE thread = ? AND ns = ? AND checkpoint_id = ?"
            await sql.run(query, thread, row["ns"], row["checkpoint_id"])
    writes = await sql.all("SELECT data FROM writes WHERE thread = ?", thread)
    await decoder.fetch(outputs + [row["data"] for row in writes])
    query = f"SELECT digest FROM parts WHERE thread = ? AND revision <> {LOOSE}"
    parts = await sql.all(query, thread)
    unused = [row["digest"] for row in parts if row["digest"] not in decoder.parts]
    for start in range(0, len(unused), DIGESTS_A_QUERY):
        some = unused[start : start + DIGESTS_A_QUERY]
        await drop_from_state(sql, "thread = ? AND digest IN ?", thread, some)


async def _fetch_parts(row: Row, decoder: Decoder) -> str | None:
    """Fetch a checkpoint's parts, and return its parent's id if it cannot be read without."""
    _, metadata, values = unpack_checkpoint(row["data"])
    await decoder.fetch([metadata, *values.values()])
    # A delta channel is rebuilt from the writes since its last snapshot.
    is_delta = decoder.decode(metadata).get("counters_since_delta_snapshot")
    return row["parent_id"] if is_delta else None
