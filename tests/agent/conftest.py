import pytest

from tests.agent.talk import Style


@pytest.fixture(params=["native", "plan"])
def style(request, monkeypatch):
    """Runs a test in both call styles. `style.calls` and `style.answer` write its replies."""
    monkeypatch.setenv("STEPWELL_CALL_STYLE", request.param)
    return Style(request.param)
