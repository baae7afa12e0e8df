"""Memory as a caller reaches it, and as it is lent to a run."""

import asyncio
from collections.abc import Sequence
from weakref import WeakValueDictionary

from typing_extensions import TypedDict

from stepwell.runs.access.gate import Permit, Who, owner_of
from stepwell.runs.access.rules import Refused
from stepwell.runs.errors import Invalid, NotFound
from stepwell.runs.execution.services import Borrower, Services
from stepwell.runs.memory.notebook import StoredNotebook, on_loop
from stepwell.runs.records import Json
from stepwell.runs.storage.memory_rows import NOBODY, user_key, user_key_of_run
from stepwell.tools.memory.lent import Note, current_memory
from stepwell.tools.memory.passages import Passage, pieces
from stepwell.words import terms

MOST_THREADS = 1000
MOST_QUERY_CHARS = 2000
EXCERPT_BYTES = 300


class ThreadMatch(TypedDict):
    thread_id: str
    role: str
    text: str
    created_at: str


class Memory:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()

    def lend(self, borrower: Borrower) -> None:
        current_memory.set(RunMemory(self._services, self, borrower))

    def lock(self, *scope: object) -> asyncio.Lock:
        """Held during a search, so that two in one process do not index the same threads."""
        return self._locks.setdefault(scope, asyncio.Lock())

    async def search(self, who: Who, query: str, limit: int = 10) -> list[ThreadMatch]:
        """The caller's threads in which these words were said, best first, with a passage each."""
        from stepwell.runs.memory.search import by_thread

        if not query.strip() or len(query) > MOST_QUERY_CHARS:
            raise Invalid(f"Give words to search for, of at most {MOST_QUERY_CHARS} characters.")
        permit = await permit_search(self._services, who, limit := min(limit, MOST_THREADS))
        if not (wanted := _exact_terms(query)):
            return []
        async with self.lock(permit.owner, permit.user_id):
            found = await by_thread(self._services.database, permit, wanted, limit)
        return [
            ThreadMatch(
                thread_id=thread["thread_id"],
                role=passage.role,
                text=_excerpt(passage.text, set(wanted)),
                created_at=passage.said_at,
            )
            for thread, passage in found
        ]

    async def notes(self, who: Who, user: str | None) -> list[Note]:
        """Under `auth` they are the caller's own, whatever `user` says."""
        return await self._notebook(who, user).read()

    async def delete_note(self, who: Who, user: str | None, note_id: str) -> None:
        if not (
            note_id.isascii()
            and note_id.isalnum()
            and await self._notebook(who, user).delete(note_id)
        ):
            raise NotFound(f"There is no note {note_id!r}.")
        self._services.forget_prompts()

    def _notebook(self, who: Who, user: str | None) -> StoredNotebook:
        if (key := user_key(who, user)) == NOBODY:
            raise Invalid("Notes belong to a user: name one with `user`, or sign in.")
        return StoredNotebook(self._services.database, owner_of(who), key)


class RunMemory:
    """Made for every run, so it does nothing until it is asked."""

    def __init__(self, services: Services, memory: Memory, borrower: Borrower) -> None:
        self._services = services
        self._memory = memory
        self._borrower = borrower
        self._loop = asyncio.get_running_loop()
        self._user_key = key = user_key_of_run(borrower.who, borrower.spec)
        owner = borrower.run["owner"]
        self.notebook = None if key == NOBODY else StoredNotebook(services.database, owner, key)
        self._first_notes: list[Note] | None = None

    async def first_notes(self) -> list[Note]:
        if self._first_notes is None:
            self._first_notes = await self.notebook.read() if self.notebook else []
        return self._first_notes

    async def search(self, own: Sequence[Passage] | None, query: str, limit: int) -> list[Passage]:
        from stepwell.tools.memory.ranking import search_among

        spec = self._borrower.spec
        if spec.checkpoint:  # What is stored is the branch that this run has left.
            own = own or []
        if not spec.has_memory:
            return await asyncio.to_thread(search_among, own or [], query, limit)
        return await on_loop(self._loop, self._search_index(own, query, limit))

    async def _search_index(
        self, own: Sequence[Passage] | None, query: str, limit: int
    ) -> list[Passage]:
        from stepwell.runs.memory.search import Asker, for_run

        run, key = self._borrower.run, self._user_key
        permit = Permit(run["owner"])
        try:
            if key != NOBODY:
                permit = await permit_search(self._services, self._borrower.who, limit)
        except Refused:
            key = NOBODY
        async with self._memory.lock(run["owner"], key or run["thread"]):
            asker = Asker(run["thread"], own, key, permit)
            return await for_run(self._services.database, asker, query, limit)


async def permit_search(services: Services, who: Who, limit: int) -> Permit:
    asked: Json = {"metadata": None, "values": {}, "status": None, "limit": limit, "offset": 0}
    return await services.gate.permit(who, "threads", "search", **asked)


def _exact_terms(query: str) -> list[str]:
    """A list of threads shows every match, so one character of a longer word must not be one."""
    from stepwell.tools.memory.ranking import MOST_TERMS

    wanted: list[str] = []
    for found in map(terms, query.split()):
        paired = {character for term in found if len(term) == 2 for character in term}
        wanted += [term for term in found if term.isascii() or term not in paired]
    return list(dict.fromkeys(wanted))[:MOST_TERMS]


def _excerpt(text: str, wanted: set[str]) -> str:
    best = max(
        pieces(text, EXCERPT_BYTES), key=lambda piece: len(wanted.intersection(terms(piece)))
    )
    return " ".join(best.split())
