"""What makes a cron a user's schedule. Only the engine writes it."""

import json
from datetime import datetime
from typing import NotRequired
from zoneinfo import ZoneInfo

from typing_extensions import TypedDict

from stepwell.runs.storage.database import Row
from stepwell.tools.schedules.planner import Schedule


class Errand(TypedDict):
    task: str
    when: str
    timezone: str
    repeats: bool
    written: str
    """The `when` of the call that made it."""
    run_id: str
    """The run that made it."""
    whose: str
    """As STEPWELL_NOTIFY_FOR names people: "" is the operator."""
    held_at: NotRequired[str]
    """The tick of which a notice has said that it must wait."""


def errand_of(row: Row) -> Errand:
    errand: Errand = json.loads(row["errand"])
    return errand


def schedule_of(row: Row) -> Schedule:
    errand = errand_of(row)
    next_at = datetime.fromisoformat(row["due_at"]).astimezone(ZoneInfo(errand["timezone"]))
    return Schedule(
        id=row["cron_id"],
        thread_id=row["thread_id"],
        task=errand["task"],
        when=errand["when"],
        timezone=errand["timezone"],
        next_at=next_at.isoformat(timespec="seconds"),
    )
