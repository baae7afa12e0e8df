"""Keeping a part for as long as the state, a run's request or a run's events need it.

The state's parts carry a revision. The others are *loose*, and go with their last hold. Whoever
adds a hold or removes one has locked the thread's row.
"""

from stepwell.runs.storage.database import Row, Transaction
from stepwell.runs.storage.values.codec import DIGESTS_A_QUERY
from stepwell.runs.storage.values.texts import Mentions

LOOSE = -1
FOR_EVENTS, FOR_REQUEST = 0, 1

_IS_HELD = "EXISTS (SELECT 1 FROM holds WHERE thread = parts.thread AND digest = parts.digest)"


async def hold(sql: Transaction, thread: int, run: int, purpose: int, mentions: Mentions) -> None:
    """Store those of the parts that the thread lacks, and hold them all."""
    digests = [*mentions.strings, *mentions.pieces]
    for start in range(0, len(digests), DIGESTS_A_QUERY):
        some = digests[start : start + DIGESTS_A_QUERY]
        query = "SELECT digest FROM parts WHERE thread = ? AND digest IN ?"
        stored = {row["digest"] for row in await sql.all(query, thread, some)}
        new = [(thread, LOOSE, d, mentions.stored_form(d)) for d in some if d not in stored]
        await sql.insert("parts (thread, revision, digest, data)", new, "DO NOTHING")
        rows = [(thread, digest, run, purpose) for digest in some]
        await sql.insert("holds (thread, digest, run, purpose)", rows, "DO NOTHING")


async def drop_from_state(sql: Transaction, test: str, *values: object) -> None:
    """The state no longer needs the parts that pass the test."""
    await sql.run(f"DELETE FROM parts WHERE {test} AND NOT {_IS_HELD}", *values)
    await sql.run(f"UPDATE parts SET revision = {LOOSE} WHERE {test}", *values)


async def let_go(sql: Transaction, holds: list[Row]) -> None:
    """Delete rows of `holds`, and the loose parts that nothing else holds."""
    grouped: dict[tuple[int, int, int], list[bytes]] = {}
    for row in holds:
        grouped.setdefault((row["thread"], row["run"], row["purpose"]), []).append(row["digest"])
    for (thread, run, purpose), digests in sorted(grouped.items()):
        await sql.run("SELECT 1 FROM threads WHERE id = ? FOR UPDATE", thread)
        for start in range(0, len(digests), DIGESTS_A_QUERY):
            some, test = digests[start : start + DIGESTS_A_QUERY], "thread = ? AND digest IN ?"
            query = f"DELETE FROM holds WHERE {test} AND run = ? AND purpose = ?"
            await sql.run(query, thread, some, run, purpose)
            query = f"DELETE FROM parts WHERE {test} AND revision = {LOOSE} AND NOT {_IS_HELD}"
            await sql.run(query, thread, some)
