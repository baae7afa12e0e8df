"""Asking a person about calls, in the interrupt shape that LangChain's chat clients render."""

from collections.abc import Sequence
from typing import Any

from langgraph.types import interrupt

from stepwell.state import Job

DECISIONS = ["approve", "edit", "reject"]


def ask_approval(jobs: Sequence[tuple[Job, str]]) -> dict[str, dict[str, Any]]:
    """Pause the run until each job, shown with its warning, has a decision. By call id."""
    question: dict[str, Any] = {
        "action_requests": [
            {"id": job["id"], "name": job["name"], "args": job["args"], "description": warning}
            for job, warning in jobs
        ],
        "review_configs": [
            {"action_name": job["name"], "allowed_decisions": DECISIONS} for job, _ in jobs
        ],
    }
    while True:
        try:
            return _read_decisions(interrupt(question), [job["id"] for job, _ in jobs])
        except ValueError as error:
            question = question | {"error": str(error)}


def _read_decisions(answer: Any, ids: list[str]) -> dict[str, dict[str, Any]]:
    if answer in ("approve", "reject"):
        return {call_id: {"type": answer} for call_id in ids}
    given = answer.get("decisions") if isinstance(answer, dict) else answer
    if not isinstance(given, list) or not all(isinstance(item, dict) for item in given):
        raise ValueError('Answer "approve", "reject" or {"decisions": [{"id": …, "type": …}]}.')
    if len(given) == len(ids) and not any("id" in decision for decision in given):
        given = [decision | {"id": call_id} for decision, call_id in zip(given, ids, strict=True)]
    decisions = {str(decision.get("id")): _checked(decision) for decision in given}
    if len(decisions) < len(given) or not decisions.keys() >= set(ids):
        raise ValueError(f"Give exactly one decision for each of: {', '.join(ids)}.")
    return decisions


def _checked(decision: dict[str, Any]) -> dict[str, Any]:
    if decision.get("type") not in DECISIONS:
        raise ValueError(f"A decision's type is one of: {', '.join(DECISIONS)}.")
    edited = decision.get("edited_action")
    decision = decision | ({"args": edited.get("args")} if isinstance(edited, dict) else {})
    if decision["type"] == "edit" and not isinstance(decision.get("args"), dict):
        raise ValueError('An edit needs the new arguments, as an object under "args".')
    return decision
