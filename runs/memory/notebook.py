"""One user's notes. They are not in the store, which all of a key's users can read."""

import asyncio
from collections.abc import Coroutine
from hashlib import sha256

from stepwell.runs.records import timestamp
from stepwell.runs.storage.database import Database, T, Transaction, Work
from stepwell.tools.memory.lent import Note


async def on_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[object, None, T]) -> T:
    """A graph that is called with `invoke` runs its tools on another loop than the database's."""
    if asyncio.get_running_loop() is loop:
        return await work
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


class StoredNotebook:
    def __init__(self, database: Database, owner: str, user_key: str) -> None:
        self._database = database
        self._loop = asyncio.get_running_loop()
        self._whose = (owner, user_key)
        self._theirs = f"owner = ? AND user_key = ? AND {database.project.owns}"

    async def read(self) -> list[Note]:
        query = f"SELECT * FROM notes WHERE {self._theirs} ORDER BY created_at, note_id"
        return [
            Note(id=row["note_id"], text=row["text"], created_at=row["created_at"])
            for row in await on_loop(self._loop, self._database.reader.all(query, *self._whose))
        ]

    async def add(self, text: str) -> None:
        # The id follows from the text, so a write that is made twice adds one note.
        note_id = sha256(f"{self._whose}{text}".encode()).hexdigest()[:12]
        row = (*self._whose, self._database.project.key, note_id, timestamp(), text)
        into = "notes (owner, user_key, project, note_id, created_at, text)"
        await self._write(lambda sql: sql.insert(into, [row], "DO NOTHING"))

    async def delete(self, note_id: str) -> bool:
        async def work(sql: Transaction) -> bool:
            query = f"DELETE FROM notes WHERE {self._theirs} AND note_id = ? RETURNING 1"
            return bool(await sql.all(query, *self._whose, note_id)) or sql.repeated

        return await self._write(work)

    async def _write(self, work: Work[T]) -> T:
        return await on_loop(self._loop, self._database.write(work))
