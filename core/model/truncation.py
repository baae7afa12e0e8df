"""Learning a server's window, and noticing when it drops part of a prompt with no error.

The reported count of prompt tokens gives that away. But a cache can lower the count too, and
tokenizers differ, so a low count from an unknown server is put to a test first.
"""

import re
import sys
import time
from collections.abc import Awaitable, Callable, Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from stepwell.errors import phrase
from stepwell.model.faults import Fault
from stepwell.model.quirks import KEPT_SECONDS
from stepwell.model.request import Prompt, Request
from stepwell.notes import notes_of
from stepwell.turns import latest_turn, text_of

SMALLEST_WINDOW = 2048
USUAL_SMALL_WINDOW = 4096
ASK_ABOVE_TOKENS = 1000
ASK_AGAIN_SECONDS = 60
_CHINESE = re.compile("[\u3400-\u9fff]+")
_SMALL_PADDING = "Read all of what follows before you reply.\n"
_LARGE_PADDING = " ".join(f"Line {number} is here only to be counted." for number in range(120))

Counter = Callable[[list[BaseMessage] | None], Awaitable[int]]


async def learn_window(request: Request, *, is_urgent: bool = False) -> bool:
    """Ask the server unless it was asked lately. True if the window has changed."""
    profile, quirks = request.profile, request.profile.quirks
    # A server of one's own may be restarted with another window at any time.
    wait = ASK_AGAIN_SECONDS if profile.is_self_hosted else KEPT_SECONDS
    is_due = is_urgent or time.time() - quirks.known.window_asked_at > wait
    ask = getattr(request.model, "ask_for_window", None)
    if not ask or not is_due or profile.is_window_known:
        return False
    before = profile.window_tokens
    await quirks.learn(window_asked_at=time.time())
    tokens, truncates = await ask()
    if tokens:
        await quirks.learn(window_tokens=tokens, truncates=truncates or quirks.known.truncates)
    return profile.window_tokens != before


def is_at_risk(request: Request, prompt: Prompt) -> bool:
    """Whether the reply must stay unseen until its usage shows that the prompt was read whole."""
    known = request.profile.quirks.known
    if known.truncates and known.window_tokens:
        return prompt.tokens > known.window_tokens
    if not request.profile.is_self_hosted or known.window_tokens:
        return False
    is_large = prompt.tokens > max(USUAL_SMALL_WINDOW, known.streamed_up_to)
    return is_large and prompt.thread_tokens > SMALLEST_WINDOW


async def find_truncation(
    request: Request, prompt: Prompt, reply: AIMessage, count: Counter
) -> Fault | None:
    """`count` sends other messages in the same way, and gives their reported size.

    Given None, it sends the least that it can: a few words, and no tools.
    """
    quirks = request.profile.quirks
    if prompt.tokens < SMALLEST_WINDOW * 3 // 4 or request.profile.is_window_known:
        return None
    read = reply.usage_metadata["input_tokens"] if reply.usage_metadata else 0
    # Ollama states a window only once the model is loaded.
    if reply.response_metadata.get("system_fingerprint") == "fp_ollama":
        is_unsure = not quirks.known.window_tokens or prompt.tokens > quirks.known.window_tokens
        await learn_window(request, is_urgent=is_unsure and request.profile.is_self_hosted)
    is_suspect = prompt.tokens > quirks.known.cleared_up_to and _is_suspect(prompt, reply, read)
    if is_suspect:
        await learn_window(request, is_urgent=request.profile.is_self_hosted)
    window = quirks.known.window_tokens if quirks.known.truncates else None
    if window and prompt.tokens > window * 3 // 4:
        return _too_long(window) if _has_overflowed(prompt, read, window) else None
    if is_suspect:
        if not (trusted := await _size_to_trust(prompt, read, count)):
            await quirks.learn(truncates=True)
            guess = read if _is_round(read) else max(_next_power(read), USUAL_SMALL_WINDOW)
            return _too_long(min(guess, window or guess))
        await quirks.learn(cleared_up_to=trusted)
    if is_at_risk(request, prompt):  # Windows are powers of two, so this much more will fit.
        share = _next_power(read) / read if read > SMALLEST_WINDOW else 2
        await quirks.learn(streamed_up_to=int(prompt.tokens * share))
    return None


