"""`--no-skips` fails a test that would be skipped, so that a missing program cannot hide it."""

import pytest

EXPECTED = "outside data"
"""Data that the repository may not hold is the one thing that a machine may lack."""


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help=__doc__)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _judged((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _judged((yield), collector.config)


def _judged(report, config):
    if report.skipped and config.getoption("no_skips") and EXPECTED not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"An unexpected skip: {report.longrepr}"
    return report
