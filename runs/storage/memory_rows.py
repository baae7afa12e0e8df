"""Whose memory a thread is part of, and taking its words out of the index again.

A thread's `user_key` is that of the one user who has run on it. Only the engine writes it, so no
metadata can move a thread into someone's memory.
"""

from hashlib import sha256

from stepwell.runs.access.gate import USERS, Who, owner_of, user_of
from stepwell.runs.records import Json, RunSpec
from stepwell.runs.storage.database import Row, Transaction

NOBODY = ""
SEVERAL = "*"
"""A thread that two users have run on is in neither's memory."""


def user_key(who: Who, named: object = None) -> str:
    """Under `auth` only the identity counts, and a guest's is shared by all guests."""
    if owner_of(who) == USERS:
        user = user_of(who)
        named = user.identity if user and user.is_authenticated else None
    name = str(named) if type(named) in (str, int) else ""
    return sha256(name.encode(errors="surrogatepass")).hexdigest()[:32] if name.strip() else NOBODY


def user_key_of_run(who: Who, spec: RunSpec) -> str:
    named = spec.context.get("user", spec.config.get("configurable", {}).get("user"))
    return user_key(who, named) if spec.has_memory else NOBODY


def joined(first: str, second: str) -> str:
    return first or second if NOBODY in (first, second) or first == second else SEVERAL


async def add_user(sql: Transaction, thread: Row, key: str) -> Json:
    """The columns that the caller must store once this user has come to a locked thread."""
    if thread["hidden"] or (key := joined(thread["user_key"], key)) == thread["user_key"]:
        return {}
    await unindex(sql, thread)
    return {"user_key": key, "indexed_at": ""}


async def unindex(sql: Transaction, thread: Row) -> None:
    if thread["indexed_at"]:
        await drop_spans(sql, "thread = ?", thread["id"])


async def drop_spans(sql: Transaction, test: str, *values: object) -> None:
    """Their segments hold their words, and go too. The next search packs the rest anew."""
    rows = await sql.all(f"DELETE FROM spans WHERE {test} RETURNING segment", *values)
    if segments := sorted({row["segment"] for row in rows} - {None}):
        await sql.run("DELETE FROM segments WHERE id IN ?", segments)
