import asyncio
import os
import tempfile

import pytest

from stepwell.runs.storage.sqlite.bell import Bell
from stepwell.runs.streaming.signals import Signals, with_note
from tests.runs.steps import until, work

pytestmark = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")


@pytest.fixture
async def pair(tmp_path):
    """A bell to ring, and another process's bell and signals."""
    signals = Signals()
    bells = [Bell(tmp_path, "a", signals), Bell(tmp_path, "b", Signals())]
    for name, bell in zip("ab", bells, strict=True):
        (tmp_path / name).touch()
        bell.open()
    await until(lambda: bells[0].heard == bells[1].heard == {"a", "b"})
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
        await until(lambda: ringer.check() or watch.stale)


async def test_a_process_that_is_gone_wakes_every_watcher(pair):
    gone, left, signals = pair
    with signals.watch("any") as watch:
        watch.stale = False
        gone.close()
        left.ring(["r1"])
        assert watch.stale


async def test_a_process_that_cannot_be_rung_follows_the_others_all_the_same(
    open_engine, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    async with open_engine() as first:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        async with open_engine() as second:
            await asyncio.sleep(0.3)
            with first.services.database.signals.watch("any") as watch:
                watch.stale = False
                await second.runs.create("", None, work("done"))
                await until(lambda: watch.stale)
