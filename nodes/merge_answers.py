"""The last node of `research`: one answer from the answers to the parts."""

from langchain_core.messages import AIMessage

from stepwell.nodes.consulting.consult import consult
from stepwell.nodes.kit import Kit
from stepwell.notes import ReplyNotes, details_of
from stepwell.state import State, TurnOutcome, Update, total_usage, with_outcome
from stepwell.turns import latest_turn, new_id, results_in, text_of


async def merge_answers(state: State, kit: Kit) -> Update:
    results = results_in(latest_turn(state["messages"]))
    parts = [details_of(result) for result in results]
    usage = total_usage(state["usage"], *(part["usage"] for part in parts))
    stops = (part["stop_reason"] for part in parts if part["stop_reason"] != "answered")
    if len(parts) == 1:
        part, answer = parts[0], text_of(results[0])
        outcome = TurnOutcome(sources=part["sources"], unsupported=part["unsupported"], usage=usage)
        outcome |= {"stop_reason": part["stop_reason"], "files": part.get("files", [])}
        notes = with_outcome(ReplyNotes(kind="turn_answer"), outcome)
        message = AIMessage(answer, id=new_id(), response_metadata=dict(notes))
        return with_outcome(Update(messages=[message], answer=answer), outcome)
    update = await consult(state["messages"], kit, usage, stop=next(stops, "answered"))
    # A part's answer backs the merged one only as far as it was backed itself.
    inherited = [x for part in parts for x in part["unsupported"] if x in update["answer"]]
    update["unsupported"] = list(dict.fromkeys([*update["unsupported"], *inherited]))
    checks = ReplyNotes(unsupported=update["unsupported"], grounded=not update["unsupported"])
    update["messages"][0].response_metadata |= checks
    return update
