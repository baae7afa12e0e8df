import secrets

import pytest

from tests.api.crashing import crash_and_check


@pytest.mark.timeout(3600)
async def test_a_hundred_kills_lose_and_repeat_nothing(tmp_path):
    seed = secrets.randbits(32)
    print(f"seed {seed}")
    counts = await crash_and_check(tmp_path, kills=100, clients=8, seed=seed)
    print(dict(counts))
    assert counts["resumed"] >= 100
