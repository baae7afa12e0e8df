"""What has been learnt of one model on one server. It is kept in the home folder for a day."""

import asyncio
import contextlib
import functools
import hashlib
import time
import uuid
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

KEPT_SECONDS = 24 * 3600


class RequestForm(BaseModel):
    """How the server wants a request, where that differs from the usual."""

    model_config = ConfigDict(frozen=True)

    dropped: frozenset[str] = frozenset()
    """Parameters, and fields of messages, that it refuses."""
    limit_name: Literal["max_tokens", "max_completion_tokens"] | None = None
    most_output_tokens: int | None = None
    lacks_json_schema: bool = False
    lacks_system_role: bool = False
    needs_no_reasoning: bool = False
    needs_reasoning_back: bool = False
    needs_signed_calls: bool = False
    needs_plain_call_ids: bool = False
    """Nine letters or digits, as the chat templates of Mistral's models demand."""
    needs_key_header: bool = False
    needs_responses_api: bool = False
    is_opaque_stale: bool = False
    """It can no longer verify what it sent with this thread's replies. Never remembered."""


class Known(BaseModel):
    model_config = ConfigDict(frozen=True)

    since: float = 0
    form: RequestForm = RequestForm()
    lacks_tools: bool = False
    thinks_aloud: bool = False
    """Its text starts with reasoning, of which only the end is marked."""
    refused_media: tuple[str, ...] = ()
    """Whole kinds, such as `image`, and the digests of single blocks."""
    window_tokens: int | None = None
    window_asked_at: float = 0
    truncates: bool = False
    """It drops what does not fit its window, and reports no error."""
    streamed_up_to: int = 0
    """The size of prompt up to which a reply is shown before its usage is known."""
    cleared_up_to: int = 0
    """The size of prompt up to which a low count of tokens has proved harmless."""


class Quirks:
    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._known = Known()
        if path:
            with contextlib.suppress(OSError, ValueError):  # What is lost is learnt again.
                self._known = Known.model_validate_json(path.read_bytes())

    @property
    def known(self) -> Known:
        if self._known.since and time.time() - self._known.since > KEPT_SECONDS:
            self._known = Known()
        return self._known

    async def learn(self, **facts: object) -> None:
        known = self.known
        if any(getattr(known, name) != value for name, value in facts.items()):
            self._known = known.model_copy(update={"since": known.since or time.time(), **facts})
            await asyncio.to_thread(self._save)

    async def forget(self) -> None:
        if self._known != Known():
            self._known = Known()
            await asyncio.to_thread(self._save)

    def _save(self) -> None:
        if self._path:
            with contextlib.suppress(OSError):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                draft = self._path.with_suffix(f".{uuid.uuid4().hex}")
                draft.write_text(self._known.model_dump_json(exclude_defaults=True), "utf-8")
                draft.replace(self._path)


@functools.cache
def quirks_of(home: Path, identity: str) -> Quirks:
    """One object for the whole process. The identity may hold a secret, so it is hashed."""
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]
    return Quirks(home / "model-servers" / f"{digest}.json")
