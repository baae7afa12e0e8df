"""Decides which of the waiting calls run now: checks them, fills them in, and asks approval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import BaseMessage, HumanMessage, ToolCall

from stepwell import turns
from stepwell.errors import ToolError
from stepwell.nodes.calls import tickets
from stepwell.nodes.calls.approval import ActionRequest, Decision, ask_approval, request_for
from stepwell.nodes.calls.checking import are_same, check_arguments, find_tool, judge
from stepwell.nodes.calls.references import NotReady, fill_in
from stepwell.nodes.calls.reports import with_citations_resolved
from stepwell.nodes.calls.results import explain
from stepwell.nodes.consulting.small_model import nudges
from stepwell.nodes.kit import Kit
from stepwell.notes import details_of
from stepwell.scope import is_unattended
from stepwell.state import Job, State, Update
from stepwell.tools.contract import Args, Effect, Impact, conduct_of
from stepwell.tools.names import is_listed

MOST_PARALLEL_CALLS = 32
QUESTION_CHARS = 300


@dataclass(frozen=True)
class Checked:
    """A waiting call, and what it would do if it ran now."""

    job: Job
    impact: Impact
    repeats: bool = False
    """Whether it has side effects, and an earlier call of this turn is the same."""

    @property
    def request(self) -> ActionRequest:
        return request_for(self.job, self.impact, repeats=self.repeats)


async def route_tools(state: State, kit: Kit) -> Update:
    messages, asking, edits = state["messages"], state.get("asking", []), state.get("edits", {})
    chosen = await _choose(messages, kit, edits, {})
    # Answers are never stored, so no replay can use one again.
    answers: dict[str, Decision] = {}
    if asking:
        answers = await ask_approval([each.request for each in chosen if each.job["id"] in asking])
        edits = edits | {key: a.edit for key, a in answers.items() if a.edit is not None}
        chosen = await _choose(messages, kit, edits, answers)
    held = [each.job["id"] for each in chosen if _must_ask(each, answers, kit)]
    ready = [each for each in chosen if each.job["id"] not in held]
    update: Update = {"edits": _still_waiting(edits, messages)} if edits else {}
    # Each question gets a step, and so an interrupt id, of its own.
    if held and not (answers and ready):
        return update | {"asking": held, "jobs": []}
    jobs = [_sent_out(each, turns.latest_turn(messages)) for each in ready]
    return update | {"jobs": jobs, "asking": []} if asking else update | {"jobs": jobs}


def _must_ask(call: Checked, answers: Mapping[str, Decision], kit: Kit) -> bool:
    job, impact = call.job, call.impact
    if impact.effect is not Effect.CHANGES and not call.repeats:
        return False
    if answer := answers.get(job["id"]):
        return not answer.covers(job, impact, repeats=call.repeats)
    needs_person = impact.needs_person or call.repeats or job.get("edited", False)
    needs_person |= is_unattended.get()
    return needs_person or not is_listed(kit.tools[job["name"]], kit.settings.auto_approve)


def _sent_out(call: Checked, turn: Sequence[BaseMessage]) -> Job:
    job = call.job
    if "refusal" not in job:
        job["question"] = turns.own_words(turns.text_of(turn[0]))[:QUESTION_CHARS]
        worked = (each.name for each in turns.results_in(turn) if each.status == "success")
        if used := sorted(set(filter(None, worked))):
            job["used"] = used
        job["spent"] = turns.seconds_spent(turn)
        if call.impact.effect is not Effect.READS:
            job["approved"] = call.impact.effect is Effect.CHANGES
            job["ticket"] = tickets.issue(job)
    return job


def _still_waiting(
    edits: Mapping[str, Args], messages: Sequence[BaseMessage]
) -> dict[str, dict[str, object]]:
    waiting = {call["id"] for call in turns.waiting_calls(messages)}
    return {key: dict(args) for key, args in edits.items() if key in waiting}


async def _choose(
    messages: Sequence[BaseMessage],
    kit: Kit,
    edits: Mapping[str, Args],
    answers: Mapping[str, Decision],
) -> list[Checked]:
    """The calls that wait for no other. A refused call is among them, to be given its result."""
    chosen: list[Checked] = []
    ahead: list[Checked] = []
    for call in turns.waiting_calls(messages)[:MOST_PARALLEL_CALLS]:
        job = Job(id=call["id"] or "", name=call["name"], args=call["args"])
        try:
            checked = await _check(job, call, edits.get(job["id"]), messages, kit)
            twins = [other for other in ahead if _are_twins(checked, other, kit)]
            checked = replace(checked, repeats=True) if twins else checked
            # Twins share a question, but one that needs none does not wait for the other's.
            is_ready = all(twin in chosen and _must_ask(twin, {}, kit) for twin in twins)
            is_ready &= not any(checked.impact.collides_with(other.impact) for other in ahead)
        except NotReady:
            # What it will touch is not known yet, so later calls on the workspace wait too.
            fixed = conduct_of(kit.tools[call["name"]]).impact
            impact = fixed if isinstance(fixed, Impact) else Impact.on_whole_workspace()
            checked, is_ready = Checked(job, impact), False
        if (answer := answers.get(job["id"])) and answer.refusal:
            job["refusal"], job["rejected"] = answer.refusal, True
            checked, is_ready = Checked(job, Impact(Effect.READS)), True
        chosen += [checked] if is_ready else []
        ahead.append(checked)
    return chosen


def _are_twins(call: Checked, other: Checked, kit: Kit) -> bool:
    job = call.job
    return (
        Effect.READS not in (call.impact.effect, other.impact.effect)
        and job["name"] == other.job["name"]
        and are_same(kit.tools[job["name"]], job["args"], other.job["args"])
    )


async def _check(
    job: Job, call: ToolCall, edit: Args | None, messages: Sequence[BaseMessage], kit: Kit
) -> Checked:
    """Give the job its checked arguments, or its refusal."""
    turn = turns.latest_turn(messages)
    try:
        tool = find_tool(call["name"], kit)
        if edit is None:
            if kit.profile.is_small:
                nudges.refuse_guesses(call, messages, kit)
            args = with_citations_resolved(tool, fill_in(call, turn, kit), messages)
        else:
            args = job["args"] = dict(edit)
            job["edited"] = True
            # What a person typed here is theirs, as their messages are, for this call alone.
            messages = [*messages, HumanMessage("\n".join(map(str, turns.values_in(args))))]
        job["args"] = await check_arguments(tool, args, kit)
        vet = conduct_of(tool).vet
        impact = (vet(job["args"], messages) if vet else None) or await judge(tool, job["args"])
        if kit.profile.is_small:
            impact = nudges.asking_if_unnamed(impact, messages)
        return Checked(job, impact, impact.effect is not Effect.READS and _was_made(job, turn, kit))
    except NotReady:
        raise
    except Exception as error:  # A tool's own checks are its code, and may raise anything.
        job["refusal"] = kit.settings.redact(explain(error))
        return Checked(job, Impact(Effect.READS))


def _was_made(job: Job, turn: Sequence[BaseMessage], kit: Kit) -> bool:
    """Raises `ToolError` where it is not even to be asked about again."""
    earlier = [
        details
        for result in turns.results_in(turn)
        if result.name == job["name"] and not turns.is_refusal(result)
        if (details := details_of(result))["kind"] == "call_result"
        and are_same(kit.tools[job["name"]], details["args"], job["args"])
    ]
    if any(details.get("settled") for details in earlier):
        raise ToolError("not run again: it was declined, or may already have run. Tell the user.")
    return bool(earlier)
