"""What the engine lends to the memory tools. A graph that runs elsewhere has none of it."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Protocol

from typing_extensions import TypedDict

from stepwell.tools.memory.passages import Passage


class Note(TypedDict):
    id: str
    text: str
    created_at: str


class Notebook(Protocol):
    """One user's notes."""

    async def read(self) -> list[Note]:
        """Oldest first."""

    async def add(self, text: str) -> None: ...

    async def delete(self, note_id: str) -> bool:
        """Whether there was such a note."""


class LentMemory(Protocol):
    @property
    def notebook(self) -> Notebook | None:
        """None where the run names no user."""

    async def first_notes(self) -> list[Note]:
        """The notes as the run first found them, so that its prompts all start alike."""

    async def search(self, own: Sequence[Passage] | None, query: str, limit: int) -> list[Passage]:
        """The best of this thread's passages, and of those in the user's other threads.

        With None for `own`, the thread's stored messages are searched.
        """


current_memory: ContextVar[LentMemory | None] = ContextVar("current_memory", default=None)
