"""Asking whether a caller may start a run."""

from dataclasses import replace

from stepwell.runs.access.filters import EVERYTHING, NOTHING, Condition
from stepwell.runs.access.gate import Gate, Permit, Who
from stepwell.runs.access.rules import Refused
from stepwell.runs.access.users import User
from stepwell.runs.records import Json, RunSpec
from stepwell.runs.requests.specs import spec_fields
from stepwell.runs.to_json import jsonable

_BESIDE_KWARGS = ("metadata", "multitask_strategy", "if_not_exists", "after_seconds")
_CHANGEABLE = ("input", "command", "config", "context")


async def permit_run(gate: Gate, who: Who, spec: RunSpec, ids: Json) -> tuple[Permit, RunSpec]:
    """The permit for the run's thread, and the request as the handler left it."""
    if not isinstance(who, User):
        return await gate.permit(who, "threads", "create_run"), spec
    kwargs: Json = spec_fields(spec) | {
        "config": {"configurable": {}, "metadata": {}} | spec.config
    }
    asked = {name: kwargs.pop(name) for name in _BESIDE_KWARGS} | ids
    asked |= {"prevent_insert_if_inflight": spec.multitask_strategy == "reject"}
    permit = await gate.permit(
        who, "threads", "create_run", status="pending", kwargs=kwargs, **asked
    )
    if ids["thread_id"] is not None and permit.filter == EVERYTHING:
        # Many projects only mark a new run as its user's. A hidden thread must stay out of reach.
        permit = replace(permit, filter=await _readable(gate, who, ids["thread_id"]))
    changed = jsonable({name: kwargs[name] for name in _CHANGEABLE if name in kwargs})
    return permit, replace(spec, metadata=permit.metadata, **changed)


async def _readable(gate: Gate, user: User, thread_id: str) -> Condition:
    try:
        return (await gate.permit(user, "threads", "read", thread_id=thread_id)).filter
    except Refused:
        return NOTHING
