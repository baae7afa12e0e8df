import gc
import logging
import os
import signal

import pytest
from hypothesis import settings

from stepwell.api.server import GC_THRESHOLDS
from tests.support.loopback import Loopback, Response
from tests.support.model import ModelServer
from tests.support.postgres import postgres  # noqa: F401
from tests.support.process import SETTING_PREFIXES, STAND_INS
from tests.support.services import Services
from tests.support.waiting import no_clock_strikes  # noqa: F401

# A shell starts background jobs with Ctrl-C ignored, and their children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Or the collector would walk every imported module again and again."""
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)


@pytest.fixture(scope="session")
def nowhere():
    with Loopback(lambda request: Response(status=404)) as server:
        yield server


@pytest.fixture(scope="session")
def reused_database(postgres):  # noqa: F811
    return postgres.new_database()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, nowhere):
    """Each test gets an empty folder, no keys, and no way to an outside service."""
    for name in list(os.environ):
        if name.startswith(SETTING_PREFIXES):
            monkeypatch.delenv(name)
    # The locale guides the guess of a text's encoding.
    for name in ("LC_ALL", "LC_CTYPE", "LANGUAGE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LANG", "C.UTF-8")
    for name in (*STAND_INS, "HF_ENDPOINT"):
        monkeypatch.setenv(name, nowhere.url)
    monkeypatch.setenv("STEPWELL_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(monkeypatch):
    """The model that the settings point at. Give it replies with `model.script = [...]`."""
    with ModelServer("Hello.") as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def services(monkeypatch):
    with Services() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(autouse=True)
def own_logging():
    """A command that runs inside a test sets up logging, on a stream that closes with the test."""
    loggers = [logging.getLogger(name) for name in ("", "stepwell")]
    before = [(list(logger.handlers), logger.level) for logger in loggers]
    yield
    for logger, (handlers, level) in zip(loggers, before, strict=True):
        logger.handlers[:] = handlers
        logger.setLevel(level)
