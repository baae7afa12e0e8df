"""The part of a thread that the model gets to see. The stored thread stays whole.

Nothing is left out until the window is full. Then a whole block goes at once, so that the next
requests keep their start, and the provider's prefix cache keeps hitting.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from stepwell.model.opaque import reasoning_of
from stepwell.turns import calls_of, paired, text_of, withheld_in

WITHHELD = "[Withheld: the model's provider refused to read this.]"
CUT = "… [cut]"
SMALLEST_CUT_TOKENS = 40
LEAST_WORK_TOKENS = 2_000
"""A model that sees only answers, and no calls, learns to make none."""


@dataclass(frozen=True)
class _Earlier:
    """An earlier turn, whole, and as what was said without its calls and results."""

    start: int
    whole: list[BaseMessage]
    talk: list[BaseMessage]
    talk_tokens: int
    work_tokens: int


def count_tokens(text: str) -> int:
    """A cautious estimate: three ASCII characters to a token, or one Chinese character."""
    return len(text if text.isascii() else text.encode(errors="replace")) // 3 + 1


def size_of(messages: Sequence[BaseMessage]) -> int:
    size = 0
    for message in messages:
        size += count_tokens(text_of(message)) + count_tokens(reasoning_of(message)) + 6
        for call in calls_of(message):
            size += count_tokens(str(call["args"])) + 12
    return size


def density(messages: Sequence[BaseMessage]) -> float:
    """How far the estimate may fall short for these, as some models spend a token on each digit."""
    text = "".join(map(text_of, messages))
    return 1 + sum(map(text.count, "0123456789")) / count_tokens(text)


def fit(
    messages: Sequence[BaseMessage],
    *,
    tokens: int,
    turns: int | None,
    withheld: Collection[str] = (),
) -> tuple[list[BaseMessage], bool]:
    """The latest turn and the earlier ones that fit, and whether any were left out.

    The thread is read from its end, and only as far as the window reaches.
    """
    newest_first = _turns(messages, set(withheld))
    start, latest = next(newest_first)
    longest = tokens // 2  # The same in later turns, so that a result does not change with age.
    latest = _cut_results(latest, longest)
    room = tokens - size_of(latest)
    if room < tokens // 8:  # A long job does not push out all that was said before it.
        room = min(tokens // 8, tokens - size_of(_cut_results(latest, 0)))
    earlier = _read_back(itertools.islice(newest_first, turns), room, longest)
    earlier = earlier[: _turns_to_keep(earlier, room, turns)]
    history = _with_recent_work(earlier, room)
    first = earlier[-1].start if earlier else start
    return [*history, *_fit_turn(latest, tokens - size_of(history))], first > 0


def _turns(
    messages: Sequence[BaseMessage], hidden: set[str]
) -> Iterator[tuple[int, list[BaseMessage]]]:
    """Where each turn starts, and its messages. What precedes the first question goes with it."""
    end = len(messages)
    questions = (at for at in range(end - 1, -1, -1) if messages[at].type == "human")
    later_ones = (at for at, _ in itertools.pairwise(questions))
    for start in itertools.chain(later_ones, [0]):
        turn, end = [m for m in messages[start:end] if m.type != "system"], start
        hidden |= withheld_in(turn)
        yield start, [_blank(m) if m.id in hidden else m for m in paired(turn)]


def _read_back(
    turns: Iterator[tuple[int, list[BaseMessage]]], room: int, cap: int
) -> list[_Earlier]:
    """Newest first, for as long as what was said fits."""
    found: list[_Earlier] = []
    for start, turn in turns:
        whole = [_shorten(message, cap) for message in turn]
        talk = [m for m in whole if m.type != "tool" and not calls_of(m)]
        if not found and size_of(talk) > room:  # A follow-up needs the turn before it most.
            whole = talk = [_shorten(message, room // 3) for message in talk]
        size = size_of(talk)
        if (room := room - size) < 0:
            break
        work = size_of(whole) - size if len(whole) > len(talk) else 0
        found.append(_Earlier(start, whole, talk, size, work))
    return found


def _turns_to_keep(earlier: Sequence[_Earlier], room: int, cap: int | None) -> int:
    """What was said comes first, but the latest calls and results keep a share of the room."""
    if not earlier:
        return 0
    last = earlier[0]
    share = max(room // 2, min(room * 3 // 4, LEAST_WORK_TOKENS))
    share = max(share, last.work_tokens if last.talk_tokens + last.work_tokens <= room else 0)
    talk = itertools.accumulate(turn.talk_tokens for turn in earlier)
    work = itertools.accumulate(turn.work_tokens for turn in earlier)
    needs = [said + min(done, share) for said, done in zip(talk, work, strict=True)]
    most = max(_count_within(needs, room), 1)
    least = min(_count_within(needs, room * 3 // 4), (most + 1) // 2 if most == cap else most)
    return _steady([turn.start for turn in earlier], least, most)


def _with_recent_work(earlier: Sequence[_Earlier], room: int) -> list[BaseMessage]:
    room -= sum(turn.talk_tokens for turn in earlier)
    work = list(itertools.accumulate(turn.work_tokens for turn in earlier))
    if (count := _count_within(work, room)) < len(earlier):
        count = _steady([turn.start for turn in earlier], _count_within(work, room // 4), count)
    shown = [turn.whole if age < count else turn.talk for age, turn in enumerate(earlier)]
    return [message for turn in reversed(shown) for message in turn]


def _fit_turn(turn: list[BaseMessage], tokens: int) -> list[BaseMessage]:
    """The older results share half of the room, so that the newest can stay whole."""
    if size_of(turn) <= tokens:
        return turn
    half = (tokens - size_of(turn[:1])) // 2
    starts = [at for at, message in enumerate(turn) if calls_of(message)][::-1]
    rounds = (size_of(turn[a:b]) for b, a in itertools.pairwise([len(turn), *starts]))
    sizes = list(itertools.accumulate(rounds))
    count = _steady(starts, _count_within(sizes, half // 4), _count_within(sizes, half) or 1)
    edge = starts[count - 1] if starts else len(turn)
    older = _squeeze(turn[:edge], tokens - half)
    if size_of(older) > tokens - half:
        return _squeeze(turn, tokens)
    return [*older, *_squeeze(turn[edge:], tokens - size_of(older))]


def _count_within(totals: Sequence[int], room: int) -> int:
    return sum(total <= room for total in totals)


def _steady(starts: Sequence[int], least: int, most: int) -> int:
    """How many of these, newest first, to keep: a choice that holds while more are added.

    It ends at the roundest place in the thread, which stays the roundest until it is out of range.
    """
    if most <= 1 or starts[most - 1] == 0:
        return most
    low, high = starts[most - 1], starts[max(least, 1) - 1]
    bits = ((low - 1) ^ high).bit_length() - 1
    return sum(start >= high >> bits << bits for start in starts)


def _squeeze(messages: list[BaseMessage], tokens: int) -> list[BaseMessage]:
    """Cut the results evenly until all fits. The user's own words are never cut."""
    cap = tokens
    while size_of(squeezed := _cut_results(messages, cap)) > tokens and cap > SMALLEST_CUT_TOKENS:
        cap = cap * 4 // 5
    return squeezed


def _cut_results(messages: list[BaseMessage], tokens: int) -> list[BaseMessage]:
    return [_shorten(m, tokens) if m.type == "tool" else m for m in messages]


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
