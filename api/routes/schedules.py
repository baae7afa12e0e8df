"""The schedules that the agent has made for its users."""

from fastapi import APIRouter, Response

from stepwell.api.http.context import Caller
from stepwell.api.http.fields import Id
from stepwell.api.http.replies import JsonReply
from stepwell.tools.schedules.planner import Schedule

router = APIRouter(tags=["Schedules"])


@router.get("/schedules", response_model=list[Schedule])
async def list_schedules(caller: Caller, thread_id: Id | None = None) -> Response:
    """List your schedules, the soonest first. `Stepwell-Served` says if any server runs them."""
    schedules = caller.engine.schedules
    reply = JsonReply(await schedules.search(caller.owner, thread_id))
    reply.headers["Stepwell-Served"] = str(await schedules.is_served()).lower()
    return reply


@router.delete("/schedules/{schedule_id}", status_code=204)
async def cancel_schedule(schedule_id: Id, caller: Caller) -> None:
    """Cancel a schedule. A run that it has started goes on."""
    await caller.engine.schedules.cancel(caller.owner, schedule_id)
