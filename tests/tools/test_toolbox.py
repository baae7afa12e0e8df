import os
import sys
from pathlib import Path
from unittest import mock

import pytest

from stepwell.errors import SettingsError
from stepwell.graphs import build_agent
from stepwell.settings import load_settings
from stepwell.tools.toolbox import load_toolbox
from tests.support.loopback import Loopback
from tests.support.model import call

OWN = '''
import os
from langchain_core.tools import tool

def shout(text: str) -> str:
    return text.upper() + os.environ.get("SHOUT_MARK", "")

async def calculate(expression: str) -> str:
    """A calculator of my own."""
    return "mine"

@tool("my clock")
def clock() -> str:
    """Tell the time."""
    return "noon"

several = [clock, calculate]
'''


@pytest.fixture(autouse=True)
def own_files(isolated, monkeypatch):
    Path("own_tools.py").write_text(OWN)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with mock.patch.dict(os.environ):
        yield
    sys.modules.pop("own_tools", None)


async def names(**settings):
    return [tool.name for tool in (await load_toolbox(load_settings(**settings))).tools]


async def test_a_tool_that_lacks_its_key_is_withheld_with_the_reason():
    toolbox = await load_toolbox(load_settings())
    assert " ".join(tool.name for tool in toolbox.tools) == (
        "calculate get_weather web_search read_page lookup_fish find_fish recall remember forget"
        " schedule manage_schedules read_file search_files write_file"
        " edit_file copy_file list_files query_data draw_chart run_shell"
    )
    assert toolbox.withheld == {"search_places": "it needs SERPAPI_API_KEY"}
    assert "search_places" in await names(serpapi_api_key="key")


async def test_settings_switch_tools_on_and_off():
    assert await names(tools="Run_Shell，calculate") == ["calculate", "run_shell"]
    assert await names(tools="run_shell,calculate", disabled_tools="run_shell") == ["calculate"]
    assert await names(tools="none", extra_tools="own_tools.shout") == ["shout"]
    assert await names(
        tools="none", extra_tools="own_tools:several", disabled_tools="my_clock"
    ) == ["calculate"]


async def test_own_functions_work_from_settings_alone(play):
    Path(".env").write_text(
        "STEPWELL_EXTRA_TOOLS=own_tools.py:shout, own_tools:several\n"
        "STEPWELL_READ_ONLY_TOOLS=shout,calculate\nSHOUT_MARK=!\nDEEPSEEK_API_KEY=sk-for-tests\n"
    )
    results = await play(
        "Go.", call("shout", text="hi"), call("my_clock"), call("calculate", expression="1")
    )
    assert [result.content for result in results] == ["HI!", "noon", "mine"]
    assert [request["name"] for request in play.asked] == ["my_clock"]
    assert "DEEPSEEK_API_KEY" not in os.environ


async def test_a_community_tool_works_with_its_own_variable_from_the_file(play):
    hit = {"title": "Mekong", "url": "https://example.com", "content": "A long river."}
    with Loopback(lambda _: {"results": [hit], "answers": []}) as searx:
        Path(".env").write_text(f"STEPWELL_COMMUNITY_TOOLS=searx-search\nSEARX_HOST={searx.url}")
        [result] = await play("Search.", call("searx_search", query="Mekong"))
    assert result.content == "A long river."
    assert [request["name"] for request in play.asked] == ["searx_search"]


async def test_a_community_tool_is_withheld_until_it_has_its_key():
    settings = load_settings(tools="none", community_tools="google-serper,SleepTool")
    toolbox = await load_toolbox(settings)
    assert [tool.name for tool in toolbox.tools] == ["sleep"]
    assert "SERPER_API_KEY" in toolbox.withheld["google-serper"]
    Path(".env").write_text("SERPER_API_KEY=from-the-file")
    serper, _ = (await load_toolbox(settings)).tools
    assert serper.api_wrapper.serper_api_key == "from-the-file"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"tools": "calculator"}, "STEPWELL_TOOLS has calculator.* did you mean calculate"),
        ({"disabled_tools": "zzz"}, "STEPWELL_DISABLED_TOOLS has zzz.* choose from calculate"),
        ({"disabled_tools": "run_shel", "community_tools": "google-serper"}, "mean run_shell"),
        ({"auto_approve": "write_fil"}, "STEPWELL_AUTO_APPROVE has write_fil.* mean write_file"),
        ({"read_only_tools": "zzz"}, "STEPWELL_READ_ONLY_TOOLS has zzz"),
        ({"read_only_tools": "run_shell"}, "STEPWELL_AUTO_APPROVE"),
        ({"community_tools": "arxive"}, "did you mean arxiv"),
        ({"community_tools": "terminal"}, "use run_shell"),
        ({"extra_tools": "own_tools.py"}, "write it as module:name"),
        ({"extra_tools": "missing.py:f"}, "No such file"),
        ({"extra_tools": "missing:f"}, "No module named 'missing'"),
        ({"extra_tools": "own_tools:whisper"}, "no attribute 'whisper'"),
        ({"extra_tools": "own_tools:os"}, "not a function"),
        ({"extra_tools": "own_tools:clock,own_tools:several"}, "Two .* named my_clock"),
    ],
)
async def test_a_wrong_name_is_a_settings_error(settings, words):
    with pytest.raises(SettingsError, match=words):
        await load_toolbox(load_settings(**settings))


@pytest.mark.parametrize("name", ["My_Clock", "my clock", "OWN_TOOLS:clock"])
async def test_every_list_of_tools_takes_the_same_names(play, model, monkeypatch, name):
    monkeypatch.setenv("STEPWELL_EXTRA_TOOLS", "own_tools:clock")
    assert await names(tools="none", disabled_tools=name) == []
    for variable in ("STEPWELL_AUTO_APPROVE", "STEPWELL_READ_ONLY_TOOLS"):
        with monkeypatch.context() as patch:
            patch.setenv(variable, name)
            [result] = await play("Go.", call("my_clock"))
        assert (result.content, play.asked) == ("noon", [])
    await build_agent().ainvoke({"messages": ["Go."]}, context={"tools": [name]})
    assert [tool["function"]["name"] for tool in model.bodies[-1]["tools"]] == ["my_clock"]


async def test_standing_approval_ignores_letter_case_for_tools_from_code(play, monkeypatch):
    def set_timer() -> str:
        """Sets a timer."""
        return "Ticking."

    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", "Set_Timer")
    [result] = await play("Go.", call("set_timer"), tools=[set_timer])
    assert (result.content, play.asked) == ("Ticking.", [])


@pytest.mark.parametrize(
    "settings",
    [
        {"auto_approve": "zzz"},
        {"auto_approve": "write_file", "tools": "calculate"},
        {"tools": "calculate", "disabled_tools": "calculate"},
    ],
)
async def test_an_entry_with_no_effect_is_reported(settings, caplog):
    await names(**settings)
    variable, name = next(iter(settings.items()))
    assert f"STEPWELL_{variable.upper()} has {name}, which has no effect" in caplog.text
