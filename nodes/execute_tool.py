"""Runs one call, as a task of its own, so that its result is checkpointed alone."""

import asyncio
import time

from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp

from stepwell.errors import PassingToolError, ToolError
from stepwell.nodes.calls import results, tickets
from stepwell.nodes.calls.checking import find_tool, judge
from stepwell.nodes.calls.invoking import invoke
from stepwell.nodes.kit import Kit
from stepwell.notes import ResultNotes
from stepwell.scope import CallScope, current_call
from stepwell.state import Job, Update
from stepwell.tools.contract import Effect, Progress, conduct_of, current_progress

RETRY_PAUSES_SECONDS = (0.2, 1)


class Unfinished(ToolError):
    """A call was stopped part of the way."""


class OutcomeUnknown(Unfinished):
    """It has side effects, so it is not to be made again."""


async def execute_tool(job: Job, kit: Kit) -> Update:
    started = time.monotonic()
    if "refusal" in job:
        declined = ResultNotes(settled=True, declined=True)
        details = declined if job.get("rejected") else ResultNotes(refused=True)
        return {"messages": [results.failure(job, job["refusal"], kit.settings, **details)]}
    has_ticket = await tickets.redeem(job)
    current_progress.set(progress := Progress())
    try:
        result = results.success(job, await _run(job, kit, has_ticket=has_ticket), kit.settings)
        if result.status == "success":
            results.add_conduct(result, conduct_of(kit.tools[job["name"]]))
    except GraphBubbleUp:
        raise
    except Unfinished as error:
        details = {"settled": True} if isinstance(error, OutcomeUnknown) else {}
        result = results.unfinished(job, error, progress, kit.settings, **details)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        result = results.failure(job, error, kit.settings)
    results.add_files(result, progress)
    seconds = round(time.monotonic() - started, 3)
    result.artifact |= ResultNotes(seconds=seconds, spent=round(job.get("spent", 0) + seconds, 3))
    return {"messages": [result]}


async def _run(job: Job, kit: Kit, *, has_ticket: bool) -> object:
    tool = find_tool(job["name"], kit)
    is_approved = job.get("approved", False)
    question, used = job.get("question", ""), tuple(job.get("used", ()))
    current_call.set(CallScope(question, has_ticket and is_approved, kit.settings.contact, used))
    is_judged = not (has_ticket or is_approved)
    effect = (await judge(tool, job["args"])).effect if is_judged else Effect.CHANGES
    if not has_ticket and (effect is not Effect.READS or "ticket" in job):
        find_outcome = conduct_of(tool).find_outcome
        if find_outcome and (done := await asyncio.to_thread(find_outcome, job["args"])):
            return done
        if not find_outcome or effect is Effect.CHANGES:
            raise OutcomeUnknown(
                "the run was interrupted or replayed at this call, so its outcome is unknown."
                " It was not repeated. Tell the user."
            )
    seconds = kit.settings.tool_timeout_seconds
    if not conduct_of(tool).saves_work:
        seconds = min(seconds, max(kit.settings.max_seconds - job.get("spent", 0), 0))
    try:
        async with asyncio.timeout(seconds) as deadline:
            return await _call(tool, job, RETRY_PAUSES_SECONDS if effect is Effect.READS else ())
    except TimeoutError:
        if not deadline.expired():
            raise
        late = f"{tool.name} timed out: it did not finish within {seconds:.3g} seconds"
        if effect is Effect.READS:
            raise Unfinished(f"{late}.") from None
        raise OutcomeUnknown(f"{late}, and may have done part of its work.") from None


async def _call(tool: BaseTool, job: Job, pauses: tuple[float, ...]) -> object:
    for pause in pauses:
        try:
            return await invoke(tool, job)
        except (PassingToolError, ConnectionError):
            await asyncio.sleep(pause)
    return await invoke(tool, job)
