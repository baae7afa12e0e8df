"""Stops a turn that has used up its steps, time or tokens, or that is going in circles."""

from collections.abc import Sequence

import orjson
from langchain_core.messages import BaseMessage

from stepwell.nodes.kit import Kit
from stepwell.state import State, StopReason, Update, total_usage
from stepwell.turns import (
    failed_result,
    latest_turn,
    rounds_in,
    seconds_spent,
    text_of,
    waiting_calls,
)

STALE_ROUNDS = 2


async def guard_steps(state: State, kit: Kit) -> Update:
    turn = latest_turn(state["messages"])
    waiting = waiting_calls(turn)
    if seconds_spent(turn) + 0.002 >= kit.settings.max_seconds:  # Times are rounded.
        unrun = [failed_result(call, "Error: not run, as time was up.") for call in waiting]
        return {"stop_reason": "time_limit", "messages": [*unrun]}
    reason = None if waiting else _reason_to_stop(state, turn, kit)
    return {"stop_reason": reason} if reason else {}


def _reason_to_stop(state: State, turn: Sequence[BaseMessage], kit: Kit) -> StopReason | None:
    usage = state.get("usage") or total_usage()
    if _is_looping(turn):
        return "loop"
    if usage["input_tokens"] + usage["output_tokens"] >= kit.settings.max_tokens:
        return "token_limit"
    return "step_limit" if len(rounds_in(turn)) >= kit.settings.max_steps else None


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
