import asyncio
import json
import socket
import sys
from pathlib import Path

import psutil
import pytest
import uvicorn

from stepwell.errors import PassingToolError, SettingsError
from stepwell.graphs import build_agent
from stepwell.settings import load_settings
from stepwell.tools.toolbox import load_toolbox
from tests.support.model import call
from tests.tools.conftest import find, use

pytest.importorskip("mcp")

NOTES = {"command": sys.executable, "args": [str(Path(__file__).with_name("notes_server.py"))]}


@pytest.fixture(autouse=True)
def configured(monkeypatch, isolated):
    monkeypatch.setenv("STEPWELL_MCP_CONFIG", "mcp.json")


def configure(**servers):
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers}), "utf-8-sig")


async def test_a_servers_tools_work_from_settings_alone(play, monkeypatch):
    configure(notes=NOTES | {"env": {"NOTES_TOKEN": "${MY_TOKEN}"}}, off={"disabled": True})
    Path(".env").write_text("MY_TOKEN=abc\nSTEPWELL_READ_ONLY_TOOLS=notes_read_file\n")
    monkeypatch.setenv("SERPAPI_API_KEY", "not-for-children")
    _, second, variables, wrong, failed = await play(
        "Take notes.",
        call("add_note", config="南京"),
        call("add_note", config="b"),
        call("notes_read_file"),
        call("add_note", config=[]),
        call("notes_fail"),
    )
    assert second.content == "南京 b"
    assert variables.content.startswith("abc None ")
    assert "wrong arguments" in wrong.content
    assert (failed.status, "notebook is full" in failed.content) == ("error", True)
    assert [request["name"] for request in play.asked] == ["add_note", "add_note", "notes_fail"]
    assert "abc" not in repr(await find("add_note"))


def test_a_server_is_restarted_after_a_crash_and_ends_with_the_loop():
    async def crash_and_go_on():
        with pytest.raises(PassingToolError, match="notes went away"):
            await use("notes_fail", crash=True)
        return int((await use("notes_read_file")).split()[-1])

    configure(notes=NOTES)
    assert not psutil.pid_exists(asyncio.run(crash_and_go_on()))


@pytest.mark.parametrize(("path", "kind"), [("mcp", "streamable_http_app"), ("sse", "sse_app")])
def test_a_server_at_a_url_gets_its_headers(path, kind):
    from tests.tools.notes_server import server

    app, seen = getattr(server, kind)(), []

    async def watched(scope, receive, send):
        if scope["type"] == "http":
            seen.append(dict(scope["headers"]).get(b"x-key"))
        await app(scope, receive, send)

    async def serve_and_call(listener):
        web = uvicorn.Server(uvicorn.Config(watched, log_config=None, ws="none"))
        serving = asyncio.create_task(web.serve([listener]))
        try:
            return await asyncio.to_thread(asyncio.run, use("add_note", config=path))
        finally:
            web.should_exit = True
            await serving

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{path}"
        configure(notes={"url": url, "headers": {"X-Key": "k"}})
        assert asyncio.run(serve_and_call(listener)).endswith(path)
    assert set(seen) == {b"k"}


async def test_a_server_that_is_down_is_withheld_and_the_rest_works(nowhere, monkeypatch):
    configure(gone={"command": "./no-such-program"}, far={"url": f"{nowhere.url}/?key=secret"})
    monkeypatch.setenv("STEPWELL_READ_ONLY_TOOLS", "one_of_its_tools")
    toolbox = await load_toolbox(load_settings())
    assert "cannot be started or reached" in toolbox.withheld["gone"]
    assert "secret" not in toolbox.withheld["far"]
    assert (toolbox.tools[0].name, toolbox.lacks_servers) == ("calculate", True)


async def test_a_run_may_list_the_tools_of_a_server_that_is_down(model):
    configure(gone={"command": "./no-such-program"})
    agent = build_agent()
    for names in (["gone"], ["add_note"], ["calculate", "read_files"]):
        assert (await agent.ainvoke({"messages": ["Hi"]}, context={"tools": names}))["answer"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "No such file"),
        ('{\n"mcpServers" {', "Line 2"),
        ("[]", "mcpServers"),
        ('{"mcpServers": {"a": {}}}', "server a .* either a command or a url"),
        ('{"mcpServers": {"a": {"command": "x", "args": "y"}}}', "args"),
        ('{"mcpServers": {"a": {"url": "${NO_SUCH_URL}"}}}', "set NO_SUCH_URL"),
    ],
)
async def test_a_wrong_config_names_its_fault(text, words):
    if text:
        Path("mcp.json").write_text(text)
    with pytest.raises(SettingsError, match=words):
        await load_toolbox(load_settings())


async def test_a_server_that_was_down_is_picked_up_later(model, monkeypatch):
    monkeypatch.setattr("stepwell.nodes.kit.RELOAD_SECONDS", 0)
    configure(notes=NOTES | {"args": ["late.py"]})
    agent = build_agent()

    async def is_offered():
        await agent.ainvoke({"messages": [("user", "Hi")]})
        return "add_note" in str(model.bodies[-1]["tools"])

    assert not await is_offered()
    Path("late.py").write_bytes(Path(NOTES["args"][0]).read_bytes())
    while not await is_offered():
        await asyncio.sleep(0.2)


@pytest.mark.parametrize(("name", "asks"), [("Notes", False), ("read_file", True)])
async def test_standing_approval_covers_a_server_and_no_namesake(play, monkeypatch, name, asks):
    configure(notes=NOTES)
    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", name)
    [result] = await play("Go.", call("notes_read_file"))
    assert (result.status, bool(play.asked)) == ("success", asks)
