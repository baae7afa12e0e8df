import asyncio
import os

import pytest

from stepwell.runs.streaming.bell import Bell
from stepwell.runs.streaming.signals import Signals, with_note

pytestmark = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")


@pytest.fixture
async def pair(tmp_path):
    """A bell to ring, and another process's bell and signals."""
    signals = Signals()
    bells = [Bell(tmp_path / "bells", "a", signals), Bell(tmp_path / "bells", "b", Signals())]
    assert all(bell.open() for bell in bells)
    await asyncio.sleep(0.01)
    yield bells[1], bells[0], signals
    for bell in bells:
        bell.close()


async def test_only_the_watchers_of_a_topic_are_woken(pair):
    ringer, _, signals = pair
    with signals.watch("r1") as wanted, signals.watch("r2") as other:
        wanted.stale = other.stale = False
        ringer.ring([with_note("r1", number) for number in range(2_000)])
        assert await wanted.wait() == list(range(2_000))
        assert not other.stale


async def test_a_topic_that_found_the_pipe_full_is_not_lost(pair):
    ringer, _, signals = pair
    with signals.watch("last") as watch:
        watch.stale = False
        ringer.ring([*(f"r{number}" for number in range(200_000)), "last"])
        checking = asyncio.create_task(ringer.keep_checking())
        await asyncio.wait_for(watch.wait(), 10)
        checking.cancel()


async def test_a_process_that_is_gone_wakes_every_watcher(pair):
    gone, left, signals = pair
    with signals.watch("any") as watch:
        watch.stale = False
        gone.close()
        left.ring(["r1"])
        assert watch.stale
