"""When a cron's schedule next comes, whatever the clocks of its zone do.

CronSim matches readings of the clock, and is given no zone. Here each reading becomes a moment.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo

from cronsim import CronSim


def next_tick(schedule: str, zone: tzinfo, now: datetime) -> datetime | None:
    """The first tick after `now`, in UTC. Raises `CronSimError` for a schedule that is not valid.

    A schedule for every hour keeps its pace through a change of the clocks. Any other ticks once
    for each time that it names: the first time that the clock shows it, or as it jumps over it.
    """
    now = now.astimezone(UTC)
    local = now.astimezone(zone)
    reading = local.replace(tzinfo=None, fold=0)
    is_hourly = len(CronSim(schedule, reading).hours) == 24
    starts = [reading]
    if is_hourly:
        # The readings that the clock is about to show again lie behind the present one.
        starts.append(reading - (local.replace(fold=1).astimezone(UTC) - now))
    firsts = (
        next((tick for tick in _ticks(schedule, zone, start, fold, is_hourly) if tick > now), None)
        for fold, start in enumerate(starts)
    )
    return min(filter(None, firsts), default=None)


def _ticks(
    schedule: str, zone: tzinfo, start: datetime, fold: int, is_hourly: bool
) -> Iterator[datetime]:
    for reading in CronSim(schedule, start):
        while not is_hourly and _is_skipped(reading, zone):
            reading = reading.replace(second=0) + timedelta(minutes=1)
        if not _is_skipped(reading, zone):
            yield reading.replace(tzinfo=zone, fold=fold).astimezone(UTC)


def _is_skipped(reading: datetime, zone: tzinfo) -> bool:
    shown = reading.replace(tzinfo=zone).astimezone(UTC).astimezone(zone)
    return shown.replace(tzinfo=None) != reading
