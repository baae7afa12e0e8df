"""Waiting for what another thread or process does, and for the wall clock."""

import time

import pytest

QUARTER_HOUR_SECONDS = 900
MARGIN_SECONDS = 20


def wait_for(condition):
    """Returns what the condition gave, once that is true."""
    deadline = time.monotonic() + 60
    while not (met := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return met


@pytest.fixture
def no_clock_strikes():
    """Every zone's midnight, and each daily cron of the tests, falls on a quarter of an hour."""
    if (left := -time.time() % QUARTER_HOUR_SECONDS) < MARGIN_SECONDS:
        time.sleep(left + 0.1)
