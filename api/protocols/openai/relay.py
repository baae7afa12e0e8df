"""From a graph's messages, which can be withdrawn, to a stream that can only grow."""

import time
from dataclasses import dataclass, field

from stepwell.errors import ModelError

HELD_BYTES = 200
HELD_SECONDS = 0.5


@dataclass
class _Draft:
    pieces: list[str] = field(default_factory=list)
    size_bytes: int = 0
    started: float = field(default_factory=time.monotonic)


class Relay:
    """Decides which text a client gets. Each method returns the pieces to send now.

    The start of a message is held back. Remarks before tool calls and false starts are short, so
    they end there unseen, while an answer streams from then on.
    """

    def __init__(self) -> None:
        self._drafts: dict[str, _Draft] = {}
        self._open_id: str | None = None
        self._sent: list[str] = []

    def add(self, message_id: str, text: str) -> list[str]:
        if message_id == self._open_id:
            self._sent.append(text)
            return [text]
        draft = self._drafts.setdefault(message_id, _Draft())
        draft.pieces.append(text)
        draft.size_bytes += len(text.encode())
        is_ripe = draft.size_bytes >= HELD_BYTES or time.monotonic() - draft.started >= HELD_SECONDS
        if self._open_id is not None or not is_ripe:
            return []
        gap = ["\n\n"] if self._sent else []
        self._open_id, self._sent = message_id, self._drafts.pop(message_id).pieces
        return gap + self._sent

    def finish(self, message_id: str) -> None:
        """The model completed this message, so whatever was sent of it stands."""
        if message_id == self._open_id:
            self._open_id = None

    def conclude(self, answer: str) -> list[str]:
        """The rest of the answer. Raises if the client holds text that the model took back."""
        sent = "".join(self._sent)
        if sent and (answer.startswith(sent) or sent.strip() == answer.strip()):
            return [answer[len(sent) :]]
        if self._open_id is not None:
            raise ModelError(
                "The model broke off and then answered differently, so the text so far is void:"
                " ask again."
            )
        drafts = (draft.pieces for draft in self._drafts.values())
        pieces = next((pieces for pieces in drafts if "".join(pieces) == answer), [answer])
        return ["\n\n", *pieces] if sent else pieces
