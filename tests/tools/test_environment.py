import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stepwell.environment import read_environment, share_environment
from stepwell.errors import SettingsError
from stepwell.runs.catalog import read_config
from stepwell.settings import load_settings

CLEAN = "# 设置\nSTEPWELL_HOME_LOCATION=北京，海淀\nDEEPSEEK_API_KEY=sk-secret==\n"
SAVED = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "gbk": CLEAN.encode("gbk"),
    "utf-16": CLEAN.encode("utf-16"),
    "lower case": CLEAN.lower().encode(),
    "export": CLEAN.replace("DEEP", "export DEEP").encode(),
    "lines of other programs": f"[other]\nsome words here\n{CLEAN}".encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_file_gives_the_same_settings_however_it_was_saved(form):
    Path(".env").write_bytes(SAVED[form])
    loaded = load_settings()
    assert loaded.home_location == "北京，海淀"
    assert loaded.deepseek_api_key.get_secret_value() == "sk-secret=="


@pytest.mark.parametrize(
    "line",
    [
        "DEEPSEEK_API_KEY: sk-secret",
        "DEEPSEEK_API_KEY：sk-secret",
        "DEEPSEEK_API_KEY＝sk-secret==",
        "ＤEEPSEEK_API_KEY=sk-secret",
        "\u200bDEEPSEEK_API_KEY=sk-secret",
        "DEEPSEEK_API_KEY=“sk-secret”",
        "DEEPSEEK_API_KEY=sk-secret\u200b",
        "set DEEPSEEK_API_KEY=sk-secret",
        "$env:DEEPSEEK_API_KEY=sk-secret",
        'DEEPSEEK_API_KEY="sk-secret',
        'STEPWELL_WORKSPACE="C:\\new\\sk-secret"',
    ],
)
def test_a_line_that_would_be_lost_is_named_but_not_shown(line):
    Path(".env").write_text(f"A=b\n\n{line}\n", "utf-8")
    with pytest.raises(SettingsError, match=r"Line 3 of \.env") as caught:
        load_settings()
    assert "sk-secret" not in str(caught.value)


def test_doubtful_bytes_are_an_error_only_in_a_value_of_ours():
    Path(".env").write_bytes("# 서울\nSTEPWELL_MAX_STEPS=3\n".encode("euc_kr"))
    assert load_settings().max_steps == 3
    Path(".env").write_bytes("A=b\nSTEPWELL_HOME_LOCATION=서울\n".encode("euc_kr"))
    with pytest.raises(SettingsError, match=r"Line 2 of \.env .* ambiguous"):
        load_settings()


def test_the_locale_decides_a_doubtful_value(monkeypatch):
    monkeypatch.setenv("LC_ALL", "ko_KR.UTF-8")
    Path(".env").write_bytes("STEPWELL_HOME_LOCATION=서울\n".encode("euc_kr"))
    assert load_settings().home_location == "서울"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
@pytest.mark.parametrize("is_named", [True, False])
async def test_variables_of_other_programs_arrive_as_written(monkeypatch, encoding, is_named):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    theirs = {"my_word": "“今天的天气很好”", "My_Word": "x", "Logging:Level": "a\nＡ＝1"}
    text = 'my_word=“今天的天气很好”\nMy_Word=x\nLogging:Level="a\nＡ＝1"\n'
    Path("keys" if is_named else ".env").write_text(text, encoding, newline="\r\n")
    if is_named:
        config = '{"graphs": {"今天的天气很好": "a.py:graph"}, "env": "keys"}'
        Path("langgraph.json").write_text(config, encoding)
        assert list(read_config("langgraph.json").graphs) == ["今天的天气很好"]
    else:
        share_environment()
    assert {name: os.environ.get(name) for name in theirs} == theirs
    assert "MY_WORD" not in os.environ


def test_a_projects_file_is_checked_like_the_folders_and_yields_to_the_environment(
    monkeypatch, caplog
):
    monkeypatch.setattr(os, "environ", {**os.environ, "STEPWELL_MAX_STEPS": "3"})
    Path("langgraph.json").write_text('{"graphs": {"a": "a.py:graph"}, "env": "keys"}')
    Path("keys").write_text("stepwell_max_steps=2\nTOKEN＝secret\n", "utf-8")
    read_config("langgraph.json")
    assert load_settings().max_steps == 3
    assert "Line 2 of" in caplog.text and "secret" not in caplog.text
    Path("keys").write_text("DEEPSEEK_API_KEY: sk-secret\n")
    with pytest.raises(SettingsError, match=r"Line 1 of .*keys"):
        read_config("langgraph.json")


def test_a_stray_byte_does_not_garble_a_utf8_value():
    Path(".env").write_bytes("STEPWELL_HOME_LOCATION=北京市海淀区\n".encode() + b"# caf\xe9\n")
    with pytest.raises(SettingsError, match=r"Line 1 of \.env .* ambiguous"):
        load_settings()


def test_english_around_a_gbk_value_does_not_make_it_western(monkeypatch):
    monkeypatch.setenv("LC_ALL", "zh_CN.UTF-8")
    others = "# some comment about this setting\nOTHER_NAME=value\n" * 5
    Path(".env").write_bytes(f"{others}STEPWELL_HOME_LOCATION=北京海淀\n".encode("gbk"))
    assert load_settings().home_location == "北京海淀"


def test_the_environment_wins_in_any_letter_case(monkeypatch):
    Path(".env").write_text("STEPWELL_MAX_STEPS=1\nstepwell_max_steps=2\n")
    monkeypatch.setenv("STEPWELL_MAX_STEPS", "3")
    assert load_settings().max_steps == 3


def test_a_virtual_environment_of_that_name_is_no_settings_file():
    Path(".env").mkdir()
    assert load_settings().deepseek_api_key is None


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(st.text("aZ1é北京１=＝：，/:\\°", min_size=1))
def test_a_value_arrives_unchanged(value):
    Path(".env").write_text(f"STEPWELL_HOME_LOCATION={value}\n", "utf-8")
    assert read_environment()["STEPWELL_HOME_LOCATION"] == value
