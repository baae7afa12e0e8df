"""What a reply carries that only its own model can read, and wants back: signatures and reasoning.

It is stored in the message's `additional_kwargs`, and no other model is sent it.
"""

from typing import cast

from langchain_core.messages import AIMessage, BaseMessage
from typing_extensions import TypedDict

from stepwell.turns import text_of

OPAQUE = "opaque"
REASONING = "reasoning_content"
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking")


class Opaque(TypedDict, total=False):
    model: str
    fields: dict[str, object]
    """Of the message."""
    calls: list[dict[str, object]]
    """Further fields of each call, in order."""
    blocks: list[dict[str, object]]
    """Blocks of content that stood before the text."""


def opaque_of(message: BaseMessage) -> Opaque:
    stored = message.additional_kwargs.get(OPAQUE)
    return cast(Opaque, stored) if isinstance(stored, dict) else {}


def reasoning_of(message: BaseMessage) -> str:
    if not (extras := message.additional_kwargs):
        return ""
    return str(extras.get(REASONING) or opaque_of(message).get("fields", {}).get("reasoning", ""))


def name_of(model: object) -> str:
    return str(getattr(model, "model_name", None) or getattr(model, "model", type(model).__name__))


def blocks_to_keep(reply: AIMessage, model: str) -> dict[str, object]:
    """A stored reply's content is plain text, so its blocks of reasoning are kept beside it."""
    blocks = [] if isinstance(reply.content, str) else reply.content
    thoughts = [b for b in blocks if isinstance(b, dict) and b.get("type") in _THOUGHTS]
    return {OPAQUE: opaque_of(reply) | {"model": model, "blocks": thoughts}} if thoughts else {}


def with_blocks(message: BaseMessage, model: str) -> BaseMessage:
    kept = opaque_of(message)
    if not kept.get("blocks") or kept.get("model") != model:
        return message
    text = [{"type": "text", "text": said}] if (said := text_of(message)) else []
    return message.model_copy(update={"content": [*kept["blocks"], *text]})
