"""What a turn has used of its limits, and what the model is told of that."""

from collections.abc import Iterator, Sequence

import orjson
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from stepwell.model.request import LastRound
from stepwell.nodes.kit import Kit, Used
from stepwell.notes import ReplyNotes, ResultNotes, details_of, notes_of
from stepwell.state import StopReason, Update, Usage, total_usage
from stepwell.turns import calls_of, failed_result, rounds_in, text_of

STALE_ROUNDS = 2
NEAR = 0.75

_NEARLY_OUT = "[Stepwell: a limit is near, with {} left. Finish, and write any file that is due.]"
_LAST_ROUND = (
    "This turn has reached a limit, and only {} can still be called, in this one reply. If I asked"
    " for a file and it is not written yet, write it now from the results above. Otherwise answer"
    " my request now, in my language. Either way, say what is still missing."
)


def used_by(turn: Sequence[BaseMessage]) -> Used:
    return [Used(), *(used for _, used in _progress(turn))][-1]


def is_time_up(seconds: float, kit: Kit) -> bool:
    return seconds + 0.002 >= kit.settings.max_seconds  # Times are rounded.


def limit_reached(turn: Sequence[BaseMessage], usage: Usage, kit: Kit) -> StopReason | None:
    used = used_by(turn)
    if is_time_up(used.seconds, kit):
        return "time_limit"
    if _is_looping(turn):
        return "loop"
    if kit.profile.cost_of(usage) >= kit.settings.max_tokens:
        return "token_limit"
    return "step_limit" if used.steps >= kit.settings.max_steps else None


def reminders(turn: Sequence[BaseMessage], kit: Kit) -> dict[str, str]:
    """By a result's id, the line that follows it once a limit is near.

    Each depends only on what came before it, so later requests repeat it and the cache hits.
    """
    settings, lines = kit.settings, {}
    for result, used in _progress(turn):
        amounts = {
            "round(s) of calls": (used.steps, settings.max_steps),
            "seconds": (used.seconds, settings.max_seconds),
            "tokens": (kit.profile.cost_of(used.usage), settings.max_tokens),
        }
        left = [
            f"{most - n:,.0f} {unit}" for unit, (n, most) in amounts.items() if n >= most * NEAR
        ]
        if left and result.id and all(n < most for n, most in amounts.values()):
            lines[result.id] = _NEARLY_OUT.format(" and ".join(left))
    return lines


def last_round(turn: Sequence[BaseMessage], kit: Kit) -> LastRound | None:
    """For a turn that must end: the calls that it may still make, unless it has had that chance."""
    if not (names := kit.saving_tools) or stop_of_last_round(turn):
        return None
    return LastRound(_LAST_ROUND.format(" or ".join(names)), names)


def as_last_round(update: Update, stop: StopReason | None, kit: Kit) -> Update:
    """With `stop`, a reply's calls are marked as the last, and only those that save work run."""
    reply = update["messages"][-1]
    if stop and (calls := calls_of(reply)):
        reply.response_metadata |= ReplyNotes(stop_reason=stop)
        others = (call for call in calls if call["name"] not in kit.saving_tools)
        update["messages"] += [not_run(call, "the turn has reached a limit") for call in others]
    return update


def not_run(call: ToolCall, reason: str) -> ToolMessage:
    result = failed_result(call, f"Error: not run, as {reason}.")
    result.artifact = ResultNotes(kind="call_result", args=call["args"], refused=True)
    return result


def stop_of_last_round(turn: Sequence[BaseMessage]) -> StopReason | None:
    asking = next((message for message in reversed(turn) if calls_of(message)), None)
    return notes_of(asking).get("stop_reason") if asking else None


def _progress(turn: Sequence[BaseMessage]) -> Iterator[tuple[ToolMessage, Used]]:
    """The last result of each round, and what had been used by then."""
    steps, seconds, usage = 0, 0.0, total_usage()
    rounds = iter(rounds_in(turn))
    for reply in (message for message in turn if isinstance(message, AIMessage)):
        seconds += notes_of(reply).get("seconds", 0)
        usage = total_usage(usage, _usage_of(reply))
        if reply.tool_calls and (results := [result for _, result in next(rounds) if result]):
            details = [details_of(result) for result in results]
            # Parts of a job run side by side, so the longest counts.
            steps += max(1, *(each.get("steps", 1) for each in details))
            seconds = max(seconds, *(each.get("spent", 0) for each in details))
            usage = total_usage(usage, *(each["usage"] for each in details if "usage" in each))
            yield results[-1], Used(steps, seconds, usage)


def _usage_of(reply: AIMessage) -> Usage:
    if not (counts := reply.usage_metadata):
        return total_usage()
    return Usage(
        model_calls=1,
        input_tokens=counts["input_tokens"],
        cached_tokens=counts.get("input_token_details", {}).get("cache_read", 0),
        output_tokens=counts["output_tokens"],
    )


def _is_looping(turn: Sequence[BaseMessage]) -> bool:
    """A round is stale if each of its calls was made before, with the same result."""
    seen: set[tuple[str, bytes, str]] = set()
    stale = 0
    for calls in rounds_in(turn):
        outcomes = {
            (call["name"], orjson.dumps(call["args"], option=orjson.OPT_SORT_KEYS), text_of(result))
            for call, result in calls
            if result
        }
        stale = stale + 1 if outcomes <= seen else 0
        seen |= outcomes
    return stale >= STALE_ROUNDS
