"""The part of a thread that the model gets to see. The stored thread stays whole."""

from collections.abc import Collection, Sequence

from langchain_core.messages import BaseMessage

from stepwell.model.opaque import reasoning_of
from stepwell.turns import calls_of, paired, text_of, withheld_in

WITHHELD = "[Withheld: the model's provider refused to read this.]"
CUT = "… [cut]"
SMALLEST_CUT_TOKENS = 40


def count_tokens(text: str) -> int:
    """A cautious estimate: three ASCII characters to a token, or one Chinese character."""
    return len(text.encode(errors="replace")) // 3 + 1


def size_of(messages: Sequence[BaseMessage]) -> int:
    return sum(
        count_tokens(text_of(message))
        + count_tokens(reasoning_of(message))
        + sum(count_tokens(str(call["args"])) + 12 for call in calls_of(message))
        + 6
        for message in messages
    )


def density(messages: Sequence[BaseMessage]) -> float:
    """How far the estimate may fall short for these, as some models spend a token on each digit."""
    text = "".join(map(text_of, messages))
    return 1 + sum(map(text.count, "0123456789")) / count_tokens(text)


def fit(
    messages: Sequence[BaseMessage], *, tokens: int, turns: int, withheld: Collection[str] = ()
) -> tuple[list[BaseMessage], bool]:
    """The latest turn and the earlier ones that fit, and whether any were left out.

    Turns leave in blocks, so that the prompt keeps its start, and the provider's prefix cache
    keeps hitting, for several turns in a row.
    """
    starts = [0, *[index for index, m in enumerate(messages) if m.type == "human"][1:]]
    bounds = list(zip(starts, [*starts[1:], len(messages)], strict=True))[-turns - 1 :]
    hidden = withheld_in(messages[bounds[0][0] :]).union(withheld)
    *earlier, latest = (
        [_blank(m) if m.id in hidden else m for m in paired(messages[a:b]) if m.type != "system"]
        for a, b in bounds
    )
    latest = _squeeze(latest, tokens)
    room = tokens - size_of(latest)
    kept: list[list[BaseMessage]] = []
    for turn in reversed(earlier):
        shortened = [_shorten(message, tokens // 3) for message in turn]
        if not kept and size_of(shortened) > room:  # A follow-up needs the turn before it most.
            shortened = [_shorten(m, room // 3) for m in turn if _is_talk(m)]
        if (room := room - size_of(shortened)) < 0:
            break
        kept.insert(0, shortened)
    left_out = len(starts) - 1 - len(kept)
    block = 1 << max(((len(kept) + 1) // 2).bit_length() - 1, 0)
    kept = kept[-left_out % block :]
    return [message for turn in (*kept, latest) for message in turn], left_out > 0


def _is_talk(message: BaseMessage) -> bool:
    return message.type != "tool" and not calls_of(message)


def _squeeze(turn: list[BaseMessage], tokens: int) -> list[BaseMessage]:
    """Cut a turn's results until it fits. The user's own words are never cut."""
    cap = tokens // 3
    while True:
        squeezed = [_shorten(m, cap) if m.type == "tool" else m for m in turn]
        if cap <= SMALLEST_CUT_TOKENS or size_of(squeezed) <= tokens:
            return squeezed
        cap = cap * 2 // 3


def _shorten(message: BaseMessage, tokens: int) -> BaseMessage:
    text, tokens = text_of(message), max(tokens, SMALLEST_CUT_TOKENS)
    if count_tokens(text) <= tokens:
        return message
    start = text.encode(errors="replace")[: tokens * 3].decode(errors="ignore")
    return message.model_copy(update={"content": start + CUT})


def _blank(message: BaseMessage) -> BaseMessage:
    update: dict[str, object] = {"content": WITHHELD, "additional_kwargs": {}}
    if calls := calls_of(message):
        update["tool_calls"] = [call | {"args": {}} for call in calls]
    return message.model_copy(update=update)
