"""What can be said of a thread without reading its whole state."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from stepwell.runs.storage.checkpointer import unpack_checkpoint
from stepwell.runs.storage.database import Reader
from stepwell.runs.storage.values.codec import Decoder
from stepwell.runs.to_json import jsonable
from stepwell.turns import own_words

TITLE_CHARS = 80
_ROOT = "FROM checkpoints WHERE thread = ? AND ns = '' ORDER BY checkpoint_id"
_USERS = ("human", "user")


class CheckpointLink(TypedDict):
    checkpoint_id: str
    parent_checkpoint_id: str | None


async def checkpoint_links(sql: Reader, thread: int) -> list[CheckpointLink]:
    """The tree of the root graph's checkpoints, oldest first."""
    rows = await sql.all(f"SELECT checkpoint_id, parent_id {_ROOT}", thread)
    return [
        {"checkpoint_id": row["checkpoint_id"], "parent_checkpoint_id": row["parent_id"]}
        for row in rows
    ]


async def opening_words(sql: Reader, thread: int) -> str:
    """The start of the thread's first question, or else of the first text in its first input."""
    first = await sql.value(f"SELECT data AS value {_ROOT} LIMIT 1", thread)
    channels = unpack_checkpoint(first)[2] if first else {}
    given = channels.get("__start__") or channels.get("messages")
    opening = jsonable(await Decoder(sql, thread).load(given))
    text = next((text for text in _texts(opening) if text.strip()), "")
    return " ".join(own_words(text)[: 4 * TITLE_CHARS].split())[:TITLE_CHARS]


def _texts(value: object) -> Iterator[str]:
    """Takes messages in each form that LangChain does, and passes over all but the user's."""
    match value:
        case str():
            yield value
        case {"messages": messages}:
            yield from _texts(messages)
        case {"role": role, "content": content} | {"type": role, "content": content}:
            yield from _texts(content) if role in _USERS else ()
        case {"type": str(), **block}:
            yield from _texts(block.get("text"))
        case ["human" | "user" | "ai" | "assistant" | "system" as role, content]:
            yield from _texts(content) if role in _USERS else ()
        case dict() | list():
            for item in value.values() if isinstance(value, dict) else value:
                yield from _texts(item)
