"""The notes that are kept about a user, and the search of threads by their words."""

from typing import Annotated

from fastapi import APIRouter, Query

from stepwell.api.http.context import Caller
from stepwell.runs.memory.resource import MOST_THREADS, ThreadMatch
from stepwell.tools.memory.lent import Note

router = APIRouter(tags=["Memory"])

Named = Annotated[str | None, Query(description="Under `auth`, the caller is the user.")]


@router.get("/memory")
async def list_notes(caller: Caller, user: Named = None) -> list[Note]:
    """The notes that the user's threads start with, oldest first."""
    return await caller.engine.memory.notes(caller.owner, user)


@router.delete("/memory/{note_id}", status_code=204)
async def delete_note(note_id: str, caller: Caller, user: Named = None) -> None:
    """Delete one note."""
    await caller.engine.memory.delete_note(caller.owner, user, note_id)


@router.get("/messages")
async def search_messages(
    query: str, caller: Caller, limit: Annotated[int, Query(ge=1, le=MOST_THREADS)] = 10
) -> list[ThreadMatch]:
    """The threads in which these words were said, best first, with a passage of each."""
    return await caller.engine.memory.search(caller.owner, query, limit)
