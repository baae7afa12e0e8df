"""Decides which of the waiting calls run now: checks them, fills them in, and asks approval."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall

from stepwell.errors import ToolError
from stepwell.nodes.calls import tickets
from stepwell.nodes.calls.approval import ask_approval
from stepwell.nodes.calls.checking import check_arguments, find_tool, judge
from stepwell.nodes.calls.references import NotReady, fill_in, refuse_guesses
from stepwell.nodes.calls.results import explain
from stepwell.nodes.kit import Kit
from stepwell.state import Job, State, Update
from stepwell.tools.contract import Effect, Impact, conduct_of
from stepwell.turns import (
    details_of,
    latest_turn,
    results_in,
    seconds_spent,
    text_of,
    waiting_calls,
)

MOST_PARALLEL_CALLS = 32
QUESTION_CHARS = 300


async def route_tools(state: State, kit: Kit) -> Update:
    messages, asking = state["messages"], state.get("asking", [])
    chosen = await _choose(messages, kit)
    gated = [job["id"] for job, impact in chosen if _must_ask(job, impact, kit)]
    # A resumed node runs again, and files may have changed by then. So what is to be asked is
    # stored first, and an answer applies to those calls and no others.
    asked = [(job, impact.warning) for job, impact in chosen if job["id"] in asking]
    if gated and not asked:
        return {"asking": gated, "jobs": []}
    decisions = ask_approval(asked) if asked else {}
    chosen = [
        (job, impact) for job, impact in chosen if job["id"] in asking or job["id"] not in gated
    ]
    for job, impact in chosen:
        await _decide(job, decisions[job["id"]] if job["id"] in asking else {}, messages, kit)
        if "refusal" not in job:
            turn = latest_turn(messages)
            job["question"], job["spent"] = text_of(turn[0])[:QUESTION_CHARS], seconds_spent(turn)
            if impact.effect is not Effect.READS:
                job["ticket"] = tickets.issue(job, is_approved=impact.effect is Effect.CHANGES)
    return {"jobs": [job for job, _ in chosen]} | ({"asking": []} if asking else {})


async def _decide(
    job: Job, decision: dict[str, Any], messages: Sequence[BaseMessage], kit: Kit
) -> None:
    if decision.get("type") == "reject":
        reason = f" They said: {decision['message']}" if decision.get("message") else ""
        job["refusal"], job["rejected"] = f"the user declined, so it was not run.{reason}", True
    elif decision.get("type") == "edit" and "refusal" not in job:
        await _prepare(job, decision["args"], messages, kit)
        job["edited"] = True


async def _choose(messages: Sequence[BaseMessage], kit: Kit) -> list[tuple[Job, Impact]]:
    """The calls that wait for no other. A refused call is among them, to be given its result."""
    chosen: list[tuple[Job, Impact]] = []
    ahead: list[Impact] = []
    for call in waiting_calls(messages)[:MOST_PARALLEL_CALLS]:
        job = Job(id=call["id"] or "", name=call["name"], args=call["args"])
        try:
            impact = await _assess(job, call, messages, kit)
        except NotReady:
            # What it will touch is not known yet, so later calls on the workspace wait too.
            fixed = conduct_of(kit.tools[call["name"]]).impact
            ahead.append(fixed if isinstance(fixed, Impact) else Impact.on_whole_workspace())
            continue
        if not any(impact.collides_with(other) for other in ahead):
            chosen.append((job, impact))
        ahead.append(impact)
    return chosen


async def _assess(job: Job, call: ToolCall, messages: Sequence[BaseMessage], kit: Kit) -> Impact:
    try:
        find_tool(call["name"], kit)
        refuse_guesses(call, messages, kit)
        args = fill_in(call, latest_turn(messages), kit)
    except ToolError as error:
        job["refusal"] = str(error)
        return Impact(Effect.READS)
    return await _prepare(job, args, messages, kit)


async def _prepare(
    job: Job, args: dict[str, Any], messages: Sequence[BaseMessage], kit: Kit
) -> Impact:
    """Give the job its checked arguments, or its refusal."""
    tool = kit.tools[job["name"]]
    try:
        job["args"] = await check_arguments(tool, args, kit)
        _refuse_settled(job, latest_turn(messages))
        if (vet := conduct_of(tool).vet) and (impact := vet(job["args"], messages)):
            return impact
        return await judge(tool, job["args"])
    except Exception as error:  # A tool's own checks are its code, and may raise anything.
        job["refusal"] = kit.settings.redact(explain(error))
        return Impact(Effect.READS)


def _refuse_settled(job: Job, turn: Sequence[BaseMessage]) -> None:
    for result in results_in(turn):
        details = details_of(result)
        if details.get("settled") and (result.name, details["args"]) == (job["name"], job["args"]):
            raise ToolError(
                "not run again: it was declined, or may already have run. Tell the user."
            )


def _must_ask(job: Job, impact: Impact, kit: Kit) -> bool:
    is_allowed = job["name"] in kit.settings.auto_approve and not impact.needs_person
    return impact.effect is Effect.CHANGES and not is_allowed
