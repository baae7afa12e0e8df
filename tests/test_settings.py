import re
from pathlib import Path

import pytest

from stepwell.errors import SettingsError
from stepwell.settings import Settings, load_settings, variable_name
from tests.support.docs import ROOT, examples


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
        ("STEPWEL_MAX_STEPS", "3", "did you mean STEPWELL_MAX_STEPS"),
        ("DEEPSEEK_APIKEY", "hunter2", "did you mean DEEPSEEK_API_KEY"),
        ("DEEPSEEK_KEY", "hunter2", "did you mean DEEPSEEK_API_KEY"),
        ("STEPWELL_BASE_URL", "x", "did you mean STEPWELL_MODEL_URL"),
        ("STEPWELL_MODEL_NAME", "x", "did you mean STEPWELL_MODEL"),
        ("STEPWELL_MAX_TOKENS", "500,000", "no commas"),
        ("STEPWELL_THINKING", "maybe", "true or false"),
        ("STEPWELL_HOME", "~hunter2/data", "STEPWELL_HOME is not valid.*full path"),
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
    assert load_settings().max_steps == 50


def test_the_variables_of_other_programs_are_ignored(monkeypatch):
    for name in ("DEEPSEEK_API_BASE", "DEEPSEEK_API_URL", "OPENAI_MODEL", "SERPAPI_KEY"):
        monkeypatch.setenv(name, "x")
    assert load_settings().provider == "embedded"
    monkeypatch.setenv("DEEPSEEK_KEY", "x")
    monkeypatch.setenv("STEPWELL_MODEL_URL", "http://localhost:11434/v1")
    assert load_settings().provider == "server"


def test_the_manual_lists_every_setting_and_its_example_loads():
    page = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`([A-Z]+_[A-Z_]+)`", page))
    assert named == set(map(variable_name, Settings.model_fields))
    Path(".env").write_text(examples("docs/settings.md", "ini")[0])
    settings = load_settings()
    assert (settings.provider, settings.context_tokens) == ("server", 8192)
