"""Stops a turn that has used up its steps, time or tokens, or that is going in circles."""

from stepwell.nodes.kit import Kit
from stepwell.nodes.limits import is_time_up, limit_reached, not_run, stop_of_last_round
from stepwell.state import State, Update, total_usage
from stepwell.turns import latest_turn, seconds_spent, waiting_calls


async def guard_steps(state: State, kit: Kit) -> Update:
    turn = latest_turn(state["messages"])
    waiting = waiting_calls(turn)
    if reason := stop_of_last_round(turn):
        return {} if waiting else {"stop_reason": reason}
    if waiting and is_time_up(seconds_spent(turn), kit):
        unrun = [not_run(call, "time was up") for call in waiting]
        return {"stop_reason": "time_limit", "messages": [*unrun]}
    reason = None if waiting else limit_reached(turn, state.get("usage") or total_usage(), kit)
    return {"stop_reason": reason} if reason else {}
