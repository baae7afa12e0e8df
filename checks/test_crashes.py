"""The short version: KILLS=10 pytest checks/test_crashes.py -s"""

import os
import secrets

import pytest

from tests.api.crashing import crash_and_check

KILLS = int(os.environ.get("KILLS", "100"))


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("workers", [1, 2], ids=["one-worker", "two-workers"])
async def test_a_hundred_kills_lose_and_repeat_nothing(tmp_path, workers):
    seed = secrets.randbits(32)
    print(f"seed {seed}")
    counts = await crash_and_check(tmp_path, kills=KILLS, clients=8, seed=seed, workers=workers)
    print(dict(counts))
    assert counts["resumed"] >= KILLS
