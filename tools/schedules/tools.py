"""`schedule` and `manage_schedules`."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import Field, StringConstraints

from stepwell.clock import current_zone, is_zone, machine_zone
from stepwell.errors import ToolError, phrase
from stepwell.scope import is_unattended
from stepwell.tools.contract import Args, Conduct, Effect, Hints, Impact, Result, Tool
from stepwell.tools.schedules.planner import NO_SERVER, Planner, Schedule, current_planner
from stepwell.tools.schedules.timing import Timing, explained, read_when
from stepwell.tools.shapes import Arguments, shorten, without
from stepwell.words import terms

T = TypeVar("T")

# A time that was ahead when it was approved may have come before the call runs.
GRACE_SECONDS = 60
WAIT_SECONDS = 30
SHOWN_TASK_CHARS = 200
MOST_SUGGESTED = 10
HINTS = Hints(Path(__file__).with_name("examples.toml"), view=without("id", "timezone"))


class NewSchedule(Arguments):
    task: Annotated[str, StringConstraints(strip_whitespace=True)] = Field(
        min_length=1, max_length=4000, description="What to do then, without the time."
    )
    when: str = Field(
        max_length=200,
        description="In the user's time: YYYY-MM-DDTHH:MM, 'tomorrow 08:00',"
        " 'in 20 minutes', 'every Friday 15:00', or cron: 0 8 * * *."
        " Ahead of an event: 'Friday 15:00 - 1 hour'",
    )


class ScheduleChoice(Arguments):
    cancel: str = Field("", max_length=200, description="Its id, or words from its task.")


def make_tools() -> list[Tool]:
    return [
        Tool(
            name="schedule",
            description="Do a task later, once or repeatedly. It arrives here as a user message.",
            args_schema=NewSchedule,
            coroutine=_schedule,
            hints=replace(
                HINTS, prose_in="task", can_mend=lambda error: "is not understood" in error
            ),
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
            hints=replace(HINTS, view=_in_words),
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


async def _named(planner: Planner, cancel: str) -> list[Schedule]:
    listed, words = await planner.listed(), set(terms(cancel))
    by_id = [each for each in listed if each["id"] == cancel]
    return by_id or [each for each in listed if words and words <= set(terms(each["task"]))]


async def _chosen(planner: Planner, cancel: str) -> Schedule:
    if len(named := await _named(planner, cancel)) == 1:
        return named[0]
    problem = "several schedules with" if named else "no schedule with that id or"
    rows = [_row(each) for each in (named or await planner.listed())[:MOST_SUGGESTED]]
    raise ToolError(
        f"None was cancelled: the user has {problem} those words."
        f" If one of these is meant, give its id: {json.dumps(rows, ensure_ascii=False)}"
    )


def _judge_choice(args: Args) -> Impact:
    if not args.get("cancel"):
        return Impact(Effect.READS)
    chosen = _ask(partial(_chosen, cancel=args["cancel"])).result(WAIT_SECONDS)
    task = shorten(chosen["task"], SHOWN_TASK_CHARS)
    sentence = "This cancels the schedule {when}: {task}"
    warning = phrase("cancels", sentence, when=chosen["when"], task=task)
    return Impact(Effect.CHANGES, warning=warning)


def _find_cancelled(args: Args) -> Result | None:
    cancel = args.get("cancel")
    is_gone = cancel and not _ask(partial(_named, cancel=cancel)).result(WAIT_SECONDS)
    return {"cancelled": cancel} if is_gone else None


async def _manage(cancel: str = "") -> Result:
    async def manage(planner: Planner) -> Result:
        if cancel:
            chosen = await _chosen(planner, cancel)
            await planner.cancel(chosen["id"])
            return {"cancelled": shorten(chosen["task"], SHOWN_TASK_CHARS)}
        rows = list(map(_row, await planner.listed()))
        return await _with_warning(planner, {"schedules": rows}) if rows else {"schedules": []}

    return await asyncio.wrap_future(_ask(manage))


def _in_words(result: Result) -> Result:
    """A small model misreads cron."""
    for row in result.get("schedules", ()):
        row["when"] = explained(row["when"])
    return without("id", "timezone")(result)


def _row(schedule: Schedule) -> Result:
    task = shorten(schedule["task"], SHOWN_TASK_CHARS)
    return {name: value for name, value in schedule.items() if name != "thread_id"} | {"task": task}
