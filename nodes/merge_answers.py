"""The last node of `research`: one answer from the answers to the parts, or more calls."""

from collections.abc import Iterator, Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from stepwell.grounding.numbering import Numbering
from stepwell.nodes.kit import Kit
from stepwell.nodes.limits import limit_reached, not_run, stop_of_last_round
from stepwell.nodes.research_part import is_unsplit
from stepwell.nodes.split_question import MOST_PARTS, PART, question_in
from stepwell.nodes.summarise import summarise
from stepwell.notes import ReplyNotes, ResultNotes, details_of
from stepwell.state import State, TurnOutcome, Update, total_usage, with_outcome
from stepwell.turns import latest_turn, new_id, results_in, rounds_in, waiting_calls

MOST_LOOKS = 3


async def merge_answers(state: State, kit: Kit) -> Update:
    turn = latest_turn(state["messages"])
    if waiting_calls(turn):
        return {}
    newest = _parts([result for _, result in rounds_in(turn)[-1] if result])
    usage = total_usage(state["usage"], *(part["usage"] for part in newest))
    if is_unsplit(turn):
        part, numbering = newest[0], Numbering(state["messages"])
        answer = numbering.renumbered(results_in(turn)[0])
        sources = numbering.adopted(part["sources"])
        outcome = TurnOutcome(sources=sources, unsupported=part["unsupported"], usage=usage)
        outcome |= {"stop_reason": part["stop_reason"], "files": part.get("files", [])}
        notes = with_outcome(ReplyNotes(kind="turn_answer"), outcome)
        message = AIMessage(answer, id=new_id(), response_metadata=dict(notes))
        return with_outcome(Update(messages=[message], answer=answer), outcome)
    stop = stop_of_last_round(turn) or limit_reached(turn, usage, kit)
    if not stop and len(_looks(turn)) > MOST_LOOKS:
        stop = "step_limit"
    update = await summarise(State(messages=state["messages"], usage=usage, stop_reason=stop), kit)
    if "answer" in update:
        return _with_parts_faults(update, turn)
    update["messages"] += list(_refusals([*turn, *update["messages"]]))
    return update


def _parts(results: Sequence[ToolMessage]) -> list[ResultNotes]:
    return [part for part in map(details_of, results) if part["kind"] == "part_answer"]


def _looks(turn: Sequence[BaseMessage]) -> list[list[ResultNotes]]:
    """For each reply that asked for parts, those that were researched."""
    asking = (calls for calls in rounds_in(turn) if any(call["name"] == PART for call, _ in calls))
    return [_parts([result for _, result in calls if result]) for calls in asking]


def _refusals(turn: Sequence[BaseMessage]) -> Iterator[ToolMessage]:
    is_too_late = len(_looks(turn)) > MOST_LOOKS
    for place, call in enumerate(call for call in waiting_calls(turn) if call["name"] == PART):
        if is_too_late:
            yield not_run(call, "the research is over. Use the findings that you have")
        elif not question_in(call):
            yield not_run(call, "it needs a question that is complete in itself")
        elif place >= MOST_PARTS:
            yield not_run(call, f"only {MOST_PARTS} questions can be asked at once")


def _with_parts_faults(update: Update, turn: Sequence[BaseMessage]) -> Update:
    """A part's answer backs the merged one only as far as it was backed, and finished, itself."""
    looks = [look for look in _looks(turn) if look]
    saved = (call["args"] for calls in rounds_in(turn) for call, _ in calls if call["name"] != PART)
    text = " ".join([update["answer"], *map(str, saved)])
    inherited = [x for look in looks for part in look for x in part["unsupported"] if x in text]
    unsupported = list(dict.fromkeys([*update["unsupported"], *inherited]))
    stops = [update["stop_reason"], *(part["stop_reason"] for part in looks[-1])]
    stop = next((each for each in stops if each != "answered"), stops[0])
    outcome = TurnOutcome(unsupported=unsupported, stop_reason=stop)
    notes = with_outcome(ReplyNotes(grounded=not unsupported), outcome)
    update["messages"][0].response_metadata |= notes
    return with_outcome(update, outcome)
