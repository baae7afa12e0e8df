"""The last node of `research`: one answer from the answers to the parts."""

from langchain_core.messages import AIMessage

from stepwell.nodes.consulting.consult import consult
from stepwell.nodes.kit import Kit
from stepwell.state import State, Update, total_usage
from stepwell.turns import details_of, latest_turn, new_id, results_in, text_of


async def merge_answers(state: State, kit: Kit) -> Update:
    results = results_in(latest_turn(state["messages"]))
    parts = [details_of(result) for result in results]
    usage = total_usage(state["usage"], *(part["usage"] for part in parts))
    stops = (part["stop_reason"] for part in parts if part["stop_reason"] != "answered")
    if len(parts) == 1:
        outcome = {key: parts[0][key] for key in ("sources", "unsupported", "stop_reason")}
        outcome["usage"] = usage
        answer = text_of(results[0])
        message = AIMessage(answer, id=new_id(), response_metadata=outcome)
        return {"messages": [message], "answer": answer, **outcome}
    update = await consult(state["messages"], kit, usage, stop=next(stops, "answered"))
    # A part's answer backs the merged one only as far as it was backed itself.
    inherited = [x for part in parts for x in part["unsupported"] if x in update["answer"]]
    update["unsupported"] = list(dict.fromkeys([*update["unsupported"], *inherited]))
    checks = {"unsupported": update["unsupported"], "grounded": not update["unsupported"]}
    update["messages"][0].response_metadata |= checks
    return update
