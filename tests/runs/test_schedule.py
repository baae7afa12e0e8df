"""A cron's next tick, when the clocks change."""

import struct
import zoneinfo
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.runs.steps import work

MINUTE = timedelta(minutes=1)
CHANGES = [
    ("America/New_York", "2026-03-08T07:00Z"),
    ("America/New_York", "2026-11-01T06:00Z"),
    ("Europe/Dublin", "2026-10-25T01:00Z"),
    ("Australia/Lord_Howe", "2026-04-04T15:00Z"),
    ("Australia/Lord_Howe", "2026-10-03T15:30Z"),
    ("Pacific/Chatham", "2026-04-04T14:00Z"),
    ("Pacific/Chatham", "2026-09-26T14:00Z"),
    ("America/Havana", "2026-03-08T05:00Z"),
    ("America/Santiago", "2026-04-05T03:00Z"),
    ("Antarctica/Troll", "2026-10-25T01:00Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),
    ("Asia/Kathmandu", "1985-12-31T18:30Z"),
]


@pytest.fixture
def just_gone_back():
    """A zone whose clocks went back an hour, to UTC, ten minutes ago."""
    change = int(datetime.now(UTC).timestamp()) - 600
    counts = struct.pack(">6l", 0, 0, 0, 1, 2, 4)
    body = struct.pack(">lB", change, 1) + struct.pack(">lBBlBB", 3600, 0, 0, 0, 0, 0) + b"ABC\0"
    Path("Back").write_bytes(b"TZif" + bytes(16) + counts + body)
    zoneinfo.reset_tzpath([Path.cwd()])
    yield "Back"
    zoneinfo.reset_tzpath()


@pytest.mark.parametrize("seconds", ["", "0 "])
async def test_a_daily_time_that_the_clock_shows_again_waits_for_tomorrow(
    open_engine, just_gone_back, seconds
):
    due = (datetime.now(UTC) + 20 * MINUTE).replace(second=0, microsecond=0)
    schedule = f"{seconds}{due.minute} {due.hour} * * *"
    async with open_engine() as engine:
        cron = await engine.crons.create(
            "", None, work("a"), schedule=schedule, timezone=just_gone_back
        )
    assert datetime.fromisoformat(cron["next_run_date"]) == due + timedelta(days=1)


def watch_the_clock(zone, start, end, minutes, hours):
    """The minutes with a tick, and whether it is one that the clock jumped over."""
    latest = (start - MINUTE).astimezone(zone).replace(tzinfo=None)
    for step in range((end - start) // MINUTE):
        moment = start + step * MINUTE
        shown = moment.astimezone(zone).replace(tzinfo=None)
        new = [latest + (n + 1) * MINUTE for n in range((shown - latest) // MINUTE)]
        latest = max(latest, shown)
        for reading in [shown] if len(hours) == 24 else new:
            if reading.minute in minutes and reading.hour in hours:
                yield moment, reading != shown


def field(values):
    return ",".join(map(str, sorted(values)))


@settings(max_examples=150)
@given(
    change=st.sampled_from(CHANGES),
    seconds=st.none() | st.sets(st.integers(0, 59), min_size=1, max_size=2),
    minutes=st.sets(st.sampled_from([0, 1, 15, 30, 44, 45, 59]), min_size=1),
    hours=st.just(set(range(24))) | st.sets(st.sampled_from([23, 0, 1, 2, 3, 4]), min_size=1),
    offsets=st.lists(st.floats(-9000, 9000), min_size=3, max_size=3),
)
def test_the_next_tick_is_the_next_that_a_watcher_of_the_clock_sees(
    change, seconds, minutes, hours, offsets
):
    from stepwell.tools.schedules.ticks import next_tick

    zone, middle = zoneinfo.ZoneInfo(change[0]), datetime.fromisoformat(change[1])
    assert (middle - MINUTE).astimezone(zone).utcoffset() != middle.astimezone(zone).utcoffset()
    schedule = f"{field(seconds or ())} {field(minutes)} {field(hours)} * * *"
    seen = watch_the_clock(zone, middle - 180 * MINUTE, middle + 1800 * MINUTE, minutes, hours)
    ticks = {
        moment + timedelta(seconds=second)
        for moment, jumped in seen
        for second in ({0} if jumped or not seconds else seconds)
    }
    near = [tick for tick in ticks if abs(tick - middle) < 150 * MINUTE]
    for now in [middle, *near, *(middle + timedelta(seconds=offset) for offset in offsets)]:
        assert next_tick(schedule, zone, now) == min(tick for tick in ticks if tick > now)
