"""Asking a person about calls, in the interrupt shape that LangChain's chat clients render."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict

import orjson
from langgraph.types import interrupt

from stepwell.errors import Sentence, Wording, phrase
from stepwell.nodes.calls import stored
from stepwell.state import Job
from stepwell.tools.contract import Impact

DECISIONS = ["approve", "edit", "reject"]
REPEATS = phrase("repeats", "This repeats an earlier call of this turn.")


class ActionRequest(TypedDict):
    """One call, as a person is shown it."""

    id: str
    name: str
    args: dict[str, object]
    description: str
    """A line of warning, and after it any diff."""
    wording: NotRequired[Wording]
    """For saying the warning in another language."""
    repeats: NotRequired[bool]


@dataclass(frozen=True)
class Decision:
    shown: ActionRequest
    edit: dict[str, object] | None = None
    refusal: str = ""

    def covers(self, job: Job, impact: Impact, *, repeats: bool) -> bool:
        """Whether the person saw or typed these arguments, and was warned of all that they do."""
        was_repeat = self.shown.get("repeats", False)
        now = request_for(job, impact, repeats=repeats or was_repeat)
        warning, _, diff = self.shown["description"].partition("\n")
        if self.edit is not None:
            now["args"] = self.shown["args"]
        # Whoever typed the arguments knows the new diff. A changed file changes an approved one.
        if (self.edit is not None or not diff) and now["description"].split("\n")[0] == warning:
            now["description"] = self.shown["description"]
        return _spelled(now) == _spelled(self.shown)


def request_for(job: Job, impact: Impact, *, repeats: bool) -> ActionRequest:
    request = ActionRequest(
        id=job["id"], name=job["name"], args=job["args"], description=str(impact.warning)
    )
    if isinstance(warning := impact.warning or (repeats and REPEATS), Sentence):
        request["wording"] = warning.wording
    if repeats:
        request["description"], request["repeats"] = f"{impact.warning} {REPEATS}".strip(), True
    if impact.diff:
        request["description"] += f"\n{impact.diff}"
    return request


async def ask_approval(requests: Sequence[ActionRequest]) -> dict[str, Decision]:
    """Pause the run until each request has an answer. By call id.

    A resumed node runs again, and the calls or the files may have changed by then. The question
    stays as it was first put, and each answer comes with what its person was shown.
    """
    task = await stored.read_task()
    stored.drop_old_answers(task)
    if task.status.interrupts:
        requests = task.status.interrupts[0].value["action_requests"]
    if not requests:
        return {}
    question: dict[str, object] = {
        "action_requests": list(requests),
        "review_configs": [
            {"action_name": request["name"], "allowed_decisions": DECISIONS} for request in requests
        ],
    }
    while True:
        try:
            decisions = _read_decisions(interrupt(question), [each["id"] for each in requests])
            return {each["id"]: _answer(each, decisions[each["id"]]) for each in requests}
        except ValueError as error:
            question = question | {"error": str(error)}


def _read_decisions(answer: object, ids: list[str]) -> dict[str, dict[str, object]]:
    if answer in ("approve", "reject"):
        return {call_id: {"type": answer} for call_id in ids}
    given = answer.get("decisions") if isinstance(answer, dict) else answer
    if not isinstance(given, list) or not all(isinstance(item, dict) for item in given):
        raise ValueError('Answer "approve", "reject" or {"decisions": [{"id": …, "type": …}]}.')
    if len(given) == len(ids) and not any("id" in decision for decision in given):
        given = [decision | {"id": call_id} for decision, call_id in zip(given, ids, strict=True)]
    decisions = {str(decision.get("id")): decision for decision in given}
    if len(decisions) < len(given) or not decisions.keys() >= set(ids):
        raise ValueError(f"Give exactly one decision for each of: {', '.join(ids)}.")
    return decisions


def _answer(request: ActionRequest, decision: dict[str, object]) -> Decision:
    if decision.get("type") not in DECISIONS:
        raise ValueError(f"A decision's type is one of: {', '.join(DECISIONS)}.")
    if decision["type"] == "approve":
        return Decision(request)
    if decision["type"] == "reject":
        reason = f" They said: {decision['message']}" if decision.get("message") else ""
        return Decision(request, refusal=f"the user declined, so it was not run.{reason}")
    edited = decision.get("edited_action")
    edited = edited if isinstance(edited, dict) else decision
    if not isinstance(args := edited.get("args"), dict):
        raise ValueError('An edit needs the new arguments, as an object under "args".')
    if (edited.get("name") or request["name"]) != request["name"]:
        raise ValueError("An edit cannot name another tool: reject the call, and say what to do.")
    return Decision(request, args)


def _spelled(request: ActionRequest) -> bytes:
    """Python would take 1 for true. The wording only repeats the description."""
    return orjson.dumps({**request, "wording": None}, option=orjson.OPT_SORT_KEYS)
