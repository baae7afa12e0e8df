import contextlib

import pytest


@pytest.fixture
def start(monkeypatch):
    """Starts a stand-in, and points the settings at it."""

    def begin(kind):
        server = stack.enter_context(kind())
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        return server

    with contextlib.ExitStack() as stack:
        yield begin
