"""The last node: the answer from the results, with its sources and checks, or more calls."""

import contextlib

from stepwell.errors import ModelError
from stepwell.nodes.consulting.consult import consult
from stepwell.nodes.kit import Kit
from stepwell.nodes.limits import as_last_round, stop_of_last_round
from stepwell.state import State, Update, total_usage
from stepwell.turns import calls_of, latest_turn, text_of


async def summarise(state: State, kit: Kit) -> Update:
    messages, stop = state["messages"], state.get("stop_reason")
    usage = state.get("usage") or total_usage()
    if messages[-1].type == "ai" and not calls_of(messages[-1]):
        return {"answer": text_of(messages[-1])}
    if stop == "step_limit" and not stop_of_last_round(latest_turn(messages)):
        # The last allowed step may have finished the job, and only the model can tell.
        with contextlib.suppress(ModelError):
            update = await consult(messages, kit, usage)
            calls = calls_of(update["messages"][-1])
            if not calls or any(call["name"] in kit.saving_tools for call in calls):
                return as_last_round(update, stop, kit)
            usage = update["usage"]
    return as_last_round(await consult(messages, kit, usage, stop=stop), stop, kit)
