"""Changes to a thread's stored history as a whole. The caller has locked the thread's row."""

from stepwell.runs.storage.checkpointer import COMMAND_TASK, unpack_checkpoint
from stepwell.runs.storage.codec import Decoder
from stepwell.runs.storage.database import Reader, Row, Transaction

_COLUMNS = {
    "checkpoints": "ns, checkpoint_id, parent_id, turn, data",
    "writes": "ns, checkpoint_id, task_id, slot, turn, path, data",
    "parts": "digest, turn, data",
}
_HEAD = "(SELECT max(checkpoint_id) FROM checkpoints WHERE thread = ? AND ns = '')"


async def delete_history(sql: Transaction, thread: int) -> None:
    for table in _COLUMNS:
        await sql.run(f"DELETE FROM {table} WHERE thread = ?", thread)


async def copy_history(sql: Transaction, source: int, target: int) -> None:
    for table, columns in _COLUMNS.items():
        await sql.run(
            f"INSERT INTO {table} (thread, {columns})"
            f" SELECT CAST(? AS BIGINT), {columns} FROM {table} WHERE thread = ?",
            target,
            source,
        )


async def undo_turn(sql: Transaction, thread: int, turn: int) -> None:
    """Delete all that the latest turn wrote. No earlier turn can refer to a part that it added."""
    for table in _COLUMNS:
        await sql.run(f"DELETE FROM {table} WHERE thread = ? AND turn = ?", thread, turn)


async def undo_last_results(sql: Transaction, thread: int, turn: int) -> None:
    """Delete the turn's results that no checkpoint has taken in."""
    await sql.run(
        "DELETE FROM writes WHERE thread = ? AND ns = '' AND turn = ? AND slot = 0"
        f" AND checkpoint_id = {_HEAD}",
        thread,
        turn,
        thread,
    )


async def undo_command(sql: Transaction, thread: int, turn: int) -> None:
    """Delete a turn's command and the interrupts that followed, keeping its finished tasks."""
    await sql.run(
        "DELETE FROM writes WHERE thread = ? AND turn = ? AND (slot <> 0 OR task_id = ?)",
        thread,
        turn,
        COMMAND_TASK,
    )


async def has_loose_results(sql: Reader, thread: int) -> bool:
    """Whether a task finished in a step that did not."""
    row = await sql.one(
        f"SELECT 1 FROM writes WHERE thread = ? AND ns = '' AND checkpoint_id = {_HEAD}"
        " AND slot = 0 AND task_id <> ? LIMIT 1",
        thread,
        thread,
        COMMAND_TASK,
    )
    return row is not None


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
    needed: dict[str, str | None] = {}
    for row in rows:
        if needed.setdefault(row["ns"], row["checkpoint_id"]) == row["checkpoint_id"]:
            needed[row["ns"]] = await _mark(row, decoder)
            continue
        for table in ("checkpoints", "writes"):
            await sql.run(
                f"DELETE FROM {table} WHERE thread = ? AND ns = ? AND checkpoint_id = ?",
                thread,
                row["ns"],
                row["checkpoint_id"],
            )
    writes = await sql.all("SELECT data FROM writes WHERE thread = ?", thread)
    await decoder.fetch(outputs + [row["data"] for row in writes])
    parts = await sql.all("SELECT digest FROM parts WHERE thread = ?", thread)
    unused = [row["digest"] for row in parts if row["digest"] not in decoder.parts]
    for start in range(0, len(unused), 512):
        query = "DELETE FROM parts WHERE thread = ? AND digest IN ?"
        await sql.run(query, thread, unused[start : start + 512])


async def _mark(row: Row, decoder: Decoder) -> str | None:
    """Note a checkpoint's parts, and return its parent's id if it cannot be read without."""
    _, metadata, values = unpack_checkpoint(row["data"])
    await decoder.fetch([metadata, *values.values()])
    # A delta channel is rebuilt from the writes since its last snapshot.
    is_delta = decoder.decode(metadata).get("counters_since_delta_snapshot")
    return row["parent_id"] if is_delta else None
