"""AgentCP's messages, each a list of blocks. All that arrives is a stranger's JSON."""

import json
import re
import time
from dataclasses import dataclass

from stepwell.runs.records import Json
from stepwell.text import storable


@dataclass(frozen=True)
class PeerMessage:
    session_id: str
    sender: str
    """In lower case, as ids are domain names."""
    blocks: list[Json]
    id: str = ""
    receivers: tuple[str, ...] = ()

    def first(self, *kinds: str) -> Json | None:
        return next((each for each in self.blocks if each.get("type") in kinds), None)

    @property
    def text(self) -> str:
        texts = (
            content_of(each) for each in self.blocks if each.get("type") in ("content", "text")
        )
        return "\n".join(texts).strip()


def read_message(data: Json) -> PeerMessage:
    """What the SDK received. Whatever is not a block is left out."""
    try:
        parsed = json.loads(data["message"])
    except (ValueError, RecursionError):
        parsed = []
    items = parsed if isinstance(parsed, list) else [parsed]
    return PeerMessage(
        str(data.get("session_id")),
        str(data.get("sender")).lower(),
        [item for item in items if isinstance(item, dict)],
        str(data.get("message_id", "")),
        tuple(re.split("[;,]", str(data.get("receiver")).lower())),
    )


def content_of(given: Json) -> str:
    content = given.get("content")
    return storable(content) if isinstance(content, str) else ""


def block(kind: str, content: str, **siblings: object) -> Json:
    """The status is `success` even for an error, which only its type marks."""
    timestamp = time.time_ns() // 1_000_000
    return {
        "type": kind,
        "status": "success",
        "timestamp": timestamp,
        "content": content,
    } | siblings
