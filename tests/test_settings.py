from pathlib import Path

import pytest

from stepwell.errors import SettingsError
from stepwell.settings import load_settings


def test_the_environment_wins_over_the_dotenv_file(monkeypatch):
    Path(".env").write_text("STEPWELL_MAX_STEPS=3\nSTEPWELL_MAX_SECONDS=7\n")
    monkeypatch.setenv("STEPWELL_MAX_STEPS", "4")
    settings = load_settings()
    assert (settings.max_steps, settings.max_seconds) == (4, 7)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("STEPWELL_MAX_STEPS", "many", "STEPWELL_MAX_STEPS is not valid"),
        ("STEPWELL_MODEL_URL", "localhost:8000", "http://"),
        ("STEPWELL_MODLE", "x", "did you mean STEPWELL_MODEL"),
        ("STEPWELL_DEEPSEEK_API_KEY", "hunter2", "did you mean DEEPSEEK_API_KEY"),
        ("STEPWELL_API_KEYS", "hunter2", "name:key"),
        ("STEPWELL_API_KEYS", "../up:hunter2", "name:key"),
        ("STEPWELL_API_KEYS", "a:hunter2,b:hunter2", "only once"),
        ("DEEPSEEK_API_KEY", "hunter2 钥匙", "ASCII"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not_shown(monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value)
    with pytest.raises(SettingsError, match=cause) as raised:
        load_settings()
    assert "hunter2" not in str(raised.value)


def test_an_unrelated_variable_with_the_prefix_is_ignored(monkeypatch):
    monkeypatch.setenv("STEPWELL_PORT", "tcp://stepwell:80")
    assert load_settings().max_steps == 10
