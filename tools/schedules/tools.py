"""`schedule` and `manage_schedules`."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from datetime import UTC, datetime
from typing import Annotated, TypeVar

from pydantic import Field, StringConstraints

from stepwell.clock import current_zone, is_zone, machine_zone
from stepwell.errors import ToolError, phrase
from stepwell.scope import is_unattended
from stepwell.tools.contract import Args, Conduct, Effect, Impact, Result, Tool
from stepwell.tools.schedules.planner import NO_SERVER, Planner, Schedule, current_planner
from stepwell.tools.schedules.timing import Timing, read_when
from stepwell.tools.shapes import Arguments, shorten

T = TypeVar("T")

# A time that was ahead when it was approved may have come before the call runs.
GRACE_SECONDS = 60
WAIT_SECONDS = 30
SHOWN_TASK_CHARS = 200


class NewSchedule(Arguments):
    task: Annotated[str, StringConstraints(strip_whitespace=True)] = Field(
        min_length=1, max_length=4000, description="What to do then, without the time."
    )
    when: str = Field(
        max_length=200,
        description="In the user's time: 2030-01-31T08:00, 'in 20 minutes', or cron: 0 8 * * *",
    )


class ScheduleChoice(Arguments):
    cancel: str = Field("", max_length=200, description="An id from the list.")


def make_tools() -> list[Tool]:
    return [
        Tool(
            name="schedule",
            description="Do a task later, once or repeatedly. It arrives here as a user message.",
            args_schema=NewSchedule,
            coroutine=_schedule,
            conduct=Conduct(
                _judge_new,
                "id",
                takes_references=False,
                find_outcome=_find_made,
                is_independent=True,
            ),
            can_work=_has_planner,
        ),
        Tool(
            name="manage_schedules",
            description="List the user's schedules, or cancel one.",
            args_schema=ScheduleChoice,
            coroutine=_manage,
            conduct=Conduct(_judge_choice, find_outcome=_find_cancelled),
            can_work=_has_planner,
        ),
    ]


def _has_planner() -> bool:
    return current_planner.get() is not None


def _ask(work: Callable[[Planner], Awaitable[T]]) -> Future[T]:
    if (planner := current_planner.get()) is None:
        raise ToolError("Schedules need a thread that Stepwell's server or command line keeps.")

    async def run() -> T:
        return await work(planner)

    return asyncio.run_coroutine_threadsafe(run(), planner.loop)


async def _timing(planner: Planner, when: str, grace_seconds: float) -> Timing:
    if is_unattended.get():
        raise ToolError("A scheduled run cannot schedule anything. Do the task itself, now.")
    zone = await planner.zone() or current_zone.get() or await asyncio.to_thread(machine_zone)
    if zone is None:
        raise ToolError("The machine's time zone has no name: set STEPWELL_TIMEZONE.")
    if not is_zone(zone):
        raise ToolError(f"The context's timezone, {zone}, is no name such as Asia/Shanghai.")
    return read_when(when, zone, datetime.now(UTC), grace_seconds)


def _judge_new(args: Args) -> Impact:
    async def judge(planner: Planner) -> Impact:
        timing = await _timing(planner, str(args["when"]), 0)
        await planner.check_can_add()
        return Impact(Effect.CHANGES, warning=timing.words)

    return _ask(judge).result(WAIT_SECONDS)


async def _schedule(task: str, when: str) -> Result:
    async def add(planner: Planner) -> Result:
        timing = await _timing(planner, when, GRACE_SECONDS)
        made = await planner.add(task, when, timing)
        return await _with_warning(planner, {**made, "in_words": timing.words})

    return await asyncio.wrap_future(_ask(add))


def _find_made(args: Args) -> Result | None:
    async def find(planner: Planner) -> Result | None:
        made = await planner.find(str(args["task"]).strip(), str(args["when"]))
        return await _with_warning(planner, {**made}) if made else None

    return _ask(find).result(WAIT_SECONDS)


async def _with_warning(planner: Planner, result: Result) -> Result:
    result.pop("thread_id", None)
    return result if await planner.is_served() else {"warning": NO_SERVER} | result


def _named(args: Args) -> Schedule | None:
    listed = _ask(lambda planner: planner.listed()).result(WAIT_SECONDS)
    return next((each for each in listed if each["id"] == args.get("cancel")), None)


def _judge_choice(args: Args) -> Impact:
    if not args.get("cancel"):
        return Impact(Effect.READS)
    if (chosen := _named(args)) is None:
        raise ToolError("The user has no schedule with that id. For the list, leave `cancel` out.")
    task = shorten(chosen["task"], SHOWN_TASK_CHARS)
    sentence = "This cancels the schedule {when}: {task}"
    warning = phrase("cancels", sentence, when=chosen["when"], task=task)
    return Impact(Effect.CHANGES, warning=warning)


def _find_cancelled(args: Args) -> Result | None:
    return {"cancelled": args["cancel"]} if args.get("cancel") and not _named(args) else None


async def _manage(cancel: str = "") -> Result:
    async def manage(planner: Planner) -> Result:
        if cancel:
            await planner.cancel(cancel)
            return {"cancelled": cancel}
        rows = list(map(_row, await planner.listed()))
        return await _with_warning(planner, {"schedules": rows}) if rows else {"schedules": []}

    return await asyncio.wrap_future(_ask(manage))


def _row(schedule: Schedule) -> Result:
    task = shorten(schedule["task"], SHOWN_TASK_CHARS)
    return {name: value for name, value in schedule.items() if name != "thread_id"} | {"task": task}
