"""A task's user: notes, earlier words and schedules, kept in memory for either agent's tools."""

import asyncio
import contextlib
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from stepwell.clock import machine_zone
from stepwell.tools.memory.lent import current_memory
from stepwell.tools.memory.passages import Passage
from stepwell.tools.memory.ranking import search_among
from stepwell.tools.schedules.planner import current_planner
from stepwell.tools.schedules.timing import read_when
from stepwell.turns import new_id


class Memory:
    def __init__(self, notes, said):
        self.notebook = self
        self.notes = {new_id(): text for text in notes}
        self._said = [Passage("user", text) for text in said]
        self.begin_turn()

    def begin_turn(self):
        self._first = self._listed()

    def _listed(self):
        return [{"id": id, "text": text, "created_at": ""} for id, text in self.notes.items()]

    async def read(self):
        return self._listed()

    async def first_notes(self):
        return self._first

    async def add(self, text):
        self.notes[new_id()] = text

    async def delete(self, note_id):
        return self.notes.pop(note_id, None) is not None

    async def search(self, own, query, limit):
        return search_among([*self._said, *(own or ())], query, limit)

    def describe(self):
        return "\n".join(["Notes:", *self.notes.values()])


class Planner:
    def __init__(self, schedules):
        self.loop, self._made = asyncio.get_running_loop(), {}
        for each in schedules:
            self._add(each["task"], read_when(each["when"], machine_zone(), datetime.now(UTC)))

    def _add(self, task, timing):
        now, first = (t.astimezone(ZoneInfo(timing.zone)) for t in (datetime.now(), timing.first))
        days, minutes = (first.date() - now.date()).days, (first - now).total_seconds() / 60
        kind = f"cron {timing.when}" if timing.repeats else "once"
        line = f"{kind} | {first:%A %Y-%m-%d %H:%M} | {days} days | {minutes:.0f} minutes | {task}"
        schedule = {"id": new_id(), "thread_id": "case", "task": task, "when": timing.when}
        schedule |= {"timezone": timing.zone, "next_at": first.isoformat()}
        return self._made.setdefault((task, timing.when), (schedule, line))[0]

    async def add(self, task, written, timing):
        return self._add(task, timing)

    async def listed(self):
        return [schedule for schedule, _ in self._made.values()]

    async def cancel(self, schedule_id):
        self._made = {key: made for key, made in self._made.items() if made[0]["id"] != schedule_id}

    async def zone(self):
        return None

    async def check_can_add(self):
        pass

    async def is_served(self):
        return True

    def describe(self):
        return "\n".join(["Schedules:", *(line for _, line in self._made.values())])


@contextlib.contextmanager
def lend(given):
    """As the engine does for a run that names its user."""
    memory = Memory(given.get("notes", ()), given.get("said", ()))
    planner = Planner(given.get("schedules", ()))
    tokens = current_memory.set(memory), current_planner.set(planner)
    try:
        yield memory, planner
    finally:
        for token in tokens:
            token.var.reset(token)