def _has_overflowed(prompt: Prompt, read: int, window: int) -> bool:
    is_full = read > window * 15 // 16 or _fewest_tokens(prompt.sent) > window
    is_halved = 0 <= read - window // 2 <= 8  # Ollama frees half of a window that overflows.
    return is_full or is_halved or _is_low(prompt, read)


def _is_suspect(prompt: Prompt, reply: AIMessage, read: int) -> bool:
    details = reply.usage_metadata.get("input_token_details", {}) if reply.usage_metadata else {}
    is_at_an_edge = _is_round(read) and prompt.tokens > read
    # A growing thread meets many round counts by chance, and each test costs a whole request.
    if not _is_usual_window(read) and 0 < _grown_from_last(prompt, read) <= read:
        is_at_an_edge = False
    return is_at_an_edge or _is_low(prompt, read, details.get("cache_read") or 0)


def _is_low(prompt: Prompt, read: int, cached: int = 0) -> bool:
    """Whether fewer tokens were counted than were sent, yet as many as any server would keep."""
    system, *thread = prompt.sent
    if read < min(_fewest_tokens([system, *thread[-1:]]), SMALLEST_WINDOW // 2):
        return False
    return read + cached < max(_fewest_tokens(prompt.sent), _grown_from_last(prompt, read))


def _grown_from_last(prompt: Prompt, read: int) -> int:
    """A closer bound: what the server counted for the last reply, and all that came since."""
    turn = latest_turn(prompt.shown) if prompt.is_whole else ()
    # A turn that made calls is shown in less detail once it is over, so its count is no bound.
    if len(turn) == 1 and [m.type for m in prompt.shown[-3:]] == ["human", "ai", "human"]:
        turn = prompt.shown[-2:]
    for place in range(len(turn) - 1, -1, -1):
        if turn[place].type == "ai":
            before = notes_of(turn[place]).get("prompt_tokens", 0)
            return before + _fewest_tokens(turn[place:]) * 3 // 4 if 0 < before != read else 0
    return 0


async def _size_to_trust(prompt: Prompt, read: int, count: Counter) -> int:
    """Up to which size of prompt a low count is harmless, or 0 if the oldest messages are dropped.

    It adds a little to the system prompt, which is kept, and much to the thread's start.
    """
    first, *thread = prompt.sent
    system = SystemMessage(_SMALL_PADDING + text_of(first))
    growth = await count([system, HumanMessage(_LARGE_PADDING), AIMessage("OK."), *thread]) - read
    if growth == 0 and _is_round(read):
        # Either a full window, or a constant, which a tiny prompt gets as well.
        return sys.maxsize if await count(None) == read else 0
    return prompt.tokens * 5 // 4 if growth == 0 or growth >= 40 else 0


def _fewest_tokens(messages: Sequence[BaseMessage]) -> int:
    """Less than the best tokenizers make of ordinary text."""
    text = "".join(map(text_of, messages))
    chinese = 0 if text.isascii() else sum(map(len, _CHINESE.findall(text)))
    return int((len(text) - chinese) / 5.5 + chinese * 0.45)


def _is_round(tokens: int) -> bool:
    is_near = (tokens + 4) % 1024 <= 8 or tokens % 1000 == 0
    return is_near and tokens >= 2000


def _is_usual_window(tokens: int) -> bool:
    return _next_power(tokens - 4) <= tokens + 4


def _next_power(tokens: int) -> int:
    return 1 << (tokens - 1).bit_length()


def _too_long(window: int) -> Fault:
    sentence = (
        "The message is too long for the server's context window of about {tokens} tokens, and"
        " the server drops what does not fit; shorten it, offer fewer tools, or raise that window"
        " (for Ollama, with OLLAMA_CONTEXT_LENGTH)."
    )
    said = phrase("dropped", sentence, tokens=f"{window:,}")
    return Fault("too_long", said, window_tokens=window)
