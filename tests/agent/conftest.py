import pytest

from tests.agent.talk import Style
from tests.support.services import Services


@pytest.fixture
def services(monkeypatch):
    with Services() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(params=["native", "plan"])
def style(request, monkeypatch):
    """Runs a test in both call styles. `style.calls` and `style.answer` write its replies."""
    monkeypatch.setenv("STEPWELL_CALL_STYLE", request.param)
    return Style(request.param)
