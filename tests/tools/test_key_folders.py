"""Callers with a key and callers without one share a workspace folder, and no file."""

from pathlib import Path

import pytest

from stepwell.api import create_app
from stepwell.errors import ToolError
from stepwell.scope import current_owner
from stepwell.settings import load_settings
from stepwell.tools.workspace.sandbox import find_bubblewrap
from tests.tools.conftest import use


async def start_a_keyed_server():
    async with create_app(load_settings(api_keys="bob:one,eve:two"), graphs={}).lifespan():
        pass


@pytest.fixture
async def served(workspace):
    """A workspace with an earlier release's files, after a server with keys has been up."""
    (workspace / "bob").mkdir()
    (workspace / "bob/pay.txt").write_text("9,000")
    (workspace / "mine.txt").write_text("keyless")
    await start_a_keyed_server()
    return workspace


async def test_file_tools_with_no_key_keep_out_of_the_keys_folders(served):
    (served / "link").symlink_to("bob")
    for path in ("bob/pay.txt", "BOB/pay.txt", "x/../bob/pay.txt", "link/pay.txt"):
        with pytest.raises(ToolError, match="cannot use it"):
            await use("read_file", path=path)
    for path in ("bob/new.txt", "eve/new.txt", ".stepwell-keys/bob"):
        with pytest.raises(ToolError, match="cannot use it"):
            await use("write_file", path=path, content="x", approved=True)
    with pytest.raises(ToolError, match="cannot use it"):
        await use("copy_file", source="bob/pay.txt", destination="copy.txt")
    await use("write_file", path="notes/bob", content="only a namesake")
    assert (await use("list_files"))["files"] == ["link", "mine.txt", "notes/", "notes/bob"]


async def test_a_wider_workspace_keeps_out_of_them_too(served, monkeypatch):
    monkeypatch.setenv("STEPWELL_WORKSPACE", ".")
    with pytest.raises(ToolError, match="cannot use it"):
        await use("read_file", path="workspace/bob/pay.txt")


async def test_keys_in_the_settings_count_before_any_server_has_started(workspace, monkeypatch):
    monkeypatch.setenv("STEPWELL_API_KEYS", "bob:one")
    with pytest.raises(ToolError, match="cannot use it"):
        await use("write_file", path="bob/new.txt", content="x")


async def test_a_key_keeps_its_files_and_reaches_no_others(served):
    current_owner.set("bob")
    assert (await use("read_file", path="pay.txt"))["content"] == "9,000"
    assert (await use("list_files"))["files"] == ["pay.txt"]
    with pytest.raises(ToolError, match="outside"):
        await use("read_file", path="../mine.txt")


async def test_a_link_left_under_a_keys_name_does_not_lead_it_to_the_keyless_files(workspace):
    (workspace / "mine.txt").write_text("keyless")
    (workspace / "bob").symlink_to(".")
    await start_a_keyed_server()
    current_owner.set("bob")
    with pytest.raises(ToolError, match="is a link"):
        await use("read_file", path="mine.txt")


async def test_a_command_with_no_key_neither_sees_nor_uncovers_them(served):
    if not find_bubblewrap():
        pytest.skip("bubblewrap does not work here")
    for command in (
        "mv bob taken; rm -rf .stepwell-keys bob/*; echo x > eve/new.txt; cat */pay.txt mine.txt",
        "cat */pay.txt mine.txt",
    ):
        assert (await use("run_shell", command=command))["output"] == "keyless"
    assert Path(served, "bob/pay.txt").read_text() == "9,000"
    assert not list((served / "eve").iterdir())
